"""`nrt capacity`"""

from collections.abc import Iterator, Sequence
from typing import Any, TypedDict

import click

from nrt_operator.api import Capacity, Cluster, Headroom, Manifests
from nrt_operator.cli import completion, formats
from nrt_operator.cli.connection import output_option, with_cluster
from nrt_operator.cli.explanations import describe_requests, show_not_checked
from nrt_operator.cli.formats import Record
from nrt_operator.cli.options import manifest_option, namespace_option, new_node_options, scheduler_option, split_commas
from nrt_operator.cli.terminal import Row, Screen, Styled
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
    untrusted: str | None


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


def _tolerations(ctx: click.Context, parameter: click.Parameter, values: Sequence[str]) -> list[dict[str, str]]:
    """Reads each as `kubectl taint` writes a taint."""
    tolerations = []
    for word in split_commas(ctx, parameter, values):
        pair, _, effect = word.partition(":")
        key, equals, value = pair.partition("=")
        tolerations.append({"key": key, "operator": "Equal" if equals else "Exists", "value": value, "effect": effect})
    return tolerations


@click.command("capacity")
@click.argument("name", required=False, metavar="[POD | KIND/NAME]", shell_complete=completion.pods)
@manifest_option
@namespace_option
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
@click.option(
    "--toleration",
    "tolerations",
    multiple=True,
    callback=_tolerations,
    metavar="KEY[=VALUE][:EFFECT]",
    help="Let it tolerate this taint. Can be repeated.",
)
@new_node_options
@click.option("--by", "label", metavar="LABEL", help="Add up the nodes by this label, such as that of your node pools.")
@scheduler_option
@output_option
@with_cluster
def command(
    cluster: Cluster,
    name: str | None,
    manifests: Manifests | None,
    namespace: str | None,
    cpu: str | None,
    memory: str | None,
    resources: dict[str, str],
    label: str | None,
    output: str,
    **question: Any,
) -> None:
    """Count how many more pods of one shape fit, and what fragmentation strands.

    The flags describe a Guaranteed pod with one container. For any other, name a workload or use -f.
    """
    flags = {resource: amount for resource, amount in ((CPU, cpu), (MEMORY, memory)) if amount is not None}
    if (name is not None) + bool(manifests) + bool(flags or resources) != 1:
        raise click.UsageError(
            "give either the name of a pod or a workload, or -f FILE, or a shape with --cpu, --memory and --resource"
        )
    if twice := flags.keys() & resources.keys():
        raise click.UsageError(f"{min(twice)} is given twice")
    found = cluster.capacity(manifests, name=name, resources=(flags | resources) or None, **question)
    if output in formats.FOR_PROGRAMS:
        formats.write_items(output, (_record(capacity, label) for capacity in found), COLUMNS, _csv_rows)
        return
    screen = Screen()
    for capacity in found:
        _show(screen, capacity, label, output == "wide")
    show_not_checked(screen)


def _record(capacity: Capacity, label: str | None) -> CapacityRecord:
    return {
        "subject": capacity.title,
        "requests": dict(capacity.requests),
        "notes": list(capacity.notes),
        "total": _headroom_record(capacity.total),
        "pools": None if label is None else list(map(_headroom_record, capacity.by_label(label))),
        "nodes": list(map(_headroom_record, capacity.nodes)),
        "excludedNodes": sum(capacity.excluded.values()),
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
        "untrusted": room.untrusted,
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
    total, at_most = capacity.total, "" if capacity.all_pods_known else "at most "
    screen.prose(_headline(capacity), lead=Styled(f"{capacity.title}:", "bold green" if total.copies else "bold red"))
    screen.prose(describe_requests(capacity.requests), 1, Styled("requests:", "dim"))
    for name, leftover in total.resources.items():
        free, stranded = (format_amount(name, amount) for amount in leftover)
        words = f"{at_most}{free} free, and {'' if total.exact else 'up to '}{stranded} can't be used by this shape"
        screen.prose(words, 1, Styled(f"{name}:", "bold"))
    notes = list(capacity.notes)
    for words, causes in (("can't tell", capacity.undecided), ("ruled out", capacity.excluded)):
        notes += [f"{count(nodes, 'node')}, {words}: {cause}" for cause, nodes in causes.items()]
    for note in notes:
        screen.prose(note, 1, Styled("note:", "yellow"))


def _headline(capacity: Capacity) -> str:
    total, tainted = capacity.total, ["the taint" in cause for cause in capacity.excluded]
    if not total.nodes:
        if tainted and all(tainted):
            return "taints rule out every node. Add a --toleration to count them."
        return "every node is ruled out." if tainted else "there is no node."
    nodes = count(total.nodes, "node")
    if total.copies or total.exact:
        found = f"{'' if total.exact else 'at least '}{total.copies:,} more fit on {nodes}"
    else:
        found = f"can't tell whether any more fit on {nodes}"
    at_most = "" if capacity.all_pods_known else "at most "
    return f"{found}. Node-wide arithmetic promises {at_most}{total.node_wide_copies:,}."


def _show_table(screen: Screen, title: str, rooms: Sequence[Headroom], wide: bool, pools: bool) -> None:
    """Shows the rooms, with what is stranded of the devices, or else of the first resource. `wide` shows all."""
    names = list(rooms[0].resources)
    names = names if wide else list(filter(is_device, names)) or names[:1]
    header = [title.upper(), *["NODES"] * pools, "FIT", "NODE-WIDE", *(f"{name} STRANDED" for name in names)]
    rows = (
        Row(
            [
                "(none)"
                if room.name is None
                else [room.name, Styled(" (not trusted)" * bool(room.untrusted and not pools), "yellow")],
                *[f"{room.nodes:,}"] * pools,
                f"{room.copies:,}{'' if room.exact else '+'}" if room.copies or room.exact else "?",
                f"{room.node_wide_copies:,}",
                *(" of ".join(format_amount(name, size) for size in reversed(room.resources[name])) for name in names),
            ]
        )
        for room in rooms
    )
    screen.table(header, rows, right=range(1, len(header)))
    click.echo()
