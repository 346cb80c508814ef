"""What `nrt explain` prints for programs. docs/commands.md describes the keys."""

from collections.abc import Iterator
from typing import NotRequired, TypedDict

from nrt_operator.cli.formats import Record
from nrt_operator.core.admission.fit import Answer
from nrt_operator.core.reports.explanation import Explanation
from nrt_operator.core.reports.make_room import RoomSearch
from nrt_operator.core.reports.pending import WaitingPods
from nrt_operator.core.reports.refused_pods import Rejection
from nrt_operator.core.reports.verdict import NOT_CHECKED, Standing, Verdict
from nrt_operator.core.values.wording import unit_of

COLUMNS = (
    *("subject", "node", "fits", "zones", "copies", "copiesExact", "kubelet", "scheduler", "reason", "message"),
    "standing",
)


class ContainerRecord(TypedDict):
    """Where one container would get what is its own."""

    name: str
    resources: list[str]
    zones: list[str] | None
    aligned: bool


class NodeRecord(TypedDict):
    """The verdict on one node."""

    node: str
    fits: Answer
    standing: Standing
    cause: str | None
    copies: int
    copiesExact: bool
    kubelet: Record
    scheduler: Record
    containers: list[ContainerRecord]
    shortages: list[Record]
    notes: list[str]
    stale: bool


class ExplanationRecord(TypedDict):
    """One item of the output."""

    subject: str
    fits: bool
    requests: dict[str, int]
    notes: list[str]
    scheduler: Record | None
    replicas: Record | None
    admitted: Record | None
    refused: Record | None
    makeRoom: Record | None
    nodes: list[NodeRecord]
    notChecked: list[str]
    pods: NotRequired[list[str]]
    cause: NotRequired[str]


def record(explanation: Explanation) -> ExplanationRecord:
    counted, zones, scheduler = explanation.counted, explanation.admitted_zones, explanation.scheduler
    return {
        "subject": explanation.title,
        "fits": explanation.fits,
        "requests": dict(counted.requests),
        "notes": list(explanation.notes),
        "scheduler": {"name": scheduler.name, "kind": scheduler.kind} if scheduler else None,
        "replicas": explanation.replicas._asdict() if explanation.replicas else None,
        "admitted": None if zones is None else {"node": counted.node, "zones": list(zones)},
        "refused": _rejection_record(explanation.rejection) if explanation.rejection else None,
        "makeRoom": _room_record(explanation.room) if explanation.room else None,
        "nodes": [_node_record(verdict) for verdict in explanation.verdicts],
        "notChecked": list(NOT_CHECKED),
    }


def waiting_record(waiting: WaitingPods) -> ExplanationRecord:
    item = record(waiting.explanation)
    item["pods"], item["cause"] = list(waiting.names), waiting.cause
    return item


def csv_rows(item: ExplanationRecord) -> Iterator[Record]:
    for node in item["nodes"]:
        kubelet, scheduler = node["kubelet"], node["scheduler"]
        zones = (zone for container in node["containers"] for zone in container["zones"] or ())
        yield {
            **node,
            "subject": item["subject"],
            "zones": " ".join(dict.fromkeys(zones)),
            "kubelet": kubelet["admits"],
            "scheduler": scheduler["admits"],
            "reason": kubelet["reason"],
            "message": node["cause"],
        }


def _node_record(verdict: Verdict) -> NodeRecord:
    return {
        "node": verdict.node.name,
        "fits": verdict.fits,
        "standing": verdict.standing,
        "cause": verdict.cause,
        "copies": verdict.copies,
        "copiesExact": verdict.copies_exact,
        "kubelet": {
            "admits": verdict.kubelet.answer,
            "message": verdict.kubelet.message,
            "reason": verdict.kubelet.reason,
        },
        "scheduler": {"admits": verdict.scheduler.answer, "message": verdict.scheduler.message},
        "containers": [
            {
                "name": placement.container,
                "resources": list(placement.resources),
                "zones": None if placement.zones is None else verdict.zone_names(placement.zones),
                "aligned": placement.aligned,
            }
            for placement in verdict.placements
        ],
        "shortages": [
            {
                "resource": shortage.resource,
                "unit": unit_of(shortage.resource),
                "zones": verdict.zone_names(shortage.zones),
                "requested": shortage.requested,
                "available": shortage.available,
                "holders": [{"pod": pod, "amount": amount} for pod, amount in holders],
            }
            for shortage, holders in verdict.lacks
        ],
        "notes": list(verdict.notes),
        "stale": verdict.stale,
    }


def _rejection_record(rejection: Rejection) -> Record:
    figures = {
        comparison.resource: {
            "requested": comparison.requested,
            "kubeletFreeThen": comparison.kubelet_free_then,
            "kubeletAvailable": dict(comparison.kubelet_available),
            "schedulerFree": comparison.scheduler_free,
        }
        for comparison in rejection.figures
    }
    return rejection._asdict() | {"figures": figures}


def _room_record(search: RoomSearch) -> Record:
    options = [
        {"node": node, "pods": list(pods), "fewest": fewest, "budgets": list(budgets)}
        for node, pods, fewest, budgets in search.clearances
    ]
    return {"options": options, "undecided": dict(search.doubts)}
