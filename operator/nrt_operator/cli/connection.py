"""The flags that every command which reads a cluster shares with kubectl, and the connection that they describe."""

import functools
import gc
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from nrt_operator.api import connect
from nrt_operator.cli.formats import FOR_PEOPLE, FOR_PROGRAMS
from nrt_operator.cli.terminal import Screen, Styled
from nrt_operator.core.values.duration import parse_duration
from nrt_operator.core.values.errors import ParseError
from nrt_operator.kube.blocking_client import Progress

LOGIN_FLAGS = ("kubeconfig", "context", "as_user", "as_groups", "request_timeout")  # The arguments of `log_in`

_WARNINGS_SHOWN = 10
_GC_THRESHOLD = 200_000  # At the default of 700, looking for cycles slows a command down on a large cluster.

output_option = click.option(
    "-o", "--output", type=click.Choice(FOR_PEOPLE + FOR_PROGRAMS), default="table", help="The format of the answer."
)


def _seconds(text: str) -> float:
    """Reads a duration as kubectl does: a bare number is seconds."""
    try:
        return parse_duration(f"{text}s" if text.isdecimal() else text)
    except ParseError as error:
        raise click.BadParameter(str(error)) from error


def connection_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `--selector` and the flags of `LOGIN_FLAGS`."""
    options = (
        click.option("-l", "--selector", metavar="LABELS", help="Only the nodes that match this label selector."),
        click.option(
            "--kubeconfig", type=click.Path(), metavar="FILE", help="By default $KUBECONFIG or ~/.kube/config."
        ),
        click.option("--context", metavar="NAME", help="The kubeconfig's context to use."),
        click.option("--as", "as_user", metavar="USER", help="Act as this user or service account."),
        click.option(
            "--as-group", "as_groups", metavar="GROUP", multiple=True, help="Act in this group. Can be repeated."
        ),
        click.option(
            "--request-timeout", type=_seconds, metavar="DURATION", help="Give up on a request after this, such as 30s."
        ),
    )
    for option in reversed(options):
        command = option(command)
    return command


def with_cluster(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags, passes the command a `Cluster` as its first argument, and shows the warnings after its answer."""

    @connection_options
    @functools.wraps(command)
    def connected(**arguments: Any) -> None:
        gc.set_threshold(_GC_THRESHOLD)
        flags = {name: arguments.pop(name) for name in ("selector", *LOGIN_FLAGS)}
        with (
            _progress() as progress,
            connect(**flags, namespace=arguments.get("namespace"), progress=progress) as cluster,
        ):
            try:
                command(cluster, **arguments)
            except click.exceptions.Exit:
                show_warnings(cluster.warnings)
                raise
            show_warnings(cluster.warnings)

    return connected


def show_warnings(warnings: Sequence[str]) -> None:
    """Tells on standard error what an answer had to leave out."""
    more = len(warnings) - _WARNINGS_SHOWN
    sys.stdout.flush()
    lines = [*warnings[:_WARNINGS_SHOWN], *([f"and {more:,} more"] if more > 0 else [])]
    Screen(stderr=True).lines([Styled("Warning: ", "yellow"), line] for line in lines)


@contextmanager
def _progress() -> Iterator[Progress]:
    """One line on a terminal's standard error, shown while a further page of a list is on its way."""
    shown = ""

    def show(path: str, seen: int | None) -> None:
        nonlocal shown
        text = "" if seen is None else f"reading {path.rpartition('/')[2]}: {seen:,}"
        if sys.stderr.isatty() and (text or shown):
            click.echo(f"\r{text:{len(shown)}}\r", nl=False, err=True)
            shown = text

    try:
        yield show
    finally:
        show("", None)
