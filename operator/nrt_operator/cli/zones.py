"""`nrt zones`"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import TypedDict

import click

from nrt_operator.api import Cluster, DraStock, Figures, NodeZones, Topology, Zone
from nrt_operator.cli import completion, formats
from nrt_operator.cli.connection import output_option, show_warnings, with_cluster
from nrt_operator.cli.formats import Record
from nrt_operator.cli.options import resource_option
from nrt_operator.cli.terminal import Row, Screen, Styled, usage_bar
from nrt_operator.core.values import names
from nrt_operator.core.values.wording import count, describe_policy, format_amount, matches_any, resource_order, unit_of

COLUMNS = ("node", "zone", "resource", "unit", "capacity", "allocatable", "held", "available")

_SORT_KEYS: dict[str, Callable[[Topology, str], int]] = {
    "available": lambda topology, name: topology.total(name).available,
    "held": lambda topology, name: topology.total(name).held,
    "allocatable": lambda topology, name: topology.total(name).allocatable,
    "largest-fit": lambda topology, name: _largest_fit(topology, name),
}


class ZoneRecord(TypedDict):
    """One zone's figures, by resource."""

    name: str
    type: str
    memoryGroup: list[str]
    resources: dict[str, dict[str, int]]


class NodeRecord(TypedDict):
    """One item of the output. docs/commands.md describes the keys."""

    node: str
    policy: str | None
    scope: str | None
    accounting: str | None
    untrusted: str | None
    cordoned: bool
    resources: dict[str, Record]
    zones: list[ZoneRecord]
    otherZones: list[ZoneRecord]
    dra: list[Record]


@click.command("zones")
@click.argument("nodes", nargs=-1, metavar="[NODE]...", shell_complete=completion.nodes)
@resource_option
@click.option(
    "-s",
    "--sort-by",
    type=click.Choice(list(_SORT_KEYS)),
    help="The nodes with the most first, by the first resource shown.",
)
@click.option("-w", "--watch", is_flag=True, help="Keep running, and show a node again when its figures change.")
@output_option
@with_cluster
def command(
    cluster: Cluster, nodes: Sequence[str], resources: Sequence[str], sort_by: str | None, watch: bool, output: str
) -> None:
    """Show what is free in each NUMA zone."""
    if watch:
        if sort_by:
            raise click.UsageError("--watch shows nodes as they change, and can't sort them")
        _watch(cluster, nodes, resources, output)
        return
    found: Iterable[NodeZones] = _narrowed(cluster.zones(nodes), resources)
    if sort_by:
        found = _sorted(list(found), sort_by, resources)
    if output in formats.FOR_PROGRAMS:
        formats.write_items(output, map(_record, found), COLUMNS, _csv_rows)
    elif found := list(found):
        _show(found, output == "wide")
    elif resources:
        Screen(stderr=True).prose("No zone has such a resource.")
    else:
        Screen(stderr=True).prose(f"No {names.KIND} objects found. `nrt doctor` says why.")


def _narrowed(found: Iterable[NodeZones], parts: Sequence[str]) -> Iterator[NodeZones]:
    """Keeps the resources and DRA drivers with one of the parts in their name, and the nodes that have any."""

    def wanted(resources: Mapping[str, Figures]) -> dict[str, Figures]:
        return {name: figures for name, figures in resources.items() if matches_any(name, parts)}

    def narrow(zones: Iterable[Zone]) -> tuple[Zone, ...]:
        return tuple(replace(zone, resources=wanted(zone.resources)) for zone in zones)

    for topology, dra in found:
        if parts:
            topology = replace(
                topology,
                zones=narrow(topology.zones),
                other_zones=narrow(topology.other_zones),
                resources=wanted(topology.resources),
            )
            dra = tuple(stock for stock in dra if matches_any(stock.driver, parts))
        if not parts or dra or any(zone.resources for zone in (*topology.zones, *topology.other_zones)):
            yield NodeZones(topology, dra)


def _sorted(found: Sequence[NodeZones], figure: str, parts: Sequence[str]) -> list[NodeZones]:
    listed = sorted({name for topology, _ in found for name in topology.resources}, key=resource_order)
    first = next((name for part in parts or [""] for name in listed if part in name), names.CPU)
    return sorted(found, key=lambda node: -_SORT_KEYS[figure](node.topology, first))


def _watch(cluster: Cluster, nodes: Sequence[str], resources: Sequence[str], output: str) -> None:
    if output == "csv":
        formats.write_header(COLUMNS)
    shown: dict[str, int] = {}
    warned = 0
    for name, zones in cluster.watch_zones(nodes):
        show_warnings(cluster.warnings[warned:])
        warned = len(cluster.warnings)
        if zones is None:
            shown.pop(name, None)
            Screen(stderr=True).prose(f"The object of {name} was deleted.")
            continue
        for node in _narrowed([zones], resources):
            record = _record(node)
            if shown.get(name) != (digest := hash(repr(record))):  # Most writes change only the fingerprint.
                shown[name] = digest
                _show_change(node, record, output)


def _show_change(node: NodeZones, record: NodeRecord, output: str) -> None:
    if output == "csv":
        formats.write_rows(_csv_rows(record), COLUMNS)
    elif output in formats.FOR_PROGRAMS:
        formats.write_document(output, record)
    else:
        _show([node], output == "wide")
        click.echo()
    sys.stdout.flush()


