"""`nrt zones`"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import click

from nrt_operator.cli import completion, formats
from nrt_operator.cli.connection import output_option, with_inventory
from nrt_operator.cli.formats import Record
from nrt_operator.cli.terminal import Row, Screen, Styled, usage_bar
from nrt_operator.core.accounting.figures import Figures
from nrt_operator.core.cluster.topology import Topology, Zone, held
from nrt_operator.core.cluster.wording import format_amount, unit_of
from nrt_operator.core.values import names
from nrt_operator.kube.inventory import Inventory

COLUMNS = ("node", "zone", "resource", "unit", "capacity", "allocatable", "held", "available")


@click.command("zones")
@click.argument("nodes", nargs=-1, metavar="[NODE]...", shell_complete=completion.nodes)
@click.option("-w", "--watch", is_flag=True, help="Keep running, and show a node again when its figures change.")
@output_option
@with_inventory
def command(inventory: Inventory, nodes: Sequence[str], watch: bool, output: str) -> None:
    """Show what is free in each NUMA zone."""
    if watch:
        with suppress(KeyboardInterrupt):
            _watch(inventory, nodes, output)
    elif output in formats.FOR_PROGRAMS:
        formats.write_items(output, map(_record, inventory.topologies(nodes)), COLUMNS, _csv_rows)
    elif topologies := list(inventory.topologies(nodes)):
        _show(topologies, output == "wide")
    else:
        Screen(stderr=True).prose(f"No {names.KIND} objects found. `nrt doctor` says why.")


def _watch(inventory: Inventory, nodes: Sequence[str], output: str) -> None:
    if output == "csv":
        formats.write_header(COLUMNS)
    shown: dict[str, int] = {}
    for node, topology in inventory.follow_topologies(nodes):
        if topology is None:
            shown.pop(node, None)
            Screen(stderr=True).prose(f"The object of {node} was deleted.")
            continue
        # Most writes change only the fingerprint or an annotation.
        record = _record(topology)
        if shown.get(node) == (digest := hash(repr(record))):
            continue
        shown[node] = digest
        if output == "csv":
            formats.write_rows(_csv_rows(record), COLUMNS)
        elif output in formats.FOR_PROGRAMS:
            formats.write_document(output, record)
        else:
            _show([topology], output == "wide")
            click.echo()
        sys.stdout.flush()


def _record(topology: Topology) -> Record:
    config = topology.config
    return {
        "node": topology.node,
        "policy": config and config.topology_policy,
        "scope": config and config.topology_scope,
        "accounting": topology.attributes.get(names.ACCOUNTING),
        "resources": {
            name: {
                "unit": unit_of(name),
                "pinned": topology.pins(name),
                "free": topology.total(name).available,
                "largestFit": _largest_fit(topology, name),
            }
            for name in topology.resources
        },
        "zones": [
            {
                "name": zone.name,
                "memoryGroup": zone.memory_group,
                "resources": {name: _figures(each) for name, each in zone.resources.items()},
            }
            for zone in topology.zones
        ],
    }


def _figures(figures: Figures) -> dict[str, int]:
    capacity, allocatable, available = figures
    return {"capacity": capacity, "allocatable": allocatable, "held": held(figures), "available": available}


def _largest_fit(topology: Topology, resource: str) -> int:
    return max(zone.figures(resource).available for zone in topology.zones)


def _csv_rows(record: Record) -> Iterator[Record]:
    for zone in record["zones"]:
        for name, figures in zone["resources"].items():
            yield {"node": record["node"], "zone": zone["name"], "resource": name, "unit": unit_of(name), **figures}


def _show(topologies: Iterable[Topology], wide: bool) -> None:
    rows = (row for topology in topologies for row in _rows(topology, wide))
    Screen().table(("NODE / ZONE", "CAPACITY", "ALLOCATABLE", "HELD", "AVAILABLE", "USAGE"), rows, right=range(1, 5))


def _rows(topology: Topology, wide: bool) -> Iterator[Row]:
    estimated = [Styled(", estimated", "yellow")] if topology.estimated else []
    yield Row([[Styled(topology.node, "bold cyan"), Styled(f"  {topology.describe_policy()}", "dim"), *estimated]])
    for zone in topology.zones:
        if facts := _facts(zone, wide):
            yield Row([[zone.name, Styled(f"  {facts}", "dim")]], 1)
    for name in topology.resources:
        total = topology.total(name)
        if not (wide or total.capacity):
            continue
        free, fit = format_amount(name, total.available), format_amount(name, _largest_fit(topology, name))
        summary = f"{free} free, largest fit {fit}" if topology.pins(name) else "not pinned: its manager is off"
        yield Row([[Styled(name, "bold"), f"  {summary}"]], 1)
        for zone in topology.zones:
            figures = zone.figures(name)
            if wide or figures.capacity:
                amounts = (format_amount(name, amount) for amount in _figures(figures).values())
                yield Row([zone.name, *amounts, usage_bar(held(figures), figures.allocatable)], 2)


def _facts(zone: Zone, wide: bool) -> str:
    facts = [f"memory grouped with {', '.join(others)}"] if (others := _partners(zone)) else []
    if wide and (kernel_id := zone.attributes.get(names.NUMA_NODE_ID)):
        facts.append(f"NUMA node {kernel_id}")
    if wide and zone.costs:
        facts.append(f"distances {' '.join(map(str, zone.costs.values()))}")
    return "; ".join(facts)


def _partners(zone: Zone) -> list[str]:
    return [name for name in zone.memory_group if name != zone.name]
