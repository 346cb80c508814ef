"""`nrt allocations`"""

from collections.abc import Iterable, Iterator, Sequence

import click

from nrt_operator.api import Allocation, Cluster
from nrt_operator.cli import completion, formats
from nrt_operator.cli.connection import output_option, with_cluster
from nrt_operator.cli.formats import Record
from nrt_operator.cli.options import resource_option, split_commas
from nrt_operator.cli.terminal import Line, Row, Screen, Styled, usage_bar
from nrt_operator.core.reports.allocations import FIGURES, LEVELS, nesting
from nrt_operator.core.values.wording import format_amount, unit_of

COLUMNS = (*LEVELS, "unit", *FIGURES)


def _levels(ctx: click.Context, parameter: click.Parameter, values: Sequence[str]) -> list[str]:
    return [click.Choice(LEVELS).convert(word, parameter, ctx) for word in split_commas(ctx, parameter, values)]


@click.command("allocations")
@click.option(
    "-g",
    "--group-by",
    "levels",
    multiple=True,
    default=["resource,node"],
    callback=_levels,
    shell_complete=click.Choice(LEVELS).shell_complete,
    metavar="LEVELS",
    help=f"Any of {', '.join(LEVELS)}, the outermost first. By default resource,node.",
)
@resource_option
@click.option(
    "-n",
    "--namespace",
    "namespaces",
    multiple=True,
    callback=split_commas,
    shell_complete=completion.namespaces,
    metavar="NAME",
    help="Only its pods. What other pods request is still not free.",
)
@click.option("-u", "--utilization", is_flag=True, help="Add what the pods use now, from metrics-server.")
@click.option("-z", "--show-zero", is_flag=True, help="Keep the rows in which every figure is zero.")
@click.option("-s", "--sort-by", type=click.Choice(FIGURES), help="The largest first, rather than by name.")
@output_option
@with_cluster
def command(
    cluster: Cluster,
    levels: Sequence[str],
    resources: Sequence[str],
    namespaces: Sequence[str],
    utilization: bool,
    show_zero: bool,
    sort_by: str | None,
    output: str,
) -> None:
    """Show what pods request from each node.

    It counts what the scheduler counts, and needs no agent. -g, -r and -n can be repeated or take a list with commas.
    """
    groups = cluster.allocations(
        levels, resources=resources, namespaces=namespaces, usage=utilization, zeros=show_zero, sort_by=sort_by
    )
    levels, found = nesting(levels), list(_walk(groups, 0))
    if output in formats.FOR_PROGRAMS:
        formats.write_items(output, (_record(group) for depth, group in found if depth == len(levels) - 1), COLUMNS)
    elif groups:
        figures = [name for name in FIGURES if utilization or name != "used"]
        title = " / ".join(levels[: max(depth for depth, _ in found) + 1]).upper()
        header = [title, *map(str.upper, figures), *(["REQUESTED"] if output == "wide" else [])]
        rows = (_row(group, levels[depth], depth, figures, output == "wide") for depth, group in found)
        Screen().table(header, rows, right=range(1, len(figures) + 1))
    else:
        Screen(stderr=True).prose("No nodes or resources match.")


def _walk(groups: Iterable[Allocation], depth: int) -> Iterator[tuple[int, Allocation]]:
    for group in groups:
        yield depth, group
        yield from _walk(group.parts, depth + 1)


def _record(group: Allocation) -> Record:
    keys = {level: getattr(group, level) for level in LEVELS}
    if group.pod:
        keys["namespace"], keys["pod"] = group.pod.split("/")
    return {**keys, "unit": unit_of(group.resource or ""), **{name: getattr(group, name) for name in FIGURES}}


def _row(group: Allocation, level: str, depth: int, figures: Sequence[str], wide: bool) -> Row:
    label = Styled(getattr(group, level), "" if depth else "bold")
    if group.resource is None:
        return Row([label], depth)
    cells = [_cell(group.resource, figure, getattr(group, figure), group.allocatable) for figure in figures]
    bar = usage_bar(group.requested or 0, group.allocatable or 0)
    return Row([label, *cells, *([bar] if wide else [])], depth)


def _cell(resource: str, figure: str, amount: int | None, whole: int | None) -> Line:
    if amount is None:
        return []
    text = format_amount(resource, amount)
    if figure in ("allocatable", "free"):
        return [Styled(text, "red" if whole and not amount else "")]
    return [text, Styled(f" {100 * amount // whole:>3}%" if whole else " " * 5, "dim")]
