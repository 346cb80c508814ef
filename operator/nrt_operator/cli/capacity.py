"""`nrt capacity`"""

from collections.abc import Iterator, Sequence
from typing import TypedDict

import click

from nrt_operator.api import Capacity, Cluster, Headroom, Manifests
from nrt_operator.cli import formats
from nrt_operator.cli.connection import output_option, with_cluster
from nrt_operator.cli.explanations import describe_requests, show_not_checked
from nrt_operator.cli.formats import Record
from nrt_operator.cli.options import manifest_option, scheduler_option, split_commas
from nrt_operator.cli.terminal import Row, Screen, Styled
from nrt_operator.core.cluster.schedulers import SchedulerKind
from nrt_operator.core.reports.verdict import NOT_CHECKED
from nrt_operator.core.values.names import CPU, MEMORY, is_device
from nrt_operator.core.values.wording import count, format_amount, unit_of

COLUMNS = (
    "subject",
    "level",
    "name",
    "nodes",
    "copies",
    "copiesExact",
    "nodeWideCopies",
    "resource",
    "unit",
    "free",
    "stranded",
)

_NODES_SHOWN = 20


class HeadroomRecord(TypedDict):
    """The room on a node, in a pool or in all."""

    name: str | None
    nodes: int
    copies: int
    copiesExact: bool
    nodeWideCopies: int
    resources: dict[str, Record]


class CapacityRecord(TypedDict):
    """One item of the output. docs/commands.md describes the keys."""

    subject: str
    requests: dict[str, int]
    notes: list[str]
    total: HeadroomRecord
    pools: list[HeadroomRecord] | None
    nodes: list[HeadroomRecord]
    excludedNodes: int
    allPodsKnown: bool
    notChecked: list[str]


