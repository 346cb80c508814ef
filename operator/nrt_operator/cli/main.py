"""The `nrt` command, which is also the kubectl plugin `kubectl nrt`."""

import importlib

import click

from nrt_operator import __version__
from nrt_operator.core.values.errors import NrtError

# Each is the function `command` in the module of that name.
COMMANDS = ("zones", "holders", "allocations", "explain", "doctor", "prune", "scan", "capture", "agent", "controller")


class _Failure(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    """Imports a command when it is asked for, so that the agent loads nothing that only the others need."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"nrt_operator.cli.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except NrtError as error:
            # A message can quote text from the cluster, which must not reach the terminal as escapes.
            raise _Failure("".join(each if each.isprintable() else " " for each in str(error))) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="nrt")
def main() -> None:
    """Publish and inspect what is free in each NUMA zone of each Kubernetes node."""
