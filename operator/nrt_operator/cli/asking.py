"""What the commands that ask a cluster about its pods share: flags, and the warnings that follow an answer."""

import functools
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from nrt_operator.api.manifests import read_templates, templates_in
from nrt_operator.cli.connection import with_inventory
from nrt_operator.cli.terminal import Screen, Styled
from nrt_operator.core.cluster.manifests import Template
from nrt_operator.core.values.errors import ParseError
from nrt_operator.kube.inventory import Inventory

_WARNINGS_SHOWN = 10


def with_warnings(command: Callable[..., None]) -> Callable[..., None]:
    """Like `with_inventory`, and then tells on standard error what the answer had to leave out."""

    @functools.wraps(command)
    def warned(inventory: Inventory, **arguments: Any) -> None:
        try:
            command(inventory, **arguments)
        except click.exceptions.Exit:
            show_warnings(inventory)
            raise
        show_warnings(inventory)

    return with_inventory(warned)


def show_warnings(inventory: Inventory) -> None:
    warnings, more = inventory.warnings[:_WARNINGS_SHOWN], len(inventory.warnings) - _WARNINGS_SHOWN
    sys.stdout.flush()
    lines = [*warnings, *([f"and {more:,} more"] if more > 0 else [])]
    Screen(stderr=True).lines([Styled("Warning: ", "yellow"), line] for line in lines)
    inventory.warnings.clear()


def split_commas(_: click.Context, __: click.Parameter, values: Sequence[str]) -> list[str]:
    return [word for value in values for word in value.split(",") if word]


def has_any(parts: Sequence[str]) -> Callable[[str], bool]:
    """The test behind `-r`."""
    return lambda name: not parts or any(part in name for part in parts)


def _read_manifests(ctx: click.Context, _: click.Parameter, files: Sequence[str]) -> list[Template]:
    """Before the login, so that a mistake in a file is told even where there is no cluster."""
    templates = []
    for name in () if ctx.resilient_parsing else files:
        if name == "-" and sys.stdin is None:
            raise ParseError("standard input is closed")
        templates += read_templates(sys.stdin.buffer, "standard input") if name == "-" else templates_in(Path(name))
    return templates


manifest_option = click.option(
    "-f",
    "--filename",
    "templates",
    type=click.Path(allow_dash=True, readable=False),
    multiple=True,
    callback=_read_manifests,
    metavar="FILE",
    help="Pods, or anything with a pod template. `-` is standard input. Can be repeated.",
)
resource_option = click.option(
    "-r",
    "--resource",
    "resources",
    multiple=True,
    callback=split_commas,
    help="Only resources with this in their name.",
)
scheduler_option = click.option(
    "--scheduler-kind",
    "scheduler",
    type=click.Choice(["stock", "plugin", "extender"]),
    help="What the pod's scheduler runs, if the chart didn't install it.",
)
