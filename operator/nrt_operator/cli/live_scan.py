"""The scan of this node that `nrt scan` and `nrt capture` share."""

import asyncio

import click

from nrt_operator.agent.settings import AgentSettings
from nrt_operator.cli.terminal import printable
from nrt_operator.core.accounting.snapshot import Snapshot

# The agent's settings that mean nothing to a single scan
AGENT_ONLY = (
    "port",
    "log_format",
    "log_level",
    "sleep_interval",
    "max_writes_per_second",
    "oneshot",
    "no_publish",
    "watch_namespace",
)


def scan_this_node(settings: AgentSettings) -> Snapshot:
    from nrt_operator.agent.scan_once import scan_once  # Late, so that a replay needn't load gRPC.

    scan = asyncio.run(scan_once(settings))
    for error in filter(None, (scan.starting, scan.config_error, scan.state_error)):
        click.echo(printable(f"Warning: {error}{f' ({error.pod})' if error.pod else ''}"), err=True)
    return scan.snapshot
