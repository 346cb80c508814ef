"""Decides who holds what, from three reports that each tell part of it.

The API server knows pods by UID and name, and their phase. The podresources API lists them by name
only. The state files know them by UID only, and keep ended ones until the kubelet purges them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import NamedTuple

from nrt_operator.core.accounting.managers import Managers
from nrt_operator.core.accounting.needs import ledger_of, pinned_amounts
from nrt_operator.core.accounting.pod_cache import PodCaches
from nrt_operator.core.accounting.pods import Pod, PodName, is_static_uid
from nrt_operator.core.accounting.snapshot import (
    NOTHING,
    POD_LEVEL,
    Grant,
    Grants,
    Ledgers,
    ListedPod,
    Snapshot,
    join_grants,
)
from nrt_operator.core.accounting.unknown_pods import UnknownEntries
from nrt_operator.core.values.errors import KubeletStartingError


class Holding(NamedTuple):
    """A holder, and what each of its containers was granted."""

    key: PodName
    grants: Grants
    pod: Pod | None = None  # None if the API doesn't know it: just deleted, or a static pod without a mirror.
    uid: str | None = None  # The UID of the state file entries that it accounts for
    in_doubt: bool = False  # It is live and needs something, but nothing reports what it was granted.
    ended: bool = False  # It holds only because the kubelet isn't known to purge.


def find_holdings(snapshot: Snapshot, managers: Managers, caches: PodCaches) -> list[Holding]:
    """Raises KubeletStartingError if a pod is in doubt and the kubelet lists none, so can have admitted none."""
    recorded = snapshot.ledgers.pods
    pods = [pod for pod in snapshot.pods if not pod.outdated_mirror]
    # A live pod comes last, and so takes the name from a finished one.
    by_name = {pod.key: pod for pod in sorted(pods, key=lambda pod: (not pod.finished, pod.uid))}
    unknown = UnknownEntries({uid: recorded[uid] for uid in sorted(snapshot.unknown_uids)})
    listed: dict[str, Grants] = {}
    unknown_listed = []
    for key, grants in snapshot.listed:
        pod = by_name.get(key)
        if (
            pod is None
            or (pod.uid in listed and not pod.finished)
            # The name has passed from one pod to another, and the API and the kubelet mean different ones.
            or (
                unknown.unclaimed
                and not _covers(recorded.get(pod.uid, {}), grants, snapshot.ledgers)
                and unknown.resembles(grants)
            )
        ):
            unknown_listed.append(ListedPod(key, grants))
        else:
            listed[pod.uid] = grants

    live = [pod for pod in pods if not pod.finished]
    holdings = _live_holdings(snapshot, managers, live, listed, caches)
    holdings += map(_count_pool_once, _unknown_holdings(snapshot, unknown_listed, unknown))
    if not snapshot.kubelet_purges:
        holdings += map(_count_pool_once, _ended_holdings(snapshot, {holding.uid for holding in holdings}))
    return holdings


def remember_listed(snapshot: Snapshot) -> Mapping[str, Grants]:
    """The next snapshot's `last_listed`, for the live pods that a restarted kubelet will omit."""
    listed: dict[PodName, Grants] = defaultdict(dict)
    for key, grants in snapshot.listed:
        listed[key] = join_grants(listed[key], grants)
    return {
        pod.uid: report
        for pod in snapshot.pods
        if not (pod.finished or pod.outdated_mirror)
        and (report := listed.get(pod.key) or snapshot.last_listed.get(pod.uid))
    }


def are_recorded(holdings: Iterable[Holding], ledgers: Ledgers) -> bool:
    """Whether the state files have all that is held.

    A pod that the kubelet has purged holds until the API shows its end, though what it had may be another's by then.
    """
    return all(_covers(ledgers.pods.get(holding.uid or "", {}), holding.grants, ledgers) for holding in holdings)


