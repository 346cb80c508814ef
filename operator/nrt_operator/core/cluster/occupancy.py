"""Who holds what in each zone: the holders annotation, completed from the node's pods."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from nrt_operator.core.accounting.pods import Pod
from nrt_operator.core.cluster.topology import Topology
from nrt_operator.core.topology.holders import Holder, Holders, decode_holders
from nrt_operator.core.values import names
from nrt_operator.core.values.errors import ParseError
from nrt_operator.core.values.quantity import MILLI

Zones = tuple[str, ...]  # Several for memory in a group, and none for what has no topology.

RESERVED = "reserved"


@dataclass(frozen=True)
class Share:
    """What one container holds in one place."""

    zones: Zones
    kind: str  # `app`, `sidecar`, `init`, `pod`, `reserved`, or `unknown` if the API doesn't have the pod.
    namespace: str | None = None
    pod: str | None = None
    container: str | None = None
    phase: str | None = None
    cpus: frozenset[int] = frozenset()
    memory: Mapping[str, int] = field(default_factory=dict)
    devices: Mapping[str, Sequence[str]] = field(default_factory=dict)
    claims: Sequence[str] = ()

    @property
    def owner(self) -> str:
        return RESERVED if self.kind == RESERVED else f"{self.namespace}/{self.pod}"

    @property
    def amounts(self) -> dict[str, int]:
        cpus = {names.CPU: len(self.cpus) * MILLI} if self.cpus else {}
        return {**cpus, **self.memory, **{resource: len(ids) for resource, ids in self.devices.items()}}


@dataclass(frozen=True)
class Occupancy:
    node: str
    zone_cpus: Mapping[str, frozenset[int]] = field(default_factory=dict)
    shares: Sequence[Share] = ()
    gap: str | None = None  # Why some holders, or all, are missing


def find_occupancy(topology: Topology, pods: Iterable[Pod]) -> Occupancy:
    if (text := topology.annotations.get(names.HOLDERS_ANNOTATION)) is None:
        cause = "the agent has publishHolders off" if topology.ours else "another updater wrote this object"
        return Occupancy(topology.node, gap=f"no holders are known: {cause}")
    try:
        decoded = decode_holders(text)
    except ParseError as error:
        return Occupancy(topology.node, gap=str(error))
    zone_cpus = {names.zone_name(index): cpus for index, cpus in enumerate(decoded.zone_cpus)}
    shares = [
        Share((zone,), RESERVED, cpus=cpus & decoded.reserved_cpus)
        for zone, cpus in zone_cpus.items()
        if cpus & decoded.reserved_cpus
    ]
    shares += _pod_shares(decoded, zone_cpus, {pod.key: pod for pod in pods})
    shares.sort(key=lambda share: (not share.zones, len(share.zones), [(len(zone), zone) for zone in share.zones]))
    cut = f"{decoded.pods_cut} more pods didn't fit in the annotation; raise the agent's holdersMaxBytes"
    return Occupancy(topology.node, zone_cpus, shares, cut if decoded.pods_cut else None)


def _pod_shares(
    decoded: Holders, zone_cpus: Mapping[str, frozenset[int]], pods: Mapping[tuple[str, str], Pod]
) -> Iterator[Share]:
    by_pod = defaultdict(list)
    for holder in decoded.holders:
        by_pod[holder.namespace, holder.pod].append(holder)
    for key, holders in sorted(by_pod.items()):
        pod = pods.get(key)
        containers = {each.name: each for each in pod.containers} if pod else {}
        kinds = {name: each.kind for name, each in containers.items()} | {"": "pod"}
        # What was handed on is listed under both containers. It goes to the one that lasts.
        seen: set[object] = set()
        for holder in sorted(holders, key=lambda each: kinds.get(each.container) in ("init", "pod")):
            requests = containers[holder.container].requests if holder.container in containers else {}
            memory = {name: size for name, size in requests.items() if names.is_memory(name)}
            kind = kinds.get(holder.container, "unknown")
            blank = Share((), kind, *key, holder.container or None, pod.phase if pod else None)
            yield from _split(holder, blank, memory if holder.memory is None else holder.memory, zone_cpus, seen)


def _split(
    holder: Holder, blank: Share, memory: Mapping[str, int], zone_cpus: Mapping[str, frozenset[int]], seen: set[object]
) -> Iterable[Share]:
    shares: dict[Zones, Share] = defaultdict(lambda: blank)
    for zone, cpus in zone_cpus.items():
        if own := (cpus & holder.cpus) - seen:
            shares[zone,] = replace(blank, cpus=own)
    seen.update(holder.cpus)
    if holder.memory_zones and (sizes := {name: size for name, size in memory.items() if size > 0}):
        zones = tuple(map(names.zone_name, holder.memory_zones))
        shares[zones] = replace(shares[zones], memory=sizes)
    for resource, by_zone in holder.devices.items():
        for index, ids in by_zone.items():
            zones = () if index is None else (names.zone_name(index),)
            if own_ids := [each for each in ids if (resource, index, each) not in seen]:
                shares[zones] = replace(shares[zones], devices={**shares[zones].devices, resource: own_ids})
            seen.update((resource, index, each) for each in ids)
    if holder.claims:
        shares[()] = replace(shares[()], claims=holder.claims)
    return (replace(share, zones=zones) for zones, share in shares.items())
