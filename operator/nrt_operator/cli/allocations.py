"""`nrt allocations`"""

from collections.abc import Iterable, Iterator, Sequence

import click

from nrt_operator.cli import completion, formats
from nrt_operator.cli.asking import has_any, resource_option, split_commas, with_warnings
from nrt_operator.cli.connection import output_option
from nrt_operator.cli.formats import Record
from nrt_operator.cli.terminal import Line, Row, Screen, Styled, usage_bar
from nrt_operator.core.reports.allocations import FIGURES, LEVELS, Group, group_entries, list_entries
from nrt_operator.core.values.wording import format_amount, unit_of
from nrt_operator.kube.inventory import Inventory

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
@with_warnings
def command(
    inventory: Inventory,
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
    inventory.namespace = namespaces[0] if namespaces else inventory.namespace
    entries = list_entries(inventory.nodes(), namespaces, has_any(resources), inventory.usage() if utilization else {})
    groups = group_entries(entries, levels, sort_by, show_zero)
    if output in formats.FOR_PROGRAMS:
        depth = len({"resource", *levels})
        formats.write_items(output, (_record(group) for group in _walk(groups) if len(group.keys) == depth), COLUMNS)
    elif groups:
        figures = [name for name in FIGURES if utilization or name != "used"]
        title = " / ".join(max(_walk(groups), key=lambda group: len(group.keys)).keys).upper()
        header = [title, *map(str.upper, figures), *(["REQUESTED"] if output == "wide" else [])]
        rows = (_row(group, figures, output == "wide") for group in _walk(groups))
        Screen().table(header, rows, right=range(1, len(figures) + 1))
    else:
        Screen(stderr=True).prose("No nodes or resources match.")


def _walk(groups: Iterable[Group]) -> Iterator[Group]:
    for group in groups:
        yield group
        yield from _walk(group.parts)


def _record(group: Group) -> Record:
    keys = {level: group.keys.get(level) for level in LEVELS}
    if pod := keys["pod"]:
        keys["namespace"], keys["pod"] = pod.split("/")
    return {**keys, "unit": unit_of(group.keys["resource"]), **group.figures}


def _row(group: Group, figures: Sequence[str], wide: bool) -> Row:
    *outer, name = group.keys.values()
    label = Styled(name, "" if outer else "bold")
    if not group.figures:
        return Row([label], len(outer))
    cells = [_cell(group, figure) for figure in figures]
    bar = usage_bar(group.figures["requested"] or 0, group.figures["allocatable"] or 0)
    return Row([label, *cells, *([bar] if wide else [])], len(outer))


def _cell(group: Group, figure: str) -> Line:
    amount, whole = group.figures[figure], group.figures["allocatable"]
    if amount is None:
        return []
    text = format_amount(group.keys["resource"], amount)
    if figure in ("allocatable", "free"):
        return [Styled(text, "red" if whole and not amount else "")]
    return [text, Styled(f" {100 * amount // whole:>3}%" if whole else " " * 5, "dim")]
