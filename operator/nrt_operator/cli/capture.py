"""`nrt capture`"""

import json
from pathlib import Path

import click

from nrt_operator.agent.settings import AgentSettings
from nrt_operator.cli.live_scan import AGENT_ONLY, scan_this_node
from nrt_operator.cli.setting_flags import SettingsCommand
from nrt_operator.core.accounting.capture import encode_capture
from nrt_operator.core.values.errors import NrtError


@click.command("capture", cls=SettingsCommand, settings=AgentSettings, hide=AGENT_ONLY)
@click.argument("file", type=click.Path(allow_dash=True))
def command(settings: AgentSettings, file: str) -> None:
    """Save what a scan of this node reads, for a bug report or a test.

    FILE may be - for standard output. It holds the names and requests of the node's pods, and none of
    their environments, commands, images, labels or annotations. Replay it with `nrt scan --from FILE`.
    """
    text = json.dumps(encode_capture(scan_this_node(settings)), indent=1)
    if file == "-":
        click.echo(text)
        return
    try:
        Path(file).write_text(text + "\n")
    except OSError as error:
        raise NrtError(f"can't write {file}: {error.strerror}; use - for standard output") from error
