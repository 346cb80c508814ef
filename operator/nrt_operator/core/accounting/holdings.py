"""Decides who holds what, from three reports that each tell part of it.

The API server knows pods by UID and name, and their phase. The podresources API lists them by name
only. The state files know them by UID only, and keep finished ones until the next admission.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from nrt_operator.core.accounting.managers import Managers
from nrt_operator.core.accounting.pod_cache import PodCaches
from nrt_operator.core.accounting.pods import Pod, PodName
from nrt_operator.core.accounting.snapshot import NOTHING, POD_LEVEL, Grant, Grants, Ledgers, Snapshot, join_grants
from nrt_operator.core.values.errors import KubeletStartingError


class Holding(NamedTuple):
    key: PodName
    grants: Grants
    pod: Pod | None = None  # None if the API doesn't know it: just deleted, or a static pod without a mirror.


def find_holdings(snapshot: Snapshot, managers: Managers, caches: PodCaches | None = None) -> list[Holding]:
    recorded = snapshot.ledgers.pods
    # A live pod comes last, and so takes the name from a finished one.
    by_name = {pod.key: pod for pod in sorted(snapshot.pods, key=lambda pod: (not pod.finished, pod.uid))}
    unknown = {uid: recorded[uid] for uid in sorted(snapshot.unknown_uids)}
    listed: dict[str, Grants] = {}
    strangers: list[Holding] = []
    claimed: set[str] = set()

    for key, grants in snapshot.listed:
        pod, owners = by_name.get(key), []
        if unknown and not (pod and _covers(recorded.get(pod.uid, {}), grants, snapshot.ledgers)):
            owners = [uid for uid, entry in unknown.items() if _same(entry, grants, snapshot.ledgers)]
        if owners:
            strangers += (Holding(key, join_grants(unknown[uid], grants)) for uid in owners if uid not in claimed)
            claimed.update(owners)
        elif pod is None or (pod.uid in listed and not pod.finished):
            strangers.append(Holding(key, grants))
        else:
            listed[pod.uid] = grants

    if snapshot.kubelet_just_started and not snapshot.listed:
        # It has yet to read its static pods, whose UIDs are plain hashes.
        strangers += (Holding(("", uid), entry) for uid, entry in unknown.items() if "-" not in uid)

    return [
        *_live_holdings(snapshot, managers, listed, caches or PodCaches()),
        *(_count_pool_once(each) for each in strangers),
    ]


def remember_listed(snapshot: Snapshot) -> Mapping[str, Grants]:
    """The next snapshot's `last_listed`, for the live pods that a restarted kubelet will omit."""
    listed: dict[PodName, Grants] = defaultdict(dict)
    for key, grants in snapshot.listed:
        listed[key] = join_grants(listed[key], grants)
    return {
        pod.uid: report
        for pod in snapshot.pods
        if not pod.finished and (report := listed.get(pod.key) or snapshot.last_listed.get(pod.uid))
    }


def _live_holdings(
    snapshot: Snapshot, managers: Managers, listed: Mapping[str, Grants], caches: PodCaches
) -> list[Holding]:
    recorded, reports = snapshot.ledgers.pods, {**snapshot.last_listed, **listed}
    live = [pod for pod in snapshot.pods if not pod.finished]
    holdings = caches.map(_holding, ((pod.uid, (pod, recorded.get(pod.uid), reports.get(pod.uid))) for pod in live))
    zoned = {device.resource for device in snapshot.allocatable.devices if device.node is not None}
    for pod, holding in zip(live, holdings, strict=True):
        unreported = pod.uid not in reports
        # A kubelet whose state files were removed admits its pods anew, one by one.
        if unreported or snapshot.kubelet_just_started:
            wanted = _wanted(pod, managers, zoned) if pod.admitted or snapshot.kubelet_just_started else set()
            has_nothing = all(grant == NOTHING for grant in holding.grants.values())
            unrecorded = unreported and any(getattr(snapshot.ledgers, kind) is None for kind in wanted)
            if unrecorded or (wanted and has_nothing and pod.admitted):
                raise KubeletStartingError(f"waiting for the kubelet to report pod {pod.namespace}/{pod.name}")
    return holdings


def _holding(pod: Pod, recorded: Grants | None, reported: Grants | None) -> Holding:
    return _count_pool_once(Holding(pod.key, join_grants(recorded or {}, reported or {}), pod))


def _wanted(pod: Pod, managers: Managers, zoned_devices: set[str]) -> set[str]:
    """The ledgers that the kubelet must enter the pod in."""
    pinned = pod.guaranteed and not pod.pod_level_resources
    kinds = {
        "cpu": pinned and managers.cpu and any(each.whole_cpus for each in pod.containers if each.kind != "init"),
        "memory": pinned and managers.memory,
        "devices": any(each.requests[name] for each in pod.containers for name in zoned_devices & set(each.requests)),
    }
    return {kind for kind, wanted in kinds.items() if wanted}


def _comparable(recorded: Grants, listed: Grants, ledgers: Ledgers) -> Iterable[tuple[object, object]]:
    """For each listed container, the pairs of figures that both the list and a state file give."""
    for name, grant in listed.items():
        entry = recorded.get(name, NOTHING)
        if ledgers.cpu:
            yield entry.cpus, grant.cpus
        if ledgers.memory:
            yield entry.memory, grant.memory
        if ledgers.devices:
            yield entry.devices, grant.devices


def _same(recorded: Grants, listed: Grants, ledgers: Ledgers) -> bool:
    return all(entry == report for entry, report in _comparable(recorded, listed, ledgers))


def _covers(recorded: Grants, listed: Grants, ledgers: Ledgers) -> bool:
    """A pod can be listed halfway through admission, so the list may be the shorter."""
    return all(not report or entry == report for entry, report in _comparable(recorded, listed, ledgers))


def _count_pool_once(holding: Holding) -> Holding:
    """With pod-level managers a pod's memory is reported again under its containers."""
    grants, pod = holding.grants, holding.pod
    if grants.get(POD_LEVEL, NOTHING).memory:
        repeats = [name for name in grants if name != POD_LEVEL]
    elif pod and pod.pod_level_resources:
        sharing = (each.name for each in pod.containers if not each.guaranteed and each.kind != "init")
        repeats = [name for name in sharing if grants.get(name, NOTHING).memory][1:]
    else:
        return holding
    without_memory: dict[str, Grant] = {name: grants[name]._replace(memory=()) for name in repeats}
    return holding._replace(grants={**grants, **without_memory})
