"""`nrt holders`"""

import string
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import TypedDict

import click

from nrt_operator.api import Cluster, Occupancy, Share
from nrt_operator.cli import completion, formats
from nrt_operator.cli.connection import output_option, with_cluster
from nrt_operator.cli.formats import Record
from nrt_operator.cli.terminal import INDENT, Line, Row, Screen, Styled
from nrt_operator.core.cluster.occupancy import CLAIM, RESERVED
from nrt_operator.core.values.cpuset import format_cpu_list, parse_cpu_list
from nrt_operator.core.values.names import CPU, KIND
from nrt_operator.core.values.quantity import MILLI
from nrt_operator.core.values.wording import format_amount, resource_order, some, unit_of

COLUMNS = ("node", "zones", "namespace", "pod", "container", "kind", "phase", "resource", "unit", "amount", "ids")

_CPUS_PER_LINE = 32
_IDS_SHOWN = 8
_SYMBOLS = string.ascii_uppercase + string.ascii_lowercase + string.digits
_COLOURS = ("green", "cyan", "magenta", "yellow", "blue", "red")
_FREE, _RESERVED, _OTHER = Styled(".", "dim"), Styled("#", "dim"), Styled("+")


class HolderRecord(TypedDict):
    """What one container holds in one place."""

    zones: list[str]
    namespace: str | None
    pod: str | None
    container: str | None
    kind: str
    phase: str | None
    cpus: str
    memory: dict[str, int]
    devices: dict[str, list[str]]
    claims: list[str]
    claimedMillicores: int


class NodeRecord(TypedDict):
    """One item of the output. docs/commands.md describes the keys."""

    node: str
    incomplete: str | None
    untrusted: str | None
    holders: list[HolderRecord]


@click.command("holders")
@click.argument("nodes", nargs=-1, metavar="[NODE]...", shell_complete=completion.nodes)
@click.option("-n", "--namespace", metavar="NAME", shell_complete=completion.namespaces, help="Only its pods.")
@click.option("--map", "draw_map", is_flag=True, help="Draw each zone's CPUs as a grid, by holder.")
@output_option
@with_cluster
def command(cluster: Cluster, nodes: Sequence[str], namespace: str | None, draw_map: bool, output: str) -> None:
    """Show which container holds which CPUs, memory and devices."""
    if draw_map and output in formats.FOR_PROGRAMS:
        raise click.UsageError(f"--map is a drawing, and has no {output} form")
    namespace = namespace or None
    whole = cluster.holders(nodes)
    chosen = (
        replace(node, shares=tuple(share for share in node.shares if namespace in (None, share.namespace)))
        for node in whole
    )
    screen = Screen()
    if output in formats.FOR_PROGRAMS:
        formats.write_items(output, map(_record, chosen), COLUMNS, _csv_rows)
    elif not whole:
        Screen(stderr=True).prose(f"No {KIND} objects found. `nrt doctor` says why.")
    elif draw_map:
        screen.lines(line for node in whole for line in _map(node, namespace))
    else:
        rows = (row for node in chosen for row in _rows(node, output == "wide"))
        screen.table(("NODE / ZONE / HOLDER", "PHASE", "HOLDS"), rows)


def _record(occupancy: Occupancy) -> NodeRecord:
    return {
        "node": occupancy.node,
        "incomplete": occupancy.incomplete,
        "untrusted": occupancy.untrusted,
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
                "claimedMillicores": share.claimed_millicores,
            }
            for share in occupancy.shares
        ],
    }


def _csv_rows(record: NodeRecord) -> Iterator[Record]:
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
    if occupancy.untrusted:
        yield [INDENT, Styled(f"not trusted: {occupancy.untrusted}", "yellow")]
    if occupancy.incomplete:
        yield [INDENT, Styled(occupancy.incomplete, "yellow")]


def _rows(occupancy: Occupancy, wide: bool) -> Iterator[Row]:
    missing = "gone" if occupancy.all_pods_known else "?"  # The phase of a pod that the API didn't show
    yield from (Row([line]) for line in _heading(occupancy))
    for zones, shares in groupby(occupancy.shares, lambda share: share.zones):
        yield Row([Styled(" + ".join(zones) or "no zone", "bold")], 1)
        for share in shares:
            first, *others = _holdings(share, wide)
            yield Row([_label(share), share.phase or ("" if share.kind in (RESERVED, CLAIM) else missing), first], 2)
            yield from (Row(["", "", text]) for text in others)


def _label(share: Share) -> Line:
    if share.kind == RESERVED:
        return [Styled("reserved", "dim")]
    if share.kind == CLAIM:
        return [share.owner]
    remark = {"sidecar": " (sidecar)", "init": " (init, done)" if share.phase == "Running" else " (init)"}
    return [share.owner, Styled(f" {share.container or '(whole pod)'}{remark.get(share.kind, '')}", "dim")]


def _holdings(share: Share, wide: bool) -> Iterator[str]:
    if share.cpus:
        yield f"cpu {len(share.cpus)} [{format_cpu_list(share.cpus)}]"
    for name in sorted(share.memory, key=resource_order):
        yield f"{name} {format_amount(name, share.memory[name])}"
    for name, ids in share.devices.items():
        yield f"{name} {len(ids)} [{some(ids, len(ids) if wide else _IDS_SHOWN)}]"
    cpus = f" (cpu {format_amount(CPU, share.claimed_millicores)})" if share.claimed_millicores else ""
    for claim in share.claims:
        yield f"claim {claim}{cpus}"


def _map(occupancy: Occupancy, namespace: str | None) -> Iterator[Line]:
    yield from _heading(occupancy)
    marks: dict[int, Styled] = {}
    legend: dict[tuple[str, str | None], Line] = {}
    for share in (share for share in occupancy.shares if share.cpus):
        mark = _RESERVED if share.kind == RESERVED else _OTHER
        if share.kind != RESERVED and namespace in (None, share.namespace):
            index = len(legend)
            symbol = Styled(_SYMBOLS[index : index + 1] or _OTHER.text, f"bold {_COLOURS[index % len(_COLOURS)]}")
            first, *_ = legend.setdefault((share.owner, share.container), [symbol, " ", *_label(share)])
            mark = Styled(*first)
        marks |= dict.fromkeys(share.cpus, mark)
    # A CPU with no known holder may belong to a pod that was cut from the annotation.
    unmarked, meaning = (Styled("?", "dim"), "free or unknown") if occupancy.incomplete else (_FREE, "free")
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
    """Splits the ids into lines of consecutive ones, unless a zone has every other id, as on some servers."""
    runs = [[cpu for _, cpu in run] for _, run in groupby(enumerate(cpus), lambda pair: pair[1] - pair[0])]
    for run in runs if len(runs) <= 8 else [cpus]:
        yield from (run[start : start + _CPUS_PER_LINE] for start in range(0, len(run), _CPUS_PER_LINE))
