"""`nrt holders`"""

import string
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import click

from nrt_operator.cli import completion, formats
from nrt_operator.cli.connection import output_option, with_inventory
from nrt_operator.cli.formats import Record
from nrt_operator.cli.terminal import INDENT, Line, Row, Screen, Styled
from nrt_operator.core.cluster.occupancy import RESERVED, Occupancy, Share, find_occupancy
from nrt_operator.core.cluster.wording import format_amount, resource_order, some, unit_of
from nrt_operator.core.values.cpuset import format_cpu_list, parse_cpu_list
from nrt_operator.core.values.names import CPU, KIND
from nrt_operator.core.values.quantity import MILLI
from nrt_operator.kube.inventory import Inventory

COLUMNS = ("node", "zones", "namespace", "pod", "container", "kind", "phase", "resource", "unit", "amount", "ids")

_CPUS_PER_LINE = 32
_IDS_SHOWN = 8
_SYMBOLS = string.ascii_uppercase + string.ascii_lowercase + string.digits
_COLOURS = ("green", "cyan", "magenta", "yellow", "blue", "red")
_FREE, _RESERVED, _OTHER = Styled(".", "dim"), Styled("#", "dim"), Styled("+")


@click.command("holders")
@click.argument("nodes", nargs=-1, metavar="[NODE]...", shell_complete=completion.nodes)
@click.option("-n", "--namespace", metavar="NAME", shell_complete=completion.namespaces, help="Only its pods.")
@click.option("--map", "draw_map", is_flag=True, help="Draw each zone's CPUs as a grid, by holder.")
@output_option
@with_inventory
def command(inventory: Inventory, nodes: Sequence[str], namespace: str | None, draw_map: bool, output: str) -> None:
    """Show which container holds which CPUs, memory and devices."""
    if draw_map and output in formats.FOR_PROGRAMS:
        raise click.UsageError(f"--map is a drawing, and has no {output} form")
    topologies = {each.node: each for each in inventory.topologies(nodes)}
    pods = defaultdict(list)
    for each in inventory.pods(topologies, finished=True):
        pods[each.node].append(each.pod)
    whole = (find_occupancy(topology, pods[node]) for node, topology in topologies.items())
    chosen = (
        replace(each, shares=[share for share in each.shares if namespace in (None, share.namespace)]) for each in whole
    )
    screen = Screen()
    if output in formats.FOR_PROGRAMS:
        formats.write_items(output, map(_record, chosen), COLUMNS, _csv_rows)
    elif not topologies:
        Screen(stderr=True).prose(f"No {KIND} objects found. `nrt doctor` says why.")
    elif draw_map:
        screen.lines(line for each in whole for line in _map(each, namespace))
    else:
        screen.table(
            ("NODE / ZONE / HOLDER", "PHASE", "HOLDS"), (row for each in chosen for row in _rows(each, output))
        )


def _record(occupancy: Occupancy) -> Record:
    return {
        "node": occupancy.node,
        "incomplete": occupancy.gap,
        "holders": [
            {
                "zones": list(share.zones),
                "namespace": share.namespace,
                "pod": share.pod,
                "container": share.container,
                "kind": share.kind,
                "phase": share.phase,
                "cpus": format_cpu_list(share.cpus),
                "memory": dict(share.memory),
                "devices": {name: list(ids) for name, ids in share.devices.items()},
                "claims": list(share.claims),
            }
            for share in occupancy.shares
        ],
    }


def _csv_rows(record: Record) -> Iterator[Record]:
    for holder in record["holders"]:
        held = [(CPU, len(parse_cpu_list(holder["cpus"])) * MILLI, holder["cpus"])]
        held += [(name, size, "") for name, size in holder["memory"].items()]
        held += [
            (name, len(ids), " ".join(ids)) for name, ids in (*holder["devices"].items(), ("claim", holder["claims"]))
        ]
        common = {**holder, "node": record["node"], "zones": " ".join(holder["zones"])}
        for name, amount, ids in held:
            if amount:
                yield common | {"resource": name, "unit": unit_of(name), "amount": amount, "ids": ids}


