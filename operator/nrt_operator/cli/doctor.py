"""`nrt doctor`"""

from collections.abc import Sequence
from operator import attrgetter

import click

from nrt_operator.api import Cluster, Finding
from nrt_operator.cli import formats
from nrt_operator.cli.connection import output_option, with_cluster
from nrt_operator.cli.options import scheduler_option
from nrt_operator.cli.terminal import Screen, Styled
from nrt_operator.core.reports.findings import CHECKS
from nrt_operator.core.topology.fingerprint import EXCLUSIVE_RULES, INFORMER_MODES
from nrt_operator.core.values.grouping import group_by
from nrt_operator.core.values.wording import count, some


@click.command("doctor")
@click.option(
    "--informer-mode",
    type=click.Choice(INFORMER_MODES),
    default="Dedicated",
    help="The scheduler's cache.informerMode.",
)
@click.option(
    "--exclusive-resources-rule",
    type=click.Choice(EXCLUSIVE_RULES),
    default="released",
    help="The scheduler's version, for the method with-exclusive-resources.",
)
@click.option("--ignore", multiple=True, type=click.Choice(CHECKS), help="Skip this check. Can be repeated.")
@scheduler_option
@output_option
@with_cluster
def command(
    cluster: Cluster,
    informer_mode: str,
    exclusive_resources_rule: str,
    ignore: Sequence[str],
    scheduler: str | None,
    output: str,
) -> None:
    """Find missing, stale or misconfigured nodes, and the pods that suffer from them.

    Exits with 0 if there are none, 1 if there are, and 2 on an error.
    """
    examined, findings = cluster.doctor(
        ignore=ignore,
        scheduler=scheduler,
        informer_mode=informer_mode,
        exclusive_resources_rule=exclusive_resources_rule,
    )
    if output in formats.FOR_PROGRAMS:
        formats.write_items(output, (finding._asdict() for finding in findings), Finding._fields)
    else:
        _show(examined, findings, output == "wide")
    if findings:
        raise click.exceptions.Exit(1)


def _show(examined: int, findings: Sequence[Finding], wide: bool) -> None:
    screen = Screen()
    in_order = sorted(findings, key=lambda finding: CHECKS.index(finding.check))
    for (check, message, fix), alike in group_by(in_order, attrgetter("check", "message", "fix")).items():
        nodes = [finding.node or "the cluster" for finding in alike]
        screen.prose(some(nodes, len(nodes) if wide else 5), lead=Styled(f"{check}:", "bold yellow"))
        screen.prose(message, 1)
        screen.prose(fix, 1, Styled("fix:", "green"))
        click.echo()
    if findings:
        affected = len({finding.node for finding in findings if finding.node})
        screen.prose(f"{count(len(findings), 'finding')} on {affected:,} of {count(examined, 'node')}.")
    else:
        screen.prose(f"no findings on {count(examined, 'node')}.", lead=Styled("Healthy:", "bold green"))
