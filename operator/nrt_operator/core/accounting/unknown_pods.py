"""Finds the state file entries of pods that the kubelet lists and the API doesn't know.

The list has their names and the state files their UIDs, so only what they hold can tie the two together. It matters
because the list leaves out init containers. Every step is a look-up, so the time is linear in the number of pods.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import cycle
from typing import NamedTuple

from nrt_operator.core.accounting.pods import PodName
from nrt_operator.core.accounting.snapshot import NOTHING, Grants, ListedPod, MemoryBlock, join_grants


class Claim(NamedTuple):
    """Grants that count under a listed pod's name, and the entry that they came from, if any."""

    key: PodName
    grants: Grants
    uid: str | None = None


class UnknownEntries:
    """The entries whose UIDs the API doesn't know. Each can be claimed once."""

    def __init__(self, entries: Mapping[str, Grants]) -> None:
        self.unclaimed = dict(entries)
        self._by_id = {id_: uid for uid, grants in entries.items() for id_ in _ids(grants)}
        self._by_memory: dict[Hashable, list[str]] = defaultdict(list)
        for uid, grants in entries.items():
            for block in _memory(grants):
                self._by_memory[block].append(uid)

    def resembles(self, listed: Grants) -> bool:
        return any(id_ in self._by_id for id_ in _ids(listed)) or any(map(self._by_memory.get, _memory(listed)))

    def claim(self, pods: Iterable[ListedPod]) -> Iterator[Claim]:
        """Where it isn't certain which entry is a pod's, the pod and each candidate count apart."""
        alike: dict[Hashable, list[ListedPod]] = defaultdict(list)
        empty = []
        for key, grants in pods:
            # A CPU or a device is in one entry at most.
            owners = sorted({self._by_id[id_] for id_ in _ids(grants) if id_ in self._by_id})
            if len(owners) == 1 and owners[0] in self.unclaimed:
                yield Claim(key, join_grants(self.unclaimed.pop(owners[0]), grants), owners[0])
                continue
            yield Claim(key, grants)
            yield from (Claim(key, self.unclaimed.pop(uid), uid) for uid in owners if uid in self.unclaimed)
            if blocks := _memory(grants):
                alike[min(blocks)].append(ListedPod(key, grants))
            elif all(grant == NOTHING for grant in grants.values()):
                empty.append(ListedPod(key, grants))
        for block, twins in alike.items():
            yield from self._claim_by_memory(twins, self._by_memory.get(block, ()))
        if empty:
            yield from self._claim_init_containers(empty)

    def _claim_by_memory(self, twins: list[ListedPod], candidates: Iterable[str]) -> Iterator[Claim]:
        """Memory has no ids, so any candidate may be a live one. Each adds the containers that are not listed."""
        listed = {container for pod in twins for container in pod.grants.items()}
        for pod, uid in zip(cycle(twins), [uid for uid in candidates if uid in self.unclaimed], strict=False):
            entry = self.unclaimed.pop(uid)
            yield Claim(pod.key, {name: grant for name, grant in entry.items() if (name, grant) not in listed}, uid)

    def _claim_init_containers(self, empty: list[ListedPod]) -> Iterator[Claim]:
        """A pod that is listed with nothing can still have an init container with CPUs or devices.

        It has no pinned memory, or its other containers would have some too.
        """
        always_listed = set(empty[0].grants).intersection(*(pod.grants for pod in empty))
        for uid, entry in list(self.unclaimed.items()):
            if always_listed.isdisjoint(entry) and not _memory(entry):
                yield Claim(empty[0].key, self.unclaimed.pop(uid), uid)


def _ids(grants: Grants) -> Iterator[Hashable]:
    """Both reports have all of a container's devices of one resource or none, so the first id stands for the rest."""
    for grant in grants.values():
        yield from grant.cpus
        yield from ((part.resource, next(part.unpack())) for part in grant.devices.parts)


def _memory(grants: Grants) -> list[tuple[str, tuple[MemoryBlock, ...]]]:
    return [(name, grant.memory) for name, grant in grants.items() if grant.memory]
