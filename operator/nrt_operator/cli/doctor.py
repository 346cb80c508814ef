"""`nrt doctor`"""

import time
from collections import defaultdict
from collections.abc import Sequence

import click

from nrt_operator.cli import formats
from nrt_operator.cli.connection import output_option, with_inventory
from nrt_operator.cli.terminal import Screen, Styled
from nrt_operator.core.cluster.findings import CHECKS, FLEETING, Finding, Scheduler, examine_node
from nrt_operator.core.cluster.wording import count, some
from nrt_operator.core.topology.fingerprint import EXCLUSIVE_RULES, INFORMER_MODES
from nrt_operator.core.values.errors import ApiError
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
@with_inventory
def command(
    inventory: Inventory, informer_mode: str, exclusive_resources_rule: str, ignore: Sequence[str], output: str
) -> None:
    """Find missing, stale or misconfigured nodes.

    Exits with 0 if there are none, 1 if there are, and 2 on an error.
    """
    scheduler = Scheduler(informer_mode, exclusive_resources_rule)
    examined, findings = _look(inventory, scheduler, ignore)
    if any(each.check in FLEETING for each in findings):
        time.sleep(SECOND_LOOK_SECONDS)
        before = {(each.node, each.check) for each in findings}
        examined, findings = _look(inventory, scheduler, ignore)
        findings = [each for each in findings if each.check not in FLEETING or (each.node, each.check) in before]
    if output in formats.FOR_PROGRAMS:
        formats.write_items(output, (each._asdict() for each in findings), Finding._fields)
    else:
        _show(examined, findings, output == "wide")
    if findings:
        raise click.exceptions.Exit(1)


def _look(inventory: Inventory, scheduler: Scheduler, ignore: Sequence[str]) -> tuple[int, list[Finding]]:
    nodes = [node for node in inventory.nodes(finished_pods=True) if node.linux]
    topologies = {each.node: each for each in inventory.topologies()}
    if not nodes:
        raise ApiError("there is no Linux node to examine; check -l and the context")
    agents = defaultdict(list)
    for agent in inventory.agents():
        agents[agent.node].append(agent)
    findings = (
        each for node in nodes for each in examine_node(node, topologies.get(node.name), agents[node.name], scheduler)
    )
    return len(nodes), [each for each in findings if each.check not in ignore]


def _show(examined: int, findings: Sequence[Finding], wide: bool) -> None:
    screen = Screen()
    alike = defaultdict(list)
    for each in sorted(findings, key=lambda each: CHECKS.index(each.check)):
        alike[each.check, each.message, each.fix].append(each.node)
    for (check, message, fix), nodes in alike.items():
        screen.prose(some(nodes, len(nodes) if wide else 5), lead=Styled(f"{check}:", "bold yellow"))
        screen.prose(message, 1)
        screen.prose(fix, 1, Styled("fix:", "green"))
        click.echo()
    if findings:
        affected = len({each.node for each in findings})
        screen.prose(f"{count(len(findings), 'finding')} on {affected:,} of {count(examined, 'node')}.")
    else:
        screen.prose(f"no findings on {count(examined, 'node')}.", lead=Styled("Healthy:", "bold green"))