def _amounts(ctx: click.Context, parameter: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    amounts = {}
    for word in split_commas(ctx, parameter, values):
        name, equals, amount = map(str.strip, word.partition("="))
        if not equals or name in amounts:
            raise click.BadParameter("give each resource once, with its amount, as in nvidia.com/gpu=2")
        amounts[name] = amount
    return amounts


@click.command("capacity")
@manifest_option
@click.option("--cpu", metavar="AMOUNT", help="The shape's CPUs, such as 8.")
@click.option("--memory", metavar="AMOUNT", help="Its memory, such as 32Gi.")
@click.option(
    "-r",
    "--resource",
    "resources",
    multiple=True,
    callback=_amounts,
    metavar="NAME=AMOUNT",
    help="Another of its resources, such as nvidia.com/gpu=2. Can be repeated.",
)
@click.option("--by", "label", metavar="LABEL", help="Add up the nodes by this label, such as that of your node pools.")
@scheduler_option
@output_option
@with_cluster
def command(
    cluster: Cluster,
    manifests: Manifests | None,
    cpu: str | None,
    memory: str | None,
    resources: dict[str, str],
    label: str | None,
    scheduler: SchedulerKind | None,
    output: str,
) -> None:
    """Count how many more pods of one shape fit, and what fragmentation strands.

    The flags describe a Guaranteed pod with one container and no tolerations. For any other, use -f.
    """
    flags = {name: amount for name, amount in ((CPU, cpu), (MEMORY, memory)) if amount is not None}
    if bool(manifests) == bool(flags or resources):
        raise click.UsageError("give either -f FILE, or a shape with --cpu, --memory and --resource")
    if twice := flags.keys() & resources.keys():
        raise click.UsageError(f"{min(twice)} is given twice")
    found = cluster.capacity(manifests, resources=(flags | resources) or None, scheduler=scheduler)
    if output in formats.FOR_PROGRAMS:
        formats.write_items(output, (_record(capacity, label) for capacity in found), COLUMNS, _csv_rows)
        return
    screen = Screen()
    for capacity in found:
        _show(screen, capacity, label, output == "wide")
    show_not_checked(screen)


def _record(capacity: Capacity, label: str | None) -> CapacityRecord:
    explanation = capacity.explanation
    return {
        "subject": explanation.title,
        "requests": dict(explanation.counted.requests),
        "notes": list(explanation.notes),
        "total": _headroom_record(capacity.total),
        "pools": None if label is None else list(map(_headroom_record, capacity.by_label(label))),
        "nodes": list(map(_headroom_record, capacity.nodes)),
        "excludedNodes": capacity.excluded,
        "allPodsKnown": capacity.all_pods_known,
        "notChecked": list(NOT_CHECKED),
    }


def _headroom_record(room: Headroom) -> HeadroomRecord:
    return {
        "name": room.name,
        "nodes": room.nodes,
        "copies": room.copies,
        "copiesExact": room.exact,
        "nodeWideCopies": room.node_wide_copies,
        "resources": {name: {"unit": unit_of(name), **left._asdict()} for name, left in room.resources.items()},
    }


def _csv_rows(item: CapacityRecord) -> Iterator[Record]:
    for level, rooms in (("total", [item["total"]]), ("pool", item["pools"] or []), ("node", item["nodes"])):
        for room in rooms:
            for name, figures in room["resources"].items() or [("", {})]:
                yield {**room, **figures, "subject": item["subject"], "level": level, "resource": name}


def _show(screen: Screen, capacity: Capacity, label: str | None, wide: bool) -> None:
    _show_summary(screen, capacity)
    click.echo()
    if capacity.nodes and label is not None:
        _show_table(screen, label, capacity.by_label(label), wide, pools=True)
    if capacity.nodes and (label is None or wide):
        _show_table(screen, "node", capacity.nodes if wide else capacity.nodes[:_NODES_SHOWN], wide, pools=False)
        if not wide and (others := len(capacity.nodes) - _NODES_SHOWN) > 0:
            screen.lines([[f"{count(others, 'more node')}: see -o wide, or --by LABEL."], []])


def _show_summary(screen: Screen, capacity: Capacity) -> None:
    explanation, total = capacity.explanation, capacity.total
    at_least, up_to = ("", "") if total.exact else ("at least ", "up to ")
    at_most = "" if capacity.all_pods_known else "at most "
    screen.prose(
        f"{at_least}{total.copies:,} more fit on {count(total.nodes, 'node')}. "
        f"Node-wide arithmetic promises {at_most}{total.node_wide_copies:,}.",
        lead=Styled(f"{explanation.title}:", "bold green" if total.copies else "bold red"),
    )
    screen.prose(describe_requests(explanation.counted), 1, Styled("requests:", "dim"))
    for name, leftover in total.resources.items():
        free, stranded = (format_amount(name, amount) for amount in leftover)
        words = f"{at_most}{free} free, and {up_to}{stranded} can't be used by this shape"
        screen.prose(words, 1, Styled(f"{name}:", "bold"))
    for note in explanation.notes:
        screen.prose(note, 1, Styled("note:", "yellow"))
    for group in explanation.groups:
        if group.standing in ("unknown", "excluded"):
            words = "can't tell" if group.standing == "unknown" else "ruled out"
            screen.prose(f"{count(len(group.verdicts), 'node')}, {words}: {group.cause}", 1, Styled("note:", "yellow"))


def _show_table(screen: Screen, title: str, rooms: Sequence[Headroom], wide: bool, pools: bool) -> None:
    """Unless it is wide, it has the devices, or else the first resource."""
    names = list(rooms[0].resources)
    names = names if wide else list(filter(is_device, names)) or names[:1]
    header = [title.upper(), *["NODES"] * pools, "FIT", "NODE-WIDE", *(f"{name} STRANDED" for name in names)]
    rows = (
        Row(
            [
                "(none)" if room.name is None else room.name,
                *[f"{room.nodes:,}"] * pools,
                f"{room.copies:,}{'' if room.exact else '+'}",
                f"{room.node_wide_copies:,}",
                *(" of ".join(format_amount(name, size) for size in reversed(room.resources[name])) for name in names),
            ]
        )
        for room in rooms
    )
    screen.table(header, rows, right=range(1, len(header)))
    click.echo()
