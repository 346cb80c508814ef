"""The flags that several commands share."""

import functools
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from nrt_operator.api import Manifests, ParseError
from nrt_operator.cli import completion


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
namespace_option = click.option(
    "-n", "--namespace", metavar="NAME", shell_complete=completion.namespaces, help="Where to look for it."
)


def new_node_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `--add-nodes` and `--like`, and passes the command `add_nodes` as the Python interface takes it."""

    @click.option(
        "--add-nodes",
        "numbers",
        type=click.IntRange(min=0),
        multiple=True,
        metavar="N",
        help="Suppose N more empty nodes.",
    )
    @click.option(
        "--like",
        multiple=True,
        metavar="NODE",
        shell_complete=completion.nodes,
        help="The node that they are copies of. The pair can be repeated.",
    )
    @functools.wraps(command)
    def paired(numbers: Sequence[int], like: Sequence[str], **arguments: Any) -> None:
        if not len(numbers) == len(like) == len(set(like)):
            raise click.UsageError("give each --add-nodes N a --like NODE of its own")
        command(add_nodes=dict(zip(like, numbers, strict=True)), **arguments)

    return paired
