"""Completes names from the cluster in a shell, for `nrt` and for `kubectl nrt`."""

import sys
from collections.abc import Callable
from contextlib import closing, suppress

import click
from click.shell_completion import ShellComplete

from nrt_operator.cli.connection import LOGIN_FLAGS
from nrt_operator.cli.main import main
from nrt_operator.core.values.errors import NrtError
from nrt_operator.core.values.names import TOPOLOGIES_PATH
from nrt_operator.kube.blocking_client import BlockingClient
from nrt_operator.kube.login import log_in
from nrt_operator.kube.paths import pods_path

# The last line of an answer to kubectl says whether the shell should offer file names.
_FILES, _NO_FILES = ":0", ":4"


def nodes(ctx: click.Context, _: click.Parameter, start: str) -> list[str]:
    return _names(ctx, start, lambda _: TOPOLOGIES_PATH)


def pods(ctx: click.Context, _: click.Parameter, start: str) -> list[str]:
    return _names(ctx, start, lambda default: pods_path(ctx.params.get("namespace") or default))


def namespaces(ctx: click.Context, _: click.Parameter, start: str) -> list[str]:
    return _names(ctx, start, lambda _: "/api/v1/namespaces")


def complete_for_kubectl() -> None:
    """Prints completions for kubectl, which runs this with the words after `nrt`. The last is being typed."""
    *words, start = sys.argv[1:] or [""]
    found = ShellComplete(main, {}, "nrt", "").get_completions(words, start)
    for item in found:
        if item.type == "plain":
            click.echo(f"{item.value}\t{item.help}" if item.help else item.value)
    click.echo(_FILES if any(item.type != "plain" for item in found) else _NO_FILES)


def _names(ctx: click.Context, start: str, path_in: Callable[[str], str]) -> list[str]:
    """The names that begin with `start`, or none on an error. `path_in` gives the list's path in a namespace."""
    flags = {name: value for name, value in ctx.params.items() if name in LOGIN_FLAGS and value}
    with suppress(NrtError), closing(BlockingClient(log_in(**flags))) as client:
        found = (body["metadata"]["name"] for body in client.items(path_in(client.login.namespace), metadata_only=True))
        return [name for name in found if name.startswith(start)]
    return []