def _heading(occupancy: Occupancy) -> Iterator[Line]:
    yield [Styled(occupancy.node, "bold cyan")]
    if occupancy.gap:
        yield [INDENT, Styled(occupancy.gap, "yellow")]


def _rows(occupancy: Occupancy, output: str) -> Iterator[Row]:
    yield from (Row([line]) for line in _heading(occupancy))
    for zones, shares in groupby(occupancy.shares, lambda share: share.zones):
        yield Row([Styled(" + ".join(zones) or "no zone", "bold")], 1)
        for share in shares:
            first, *others = _holdings(share, output == "wide")
            yield Row([_label(share), share.phase or ("" if share.kind == RESERVED else "gone"), first], 2)
            yield from (Row(["", "", each]) for each in others)


def _label(share: Share) -> Line:
    if share.kind == RESERVED:
        return [Styled("reserved", "dim")]
    remark = {"sidecar": " (sidecar)", "init": " (init, done)" if share.phase == "Running" else " (init)"}
    return [share.owner, Styled(f" {share.container or '(whole pod)'}{remark.get(share.kind, '')}", "dim")]


def _holdings(share: Share, wide: bool) -> Iterator[str]:
    if share.cpus:
        yield f"cpu {len(share.cpus)} [{format_cpu_list(share.cpus)}]"
    for name in sorted(share.memory, key=resource_order):
        yield f"{name} {format_amount(name, share.memory[name])}"
    for name, ids in share.devices.items():
        yield f"{name} {len(ids)} [{some(ids, len(ids) if wide else _IDS_SHOWN)}]"
    for claim in share.claims:
        yield f"claim {claim}"


def _map(occupancy: Occupancy, namespace: str | None) -> Iterator[Line]:
    yield from _heading(occupancy)
    marks: dict[int, Styled] = {}
    legend: dict[tuple[str, str | None], Line] = {}
    for share in (each for each in occupancy.shares if each.cpus):
        mark = _RESERVED if share.kind == RESERVED else _OTHER
        if share.kind != RESERVED and namespace in (None, share.namespace):
            index = len(legend)
            symbol = Styled(_SYMBOLS[index : index + 1] or _OTHER.text, f"bold {_COLOURS[index % len(_COLOURS)]}")
            first, *_ = legend.setdefault((share.owner, share.container), [symbol, " ", *_label(share)])
            mark = Styled(*first)
        marks |= dict.fromkeys(share.cpus, mark)
    # A CPU with no known holder may belong to a pod that was cut from the annotation.
    unmarked, meaning = (Styled("?", "dim"), "free or unknown") if occupancy.gap else (_FREE, "free")
    for zone, cpus in occupancy.zone_cpus.items():
        yield [INDENT, Styled(zone, "bold")]
        for run in _runs(sorted(cpus)):
            cells = [piece for cpu in run for piece in (" ", marks.get(cpu, unmarked))]
            yield [Styled(f"{run[0]}-{run[-1]}".rjust(11) + " ", "dim"), *cells]
    if occupancy.zone_cpus:
        yield from ([INDENT, *line] for line in legend.values())
        others: Line = ["   ", _OTHER, " others"] if _OTHER in marks.values() else []
        yield [INDENT, unmarked, f" {meaning}   ", _RESERVED, " reserved", *others]


def _runs(cpus: Sequence[int]) -> Iterator[Sequence[int]]:
    """Consecutive ids share a line. Where a zone has every other id, as on some servers, that would be one each."""
    runs = [[cpu for _, cpu in run] for _, run in groupby(enumerate(cpus), lambda each: each[1] - each[0])]
    for run in runs if len(runs) <= 8 else [cpus]:
        yield from (run[start : start + _CPUS_PER_LINE] for start in range(0, len(run), _CPUS_PER_LINE))
