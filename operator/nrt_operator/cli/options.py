"""The flags that several commands share."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from nrt_operator.api import Manifests, ParseError


def split_commas(_: click.Context, __: click.Parameter, values: Sequence[str]) -> list[str]:
    return [word for value in values for word in value.split(",") if word]


def _read_manifests(ctx: click.Context, _: click.Parameter, files: Sequence[str]) -> Manifests | None:
    """Reads the files before the login, so that a mistake in one is told even where there is no cluster."""
    if not files or ctx.resilient_parsing:
        return None
    if "-" in files and sys.stdin is None:
        raise ParseError("standard input is closed")
    return Manifests(*(sys.stdin.buffer if name == "-" else Path(name) for name in files))


manifest_option = click.option(
    "-f",
    "--filename",
    "manifests",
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
