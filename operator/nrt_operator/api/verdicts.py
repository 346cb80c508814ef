"""The answer for one pod on one node. Amounts are millicores, bytes or units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from nrt_operator.api.zones import policy_and_scope
from nrt_operator.core.planning.model import NodeModel
from nrt_operator.core.reports import verdict


class Node(NamedTuple):
    """A node, as far as it bears on an answer."""

    name: str
    labels: Mapping[str, str]
    policy: str | None  # The topology manager's. This and the scope are None if no object says.
    scope: str | None
    untrusted: str | None  # Why its object can't be relied on now


class Opinion(NamedTuple):
    """What the kubelet, or the scheduler, would do with the pod."""

    admits: Literal["yes", "no", "unknown"]
    message: str | None
    reason: str | None  # What the kubelet would write into the pod's status


class ContainerZones(NamedTuple):
    """Where a container would get what is its own."""

    name: str
    resources: tuple[str, ...]
    zones: tuple[str, ...] | None  # None if the kubelet's choice can't be told.
    aligned: bool


class Shortage(NamedTuple):
    """Too little of one resource in one place, and the pods that cause it."""

    resource: str
    zones: tuple[str, ...]  # Empty for the whole node
    requested: int
    available: int
    holders: Mapping[str, int]  # By `namespace/name`, the largest first


@dataclass(frozen=True, slots=True)
class Verdict:
    """Whether one pod fits on one node, and why not."""

    node: Node
    fits: Literal["yes", "no", "unknown"]
    standing: Literal["fits", "unknown", "not now", "never", "excluded"]
    cause: str | None  # Why the answer isn't yes
    copies: int  # How many such pods fit
    copies_exact: bool  # False if more may.
    kubelet: Opinion
    scheduler: Opinion
    containers: tuple[ContainerZones, ...]
    shortages: tuple[Shortage, ...]
    notes: tuple[str, ...]
    stale: bool  # The answer rests on an object that isn't trusted, or that no ready agent keeps current.


def present_verdict(found: verdict.Verdict) -> Verdict:
    model, kubelet, scheduler = found.model, found.kubelet, found.scheduler
    return Verdict(
        node=Node(model.name, model.node.labels, *policy_and_scope(model.topology), distrust_of(model)),
        fits=found.fits,
        standing=found.standing,
        cause=found.cause and str(found.cause),
        copies=found.copies,
        copies_exact=found.copies_exact,
        kubelet=Opinion(kubelet.answer, kubelet.message and str(kubelet.message), kubelet.reason),
        scheduler=Opinion(scheduler.answer, scheduler.message, None),
        containers=tuple(
            ContainerZones(name, resources, None if zones is None else zone_names(model, zones), aligned)
            for name, resources, zones, aligned in kubelet.placements
        ),
        shortages=tuple(
            Shortage(resource, zone_names(model, zones), requested, available, dict(holders))
            for (resource, zones, requested, available), holders in found.lacks
        ),
        notes=tuple(found.notes),
        stale=found.stale,
    )


def zone_names(model: NodeModel, positions: Sequence[int]) -> tuple[str, ...]:
    return tuple(model.topology.zones[position].name for position in positions) if model.topology else ()


def distrust_of(model: NodeModel) -> str | None:
    return model.distrust and str(model.distrust)
