"""What is missing, stale or misconfigured."""

import time
from collections.abc import Collection
from typing import NamedTuple

from nrt_operator.api.questions import read_schedulers
from nrt_operator.core.reports import pod_findings
from nrt_operator.core.reports.findings import FLEETING, CacheSettings, examine_node
from nrt_operator.core.values.errors import ApiError
from nrt_operator.core.values.grouping import group_by
from nrt_operator.kube.inventory import Inventory
from nrt_operator.kube.surveys import survey_nodes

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


def check_up(inventory: Inventory, scheduler: str | None, cache: CacheSettings, ignore: Collection[str]) -> Checkup:
    """Examines the cluster. What may be no more than an agent's lag counts only if a second look finds it too."""
    first = _look(inventory, scheduler, cache, ignore)
    if not any(finding.check in FLEETING for finding in first.findings):
        return first
    time.sleep(SECOND_LOOK_SECONDS)
    before = {(finding.node, finding.check) for finding in first.findings}
    nodes, findings = _look(inventory, scheduler, cache, ignore)
    return Checkup(
        nodes, tuple(each for each in findings if each.check not in FLEETING or (each.node, each.check) in before)
    )


def _look(inventory: Inventory, scheduler: str | None, cache: CacheSettings, ignore: Collection[str]) -> Checkup:
    survey = survey_nodes(inventory, finished_pods=True, origins=True)
    if not (nodes := [node for node in survey.nodes if node.linux]):
        raise ApiError("there is no Linux node to examine; check the selector and the context")
    # These include pods that have no node yet.
    agents = group_by(inventory.agents() if inventory.sees_all_pods else (), lambda agent: agent.node)
    selections, schedulers = inventory.agent_selections(), read_schedulers(inventory, scheduler, needed=True)
    waiting = (
        ("{namespace}/{name}".format_map(pod["metadata"]), schedulers.of(pod)) for pod in inventory.waiting_pods(None)
    )
    findings = [
        *pod_findings.find_stranded_pods(waiting),
        *pod_findings.find_rival_extenders(schedulers),
        *pod_findings.find_unchecked_workloads(survey, schedulers),
    ]
    for node in nodes:
        model = survey.models[node.name]
        left_out = selections and all(selection.mismatch(node) for selection in selections)
        if model.topology or not left_out:
            findings += examine_node(model, agents[node.name] if inventory.sees_all_pods else None, schedulers, cache)
        findings += pod_findings.find_refusals(model, survey.origins, schedulers)
        findings += pod_findings.find_unaligned_pods(model)
    return Checkup(len(nodes), tuple(Finding(*finding) for finding in findings if finding.check not in ignore))
