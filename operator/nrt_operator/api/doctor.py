"""What is missing, stale or misconfigured."""

import time
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from nrt_operator.core.cluster.schedulers import named_scheduler
from nrt_operator.core.reports.findings import FLEETING, Scheduler, examine_node, find_stranded_pods
from nrt_operator.core.reports.refused_pods import find_refusals
from nrt_operator.core.values.errors import ApiError
from nrt_operator.kube.inventory import Inventory

SECOND_LOOK_SECONDS = 1


class Finding(NamedTuple):
    """One thing that is wrong, and how to fix it."""

    node: str  # Empty if it is about no one node.
    check: str
    message: str
    fix: str


class Checkup(NamedTuple):
    """All that is wrong with a cluster."""

    nodes: int  # How many were examined
    findings: tuple[Finding, ...]


def check_up(inventory: Inventory, scheduler: Scheduler, ignore: Collection[str]) -> Checkup:
    """Examines the cluster. What may be no more than an agent's lag counts only if a second look finds it too."""
    first = _look(inventory, scheduler, ignore)
    if not any(finding.check in FLEETING for finding in first.findings):
        return first
    time.sleep(SECOND_LOOK_SECONDS)
    before = {(finding.node, finding.check) for finding in first.findings}
    nodes, findings = _look(inventory, scheduler, ignore)
    return Checkup(
        nodes, tuple(each for each in findings if each.check not in FLEETING or (each.node, each.check) in before)
    )


def _look(inventory: Inventory, scheduler: Scheduler, ignore: Collection[str]) -> Checkup:
    survey = inventory.survey(finished_pods=True)
    if not (nodes := [node for node in survey.nodes if node.linux]):
        raise ApiError("there is no Linux node to examine; check the selector and the context")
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
    return Checkup(len(nodes), tuple(Finding(*finding) for finding in findings if finding.check not in ignore))
