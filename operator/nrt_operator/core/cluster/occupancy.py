"""Who holds what in each zone: the holders annotation, completed from the node's pods."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from nrt_operator.core.accounting.pods import Pod, PodName
from nrt_operator.core.cluster.dra import CPU_DRIVER, NodeDevices, amount_used
from nrt_operator.core.topology.coverage import pod_token
from nrt_operator.core.topology.holders import Holder, Holders, decode_holders
from nrt_operator.core.topology.portions import Portion, decode_portions
from nrt_operator.core.topology.reading import Topology
from nrt_operator.core.values import names
from nrt_operator.core.values.errors import ParseError
from nrt_operator.core.values.grouping import group_by
from nrt_operator.core.values.quantity import MILLI

Zones = tuple[str, ...]  # Several for memory in a group, and none for what has no topology.

RESERVED = "reserved"
CLAIM = "claim"  # A DRA claim that has devices, and no pod yet


@dataclass(frozen=True)
class Share:
    """What one container holds in one place."""

    zones: Zones
    kind: str  # `app`, `sidecar`, `init`, `pod`, `reserved`, `claim`, or `unknown` if the API doesn't have the pod.
    namespace: str | None = None
    pod: str | None = None
    container: str | None = None
    phase: str | None = None
    cpus: frozenset[int] = frozenset()
    memory: Mapping[str, int] = field(default_factory=dict)
    devices: Mapping[str, Sequence[str]] = field(default_factory=dict)
    claims: Sequence[str] = ()  # DRA devices, each `claim/driver/pool/device`
    claimed_millicores: int = 0  # From the DRA driver for CPUs

    @property
    def owner(self) -> str:
        return RESERVED if self.kind == RESERVED else f"{self.namespace}/{self.pod or '(no pod)'}"

    @property
    def amounts(self) -> dict[str, int]:
        cpus = {names.CPU: len(self.cpus) * MILLI} if self.cpus else {}
        return {**cpus, **self.memory, **{resource: len(ids) for resource, ids in self.devices.items()}}


@dataclass(frozen=True)
class Occupancy:
    """Who holds what on one node."""

    node: str
    zone_cpus: Mapping[str, frozenset[int]] = field(default_factory=dict)
    shares: Sequence[Share] = ()
    gap: str | None = None  # Why some holders, or all, are missing


def find_occupancy(topology: Topology, pods: Iterable[Pod], dra: NodeDevices | None = None) -> Occupancy:
    """Tells who holds what on a node. With `dra`, claims are put in their devices' zones."""
    by_key = {pod.key: pod for pod in pods}
    occupancy = _from_annotation(topology, by_key)
    shares = _with_claims(occupancy.shares, dra, topology, by_key) if dra and dra.devices else occupancy.shares
    return replace(occupancy, shares=sorted(shares, key=_zone_order))


def find_portions(topology: Topology, pods: Sequence[Pod]) -> tuple[Sequence[Portion], str | None]:
    """Tells what each pod would give back, and why that is incomplete if it is.

    Objects of earlier releases lack the attribute for it, and their holders annotation stands in.
    """
    if text := topology.attributes.get(names.POD_PORTIONS):
        by_token = {pod_token(pod.uid): "/".join(pod.key) for pod in pods}
        try:
            return decode_portions(text, by_token, len(topology.zones)), None
        except ParseError as error:
            return (), str(error)
    occupancy = find_occupancy(topology, pods)
    portions = list(_portions(occupancy.shares, topology))
    if occupancy.gap:  # Pods that were left out may keep any zone in its memory group.
        portions.append(Portion("", names.MEMORY, tuple(range(len(topology.zones))), 0))
    return portions, occupancy.gap


def _portions(shares: Iterable[Share], topology: Topology) -> Iterator[Portion]:
    positions = {zone.name: index for index, zone in enumerate(topology.zones)}
    devices = defaultdict[tuple[str, str, str], set[int]](set)
    for share in shares:
        if share.kind != RESERVED and positions.keys() >= set(share.zones):
            zones = tuple(positions[zone] for zone in share.zones)
            amounts = {names.CPU: len(share.cpus), **share.memory}
            yield from (Portion(share.owner, name, zones, amount) for name, amount in amounts.items() if amount)
            for resource, ids in share.devices.items():
                for device in ids:  # One on several zones is in several shares.
                    devices[share.owner, resource, device].update(zones)
    counts = Counter((owner, resource, tuple(sorted(zones))) for (owner, resource, _), zones in devices.items())
    for (owner, resource, zones), amount in counts.items():
        figures = topology.total(resource)  # Any of the unhealthy ones may be this pod's, and wouldn't come free.
        yield Portion(owner, resource, zones, max(0, amount - (figures.capacity - figures.allocatable)))


def _zone_order(share: Share) -> tuple[bool, int, list[tuple[int, str]]]:
    return not share.zones, len(share.zones), [(len(zone), zone) for zone in share.zones]


def _with_claims(
    shares: Sequence[Share], dra: NodeDevices, topology: Topology, pods: Mapping[PodName, Pod]
) -> Iterator[Share]:
    """Puts each claim in its zone. The kubelet tells which container has it and the API where it is, if they know."""
    containers = {(share.owner, claim): share for share in shares for claim in share.claims}
    placed = set()
    for device in dra.devices:
        zone = topology.zone_of(device.numa_node)
        for use in device.uses:
            claim = "/".join((use.claim, *device.key))
            millicores = amount_used(device, use) if device.driver == CPU_DRIVER else 0
            for name in use.pods or (None,):
                pod = pods.get((use.namespace, name or ""))
                holder = Share((), "pod" if name else CLAIM, use.namespace, name, None, pod.phase if pod else None)
                holder = containers.get((holder.owner, claim), holder)
                placed.add((holder.owner, claim))
                who = (holder.kind, holder.namespace, holder.pod, holder.container, holder.phase)
                yield Share((zone,) if zone else (), *who, claims=(claim,), claimed_millicores=millicores)
    for share in shares:
        unplaced = [claim for claim in share.claims if (share.owner, claim) not in placed]
        if unplaced or share.amounts:
            yield replace(share, claims=unplaced)


def _from_annotation(topology: Topology, pods: Mapping[PodName, Pod]) -> Occupancy:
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
    shares += _pod_shares(decoded, zone_cpus, pods)
    cut = f"{decoded.pods_cut} more pods didn't fit in the annotation; raise the agent's holdersMaxBytes"
    return Occupancy(topology.node, zone_cpus, shares, cut if decoded.pods_cut else None)


def _pod_shares(
    decoded: Holders, zone_cpus: Mapping[str, frozenset[int]], pods: Mapping[PodName, Pod]
) -> Iterator[Share]:
    for key, holders in sorted(group_by(decoded.holders, lambda holder: (holder.namespace, holder.pod)).items()):
        pod = pods.get(key)
        containers = {container.name: container for container in pod.containers} if pod else {}
        kinds = {name: container.kind for name, container in containers.items()} | {"": "pod"}
        # What was handed on is listed under both containers. It goes to the one that lasts.
        seen: set[object] = set()
        for holder in sorted(holders, key=lambda holder: kinds.get(holder.container) in ("init", "pod")):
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
            if own_ids := [device for device in ids if (resource, index, device) not in seen]:
                shares[zones] = replace(shares[zones], devices={**shares[zones].devices, resource: own_ids})
            seen.update((resource, index, device) for device in ids)
    if holder.claims:
        shares[()] = replace(shares[()], claims=holder.claims)
    return (replace(share, zones=zones) for zones, share in shares.items())
