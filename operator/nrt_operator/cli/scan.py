"""`nrt scan`"""

import json
import platform
from collections.abc import Sequence
from pathlib import Path

import click
import yaml

from nrt_operator.agent.settings import AgentSettings
from nrt_operator.cli.live_scan import AGENT_ONLY, scan_this_node
from nrt_operator.cli.setting_flags import SettingsCommand
from nrt_operator.cli.terminal import printable
from nrt_operator.core.accounting.snapshot import Node, Snapshot
from nrt_operator.core.topology.document import describe, describe_hardware, published_attributes
from nrt_operator.core.topology.schema import Document
from nrt_operator.sources.capture_file import read_capture
from nrt_operator.sources.sysfs import read_machine

SAMPLE = Path(__file__).parent / "sample-capture.json"


@click.command("scan", cls=SettingsCommand, settings=AgentSettings, hide=AGENT_ONLY)
@click.option("-o", "--output", type=click.Choice(["table", "yaml", "json"]), default="table", show_default=True)
@click.option("--from", "capture", type=Path, metavar="FILE", help="Replay a file made by `nrt capture`.")
@click.option("--sample", is_flag=True, help="Replay a bundled capture. Works on any machine.")
@click.option("--no-kubelet", is_flag=True, help="Show the hardware alone.")
def command(settings: AgentSettings, output: str, capture: Path | None, sample: bool, no_kubelet: bool) -> None:
    """Print this node's NodeResourceTopology once, without writing it."""
    if bool(capture) + sample + no_kubelet > 1:
        raise click.UsageError("choose one of --from, --sample and --no-kubelet")
    if no_kubelet:
        node = Node(settings.node_name or platform.node())
        document = describe_hardware(Snapshot(node, read_machine(settings.sysfs_root))).document
    else:
        snapshot = read_capture(capture or SAMPLE) if capture or sample else scan_this_node(settings)
        document = describe(snapshot, settings.options(snapshot.node.name)).document
    if output == "json":
        click.echo(json.dumps(document, indent=2))
    elif output == "yaml":
        click.echo(yaml.dump(document, Dumper=yaml.CSafeDumper, sort_keys=False), nl=False)
    else:
        click.echo(_table(document))


def _table(document: Document) -> str:
    facts = [("node", document["metadata"]["name"]), *published_attributes(document).items()]
    figures = [
        (zone["name"], entry["name"], entry["capacity"], entry["allocatable"], entry["available"])
        for zone in document["zones"]
        for entry in zone["resources"]
    ]
    heading = ("ZONE", "RESOURCE", "CAPACITY", "ALLOCATABLE", "AVAILABLE")
    return f"{_columns(facts)}\n\n{_columns([heading, *figures])}"


def _columns(rows: Sequence[Sequence[str]]) -> str:
    """The last column is not padded, as one value in it can be very long."""
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)][:-1]
    return "\n".join("  ".join(map(str.ljust, row, [*widths, 0])).rstrip() for row in rows)
