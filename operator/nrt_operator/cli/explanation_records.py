"""What `nrt explain` prints for programs. docs/commands.md describes the keys."""

from collections.abc import Iterator
from typing import Any

from nrt_operator.api import Explanation, Refusal, RoomSearch, Verdict, WaitingPods
from nrt_operator.cli.formats import Record
from nrt_operator.core.reports.verdict import NOT_CHECKED
from nrt_operator.core.values.wording import unit_of

COLUMNS = (
    *("subject", "node", "fits", "zones", "copies", "copiesExact", "kubelet", "scheduler", "reason", "message"),
    "standing",
)


def record(explanation: Explanation) -> dict[str, Any]:
    admitted, scheduler = explanation.admitted, explanation.scheduler
    return {
        "subject": explanation.title,
        "fits": explanation.fits,
        "allFit": explanation.all_fit,
        "together": explanation.together,
        "heldUp": explanation.held_up,
        "requests": explanation.requests,
        "notes": explanation.notes,
        "scheduler": {"name": scheduler.name, "kind": scheduler.kind},
        "replicas": explanation.replicas and explanation.replicas._asdict(),
        "placement": [spot._asdict() for spot in explanation.placement],
        "admitted": admitted and {"node": admitted.node, "zones": list(admitted.zones), "resources": admitted.zones},
        "refused": explanation.refusal and _refusal_record(explanation.refusal),
        "newNodes": [each._asdict() for each in explanation.new_nodes],
        "preemption": explanation.preemption and explanation.preemption._asdict(),
        "makeRoom": explanation.room and _room_record(explanation.room),
        "nodes": list(map(_node_record, explanation.verdicts)),
        "notChecked": NOT_CHECKED,
    }


def waiting_record(group: WaitingPods) -> dict[str, Any]:
    return record(group.explanation) | {"pods": group.names, "unplaced": group.unplaced, "cause": group.cause}


def csv_rows(item: dict[str, Any]) -> Iterator[Record]:
    """A row for each node's verdict. A drained pod that has a place has none, and gets a row for that place."""
    for spot in () if item["nodes"] else item["placement"]:
        yield {**spot, "subject": item["subject"], "fits": "yes", "standing": "fits", "zones": " ".join(spot["zones"])}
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


def _node_record(verdict: Verdict) -> Record:
    return {
        "node": verdict.node.name,
        "fits": verdict.fits,
        "standing": verdict.standing,
        "cause": verdict.cause,
        "copies": verdict.copies,
        "copiesExact": verdict.copies_exact,
        "kubelet": verdict.kubelet._asdict(),
        "scheduler": {"admits": verdict.scheduler.admits, "message": verdict.scheduler.message},
        "containers": [container._asdict() for container in verdict.containers],
        "shortages": [
            shortage._asdict()
            | {
                "unit": unit_of(shortage.resource),
                "holders": [{"pod": pod, "amount": amount} for pod, amount in shortage.holders.items()],
            }
            for shortage in verdict.shortages
        ],
        "notes": verdict.notes,
        "stale": verdict.stale,
        "untrusted": verdict.node.untrusted,
    }


def _refusal_record(refusal: Refusal) -> Record:
    figures = {
        resource: {
            "requested": comparison.requested,
            "kubeletFreeThen": comparison.kubelet_free_then,
            "kubeletAvailable": comparison.kubelet_available,
            "kubeletAvailableThen": comparison.kubelet_available_then,
            "schedulerFree": comparison.scheduler_free,
        }
        for resource, comparison in refusal.figures.items()
    }
    return refusal._asdict() | {"figures": figures}


def _room_record(search: RoomSearch) -> Record:
    return {
        "options": [clearance._asdict() for clearance in search.clearances],
        "plan": [clearance._asdict() for clearance in search.plan],
        "enough": search.enough,
        "moves": search.moves,
        "undecided": search.doubts,
    }
