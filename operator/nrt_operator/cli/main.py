"""The `nrt` command, which is also the kubectl plugin `kubectl nrt`."""

import importlib
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import click

from nrt_operator import __version__
from nrt_operator.core.values.errors import NrtError

# Each is the function `command` in the module of that name.
COMMANDS = (
    "zones",
    "holders",
    "allocations",
    "explain",
    "capacity",
    "doctor",
    "prune",
    "scan",
    "capture",
    "agent",
    "controller",
    "extender",
    "webhook",
)


class _Failure(click.ClickException):
    """An error shown as one line. It can quote text from the cluster, which must not reach the terminal as escapes."""

    exit_code = 2

    def __init__(self, message: str) -> None:
        super().__init__("".join(symbol if symbol.isprintable() else " " for symbol in message))


class _Commands(click.Group):
    """A group that imports a command when it is asked for, so that the agent loads nothing of the others."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"nrt_operator.cli.{cmd_name}").command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _without_traceback():  # It prints --help and --version.
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        with _without_traceback():
            return super().invoke(ctx)


@contextmanager
def _without_traceback() -> Iterator[None]:
    """Ends a failure with one line, and Ctrl-C or a closed pipe with the shell's exit code for that signal."""
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        warnings.simplefilter("ignore", RuntimeWarning)  # It may have come between making a coroutine and starting it.
        raise click.exceptions.Exit(128 + signal.SIGINT) from None
    except OSError as error:
        if sys.stdout is sys.__stdout__:  # Python would try to flush it again as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if isinstance(error, BrokenPipeError):
            raise click.exceptions.Exit(128 + signal.SIGPIPE) from None
        raise _Failure(str(error) if error.filename else f"can't write the output: {error.strerror}") from error
    except NrtError as error:
        raise _Failure(f"{error}; {error.flag_advice}" if error.flag_advice else str(error)) from error
    except UnicodeError as error:
        raise _Failure(str(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="nrt")
def main() -> None:
    """Publish and inspect what is free in each NUMA zone of each Kubernetes node."""
