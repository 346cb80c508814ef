"""`nrt agent`"""

import asyncio

import click

from nrt_operator.agent.settings import AgentSettings
from nrt_operator.cli.setting_flags import SettingsCommand
from nrt_operator.kube.lean_imports import lean_imports
from nrt_operator.service.logs import configure_logs


@click.command("agent", cls=SettingsCommand, settings=AgentSettings)
@click.option("-v", "--v", "verbosity", type=int, default=0, metavar="N", help="From 4, the same as --log-level=debug.")
def command(settings: AgentSettings, verbosity: int) -> None:
    """Keep this node's NodeResourceTopology current."""
    with lean_imports():
        from nrt_operator.agent.run import run_agent

    configure_logs(settings.log_format, "debug" if verbosity >= 4 else settings.log_level)
    asyncio.run(run_agent(settings))
