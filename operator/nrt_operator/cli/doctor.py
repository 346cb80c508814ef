"""`nrt doctor`"""

import time
from collections import defaultdict
from collections.abc import Sequence

import click

from nrt_operator.cli import formats
from nrt_operator.cli.asking import with_warnings
from nrt_operator.cli.connection import output_option
from nrt_operator.cli.terminal import Screen, Styled
from nrt_operator.core.cluster.schedulers import named_scheduler
from nrt_operator.core.reports.findings import CHECKS, FLEETING, Finding, Scheduler, examine_node, find_stranded_pods
from nrt_operator.core.reports.refused_pods import find_refusals
from nrt_operator.core.topology.fingerprint import EXCLUSIVE_RULES, INFORMER_MODES
from nrt_operator.core.values.errors import ApiError
from nrt_operator.core.values.wording import count, some
from nrt_operator.kube.inventory import Inventory

SECOND_LOOK_SECONDS = 1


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
@output_option
@with_warnings
def command(
    inventory: Inventory, informer_mode: str, exclusive_resources_rule: str, ignore: Sequence[str], output: str
) -> None:
    """Find missing, stale or misconfigured nodes, and the pods that suffer from them.

    Exits with 0 if there are none, 1 if there are, and 2 on an error.
    """
    scheduler = Scheduler(informer_mode, exclusive_resources_rule)
    examined, findings = _look(inventory, scheduler, ignore)
    if any(finding.check in FLEETING for finding in findings):
        time.sleep(SECOND_LOOK_SECONDS)
        before = {(finding.node, finding.check) for finding in findings}
        examined, findings = _look(inventory, scheduler, ignore)
        findings = [found for found in findings if found.check not in FLEETING or (found.node, found.check) in before]
    if output in formats.FOR_PROGRAMS:
        formats.write_items(output, (finding._asdict() for finding in findings), Finding._fields)
    else:
        _show(examined, findings, output == "wide")
    if findings:
        raise click.exceptions.Exit(1)


def _look(inventory: Inventory, scheduler: Scheduler, ignore: Sequence[str]) -> tuple[int, list[Finding]]:
    survey = inventory.survey(finished_pods=True)
    if not (nodes := [node for node in survey.nodes if node.linux]):
        raise ApiError("there is no Linux node to examine; check -l and the context")
    agents = defaultdict(list)
    for agent in inventory.agents() if inventory.sees_all_pods else ():  # These include pods that have no node yet.
        agents[agent.node].append(agent)
    selections, ours = inventory.agent_selections(), inventory.schedulers()
    has_extender = any(found.kind == "extender" and found.ready for found in (ours or {}).values())
    waiting = (
        ("{namespace}/{name}".format_map(pod["metadata"]), named_scheduler(pod, ours))
        for pod in inventory.waiting_pods(None)
    )
    findings = list(find_stranded_pods(waiting))
    for node in nodes:
        topology = survey.topologies.get(node.name)
        left_out = selections and all(selection.mismatch(node) for selection in selections)
        if topology or not left_out:
            known = agents[node.name] if inventory.sees_all_pods else None
            findings += examine_node(node, topology, known, scheduler, has_extender)
        findings += find_refusals(node, topology)
    return len(nodes), [finding for finding in findings if finding.check not in ignore]


def _show(examined: int, findings: Sequence[Finding], wide: bool) -> None:
    screen = Screen()
    alike = defaultdict(list)
    for finding in sorted(findings, key=lambda finding: CHECKS.index(finding.check)):
        alike[finding.check, finding.message, finding.fix].append(finding.node or "the cluster")
    for (check, message, fix), nodes in alike.items():
        screen.prose(some(nodes, len(nodes) if wide else 5), lead=Styled(f"{check}:", "bold yellow"))
        screen.prose(message, 1)
        screen.prose(fix, 1, Styled("fix:", "green"))
        click.echo()
    if findings:
        affected = len({finding.node for finding in findings if finding.node})
        screen.prose(f"{count(len(findings), 'finding')} on {affected:,} of {count(examined, 'node')}.")
    else:
        screen.prose(f"no findings on {count(examined, 'node')}.", lead=Styled("Healthy:", "bold green"))