def _live_holdings(
    snapshot: Snapshot, managers: Managers, live: list[Pod], listed: Mapping[str, Grants], caches: PodCaches
) -> list[Holding]:
    recorded, reports = snapshot.ledgers.pods, {**snapshot.last_listed, **listed}
    holdings = caches.map(_holding, ((pod.uid, (pod, recorded.get(pod.uid), reports.get(pod.uid))) for pod in live))
    zoned = snapshot.allocatable.devices.zoned_resources
    for position, (pod, holding) in enumerate(zip(live, holdings, strict=True)):
        unreported = pod.uid not in reports
        # A kubelet whose state files were removed admits its pods anew, one by one.
        if snapshot.kubelet_just_started or (unreported and pod.admitted):
            needed = {
                ledger_of(name)
                for container in pod.containers
                for name in pinned_amounts(pod, container, managers, zoned)
            }
            has_nothing = all(grant == NOTHING for grant in holding.grants.values())
            unrecorded = unreported and any(getattr(snapshot.ledgers, kind) is None for kind in needed)
            if unrecorded or (needed and has_nothing and pod.admitted):
                if not snapshot.listed:
                    raise KubeletStartingError(
                        "waiting for the kubelet to report a pod", pod=f"{pod.namespace}/{pod.name}"
                    )
                holdings[position] = holding._replace(in_doubt=True)
    return holdings


def _holding(pod: Pod, recorded: Grants | None, reported: Grants | None) -> Holding:
    return _count_pool_once(Holding(pod.key, join_grants(recorded or {}, reported or {}), pod, pod.uid))


def _unknown_holdings(snapshot: Snapshot, listed: list[ListedPod], entries: UnknownEntries) -> Iterator[Holding]:
    # An outdated mirror pod still has the spec that an estimate needs.
    mirrors = {pod.key: pod for pod in snapshot.pods if pod.outdated_mirror}
    for key, grants, uid in entries.claim(sorted(listed, key=lambda pod: pod.key)):
        yield Holding(key, grants, mirrors.pop(key, None), uid)
    yet_to_read_static_pods = snapshot.kubelet_just_started and not snapshot.listed
    for uid, entry in entries.unclaimed.items():
        if uid in snapshot.changing_uids or (yet_to_read_static_pods and is_static_uid(uid)):
            yield Holding(("", uid), entry, uid=uid)


def _ended_holdings(snapshot: Snapshot, live_uids: Set[str | None]) -> Iterator[Holding]:
    keys = {pod.uid: pod.key for pod in snapshot.pods}
    for uid, entry in snapshot.ledgers.pods.items():
        if uid not in live_uids:
            yield Holding(keys.get(uid, ("", uid)), entry, uid=uid, ended=True)


def _covers(recorded: Grants, listed: Grants, ledgers: Ledgers) -> bool:
    """Whether an entry has all that is listed. A pod can be listed halfway through admission, with less."""
    return recorded == listed or all(
        not (ledger and reported) or reported == entered
        for name, grant in listed.items()
        for ledger, reported, entered in zip(
            (ledgers.cpu, ledgers.memory, ledgers.devices), grant, recorded.get(name, NOTHING), strict=False
        )
    )


def _count_pool_once(holding: Holding) -> Holding:
    """With pod-level managers, a pod's memory is reported again under its containers.

    See AllocatePod in memorymanager/policy_static.go.
    """
    grants, pod = holding.grants, holding.pod
    if grants.get(POD_LEVEL, NOTHING).memory:
        repeats = [name for name in grants if name != POD_LEVEL]
    elif pod and pod.pod_level_resources:
        sharing = (
            container.name for container in pod.containers if not container.guaranteed and container.kind != "init"
        )
        repeats = [name for name in sharing if grants.get(name, NOTHING).memory][1:]
    else:
        return holding
    without_memory: dict[str, Grant] = {name: grants[name]._replace(memory=()) for name in repeats}
    return holding._replace(grants={**grants, **without_memory})