def _record(node: NodeZones) -> NodeRecord:
    topology = node.topology
    return {
        "node": topology.node,
        "policy": topology.policy,
        "scope": topology.scope,
        "accounting": topology.accounting,
        "untrusted": topology.untrusted,
        "cordoned": topology.cordoned,
        "resources": {
            name: {
                "unit": unit_of(name),
                "pinned": name in topology.pinned,
                "free": topology.total(name).available,
                "largestFit": _largest_fit(topology, name),
            }
            for name in topology.resources
        },
        "zones": list(map(_zone_record, topology.zones)),
        "otherZones": list(map(_zone_record, topology.other_zones)),
        "dra": [stock._asdict() for stock in node.dra],
    }


def _zone_record(zone: Zone) -> ZoneRecord:
    resources = {name: _figures(figures) for name, figures in zone.resources.items()}
    return {"name": zone.name, "type": zone.type, "memoryGroup": list(zone.memory_group), "resources": resources}


def _figures(figures: Figures) -> dict[str, int]:
    capacity, allocatable, available = figures
    return {"capacity": capacity, "allocatable": allocatable, "held": figures.held, "available": available}


def _largest_fit(topology: Topology, resource: str) -> int:
    return max((zone.figures(resource).available for zone in topology.zones), default=0)


def _csv_rows(record: NodeRecord) -> Iterator[Record]:
    """A row for each resource of each NUMA zone. Other zones would spoil the sums, so they count only alone."""
    for zone in record["zones"] or record["otherZones"]:
        for name, figures in zone["resources"].items():
            yield {"node": record["node"], "zone": zone["name"], "resource": name, "unit": unit_of(name), **figures}


def _show(found: Sequence[NodeZones], wide: bool) -> None:
    rows = [row for node in found for row in _rows(node, wide)]
    if len(found) > 1:
        rows += _total_rows([node.topology for node in found])
    Screen().table(("NODE / ZONE", "CAPACITY", "ALLOCATABLE", "HELD", "AVAILABLE", "USAGE"), rows, right=range(1, 5))


def _rows(node: NodeZones, wide: bool) -> Iterator[Row]:
    topology = node.topology
    marks = Styled(", estimated" * (topology.accounting == "estimated") + ", cordoned" * topology.cordoned, "yellow")
    yield Row(
        [
            [
                Styled(topology.node, "bold cyan"),
                Styled(f"  {describe_policy(topology.policy, topology.scope)}", "dim"),
                marks,
            ]
        ]
    )
    if topology.untrusted:
        yield Row([Styled(f"not trusted: {topology.untrusted}", "yellow")], 1)
    for zone in topology.zones:
        if facts := _facts(zone, wide):
            yield Row([[zone.name, Styled(f"  {facts}", "dim")]], 1)
    for name in topology.resources:
        total = topology.total(name)
        if wide or total.capacity:
            free, fit = format_amount(name, total.available), format_amount(name, _largest_fit(topology, name))
            summary = f"{free} free, largest fit {fit}" if name in topology.pinned else "not pinned: its manager is off"
            yield Row([[Styled(name, "bold"), f"  {summary}"]], 1)
            yield from _zone_rows(topology.zones, name, wide)
    for kind, group in groupby(sorted(topology.other_zones, key=lambda zone: zone.type), lambda zone: zone.type):
        zones = list(group)
        for name in sorted({name for zone in zones for name in zone.resources}, key=resource_order):
            yield Row([[Styled(name, "bold"), f"  in zones of the type {kind}, which schedulers don't read"]], 1)
            yield from _zone_rows(zones, name, wide)
    for driver, stocks in groupby(node.dra, lambda stock: stock.driver):
        yield Row([[Styled(driver, "bold"), "  DRA, not aligned by the kubelet"]], 1)
        yield from map(_dra_row, stocks)


def _zone_rows(zones: Iterable[Zone], resource: str, wide: bool) -> Iterator[Row]:
    for zone in zones:
        if wide or zone.figures(resource).capacity:
            yield _figures_row(zone.name, resource, zone.figures(resource), 2)


def _figures_row(label: str, resource: str, figures: Figures, depth: int) -> Row:
    amounts = (format_amount(resource, amount) for amount in _figures(figures).values())
    return Row([label, *amounts, usage_bar(figures.held, figures.allocatable)], depth)


def _dra_row(stock: DraStock) -> Row:
    amounts = (stock.capacity, stock.capacity, stock.held, stock.available)
    measure = names.CPU if stock.unit == unit_of(names.CPU) else stock.driver
    cells = ("?" if amount is None else format_amount(measure, amount) for amount in amounts)
    return Row([stock.zone or "no zone", *cells, usage_bar(stock.held, stock.capacity)], 2)


def _total_rows(topologies: Sequence[Topology]) -> Iterator[Row]:
    """The sums over the nodes that can take a pod. Where a manager is off, its resource only looks wholly free."""
    totals, usable = defaultdict(list), [each for each in topologies if not (each.cordoned or each.untrusted)]
    for topology in usable:
        for name in topology.pinned.intersection(topology.resources):
            totals[name].append(topology.total(name))
    others = f", without {len(topologies) - len(usable):,} cordoned or not trusted" * (len(usable) < len(topologies))
    yield Row([[Styled("Total", "bold cyan"), Styled(f"  {count(len(usable), 'node')}, where pinned{others}", "dim")]])
    for name in sorted(totals, key=resource_order):
        if (figures := Figures(*map(sum, zip(*totals[name], strict=True)))).capacity:
            yield _figures_row(name, name, figures, 1)


def _facts(zone: Zone, wide: bool) -> str:
    partners = [name for name in zone.memory_group if name != zone.name]
    facts = [f"memory grouped with {', '.join(partners)}"] if partners else []
    if wide and (kernel_id := zone.attributes.get(names.NUMA_NODE_ID)):
        facts.append(f"NUMA node {kernel_id}")
    if wide and zone.costs:
        facts.append(f"distances {' '.join(map(str, zone.costs.values()))}")
    return "; ".join(facts)
