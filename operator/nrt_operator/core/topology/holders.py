"""The holders annotation: which container holds what in which zone. `docs/accounting.md` has the format."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NotRequired, TypedDict

from nrt_operator.core.accounting.holdings import Holding
from nrt_operator.core.accounting.pod_cache import PodCaches
from nrt_operator.core.accounting.snapshot import NOTHING, Grant, Machine
from nrt_operator.core.values.cpuset import check_cpu_lists, format_cpu_list, parse_cpu_list
from nrt_operator.core.values.errors import ParseError, quote
from nrt_operator.core.values.names import is_memory

FORMAT = 1
NO_ZONE = "-"

_compact = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class _Entry(TypedDict, total=False):
    c: str
    m: list[int]
    s: dict[str, int]
    d: dict[str, dict[str, list[str]]]
    r: Sequence[str]


class _Annotation(TypedDict):
    v: int
    cpus: list[str]
    reserved: str
    pods: dict[str, dict[str, _Entry]]
    cut: NotRequired[int]


@dataclass(frozen=True)
class Holder:
    """One container, and what it holds."""

    namespace: str
    pod: str
    container: str  # Empty for what the pod holds as a whole.
    cpus: frozenset[int]
    memory_zones: tuple[int, ...]
    memory: Mapping[str, int] | None  # Bytes by resource. None means the container's requests.
    devices: Mapping[str, Mapping[int | None, tuple[str, ...]]]  # Ids by resource and zone
    claims: tuple[str, ...]  # `claim/driver/pool/device`


@dataclass(frozen=True)
class Holders:
    """The decoded annotation."""

    zone_cpus: tuple[frozenset[int], ...]
    reserved_cpus: frozenset[int]
    holders: tuple[Holder, ...]
    pods_cut: int  # How many pods didn't fit in the annotation


def encode_holders(
    holdings: Iterable[Holding],
    machine: Machine,
    reserved_cpus: Iterable[int],
    max_bytes: int,
    caches: PodCaches,
) -> str:
    """Over the limit, pods with devices or CPUs stay before those with only memory."""
    pods: dict[str, dict[str, _Entry]] = defaultdict(dict)
    calls = ((holding.key, (holding, machine, max_bytes)) for holding in holdings)
    too_large = set()
    for name, containers in caches.map(_encode_holding, calls):
        if containers is None:
            too_large.add(name)
        elif containers:
            pods[name].update(containers)
    document: _Annotation = {
        "v": FORMAT,
        "cpus": [format_cpu_list(node.cpus) for node in machine.nodes],
        "reserved": format_cpu_list(reserved_cpus),
        "pods": {name: pods[name] for name in sorted(pods.keys() - too_large)},
    }
    text = _compact(document)
    return _cut(document, max_bytes, len(too_large)) if too_large or len(text) > max_bytes else text


def decode_holders(text: str) -> Holders:
    try:
        document = json.loads(text)
        if document["v"] != FORMAT:
            raise ParseError(f"the holders annotation has format {quote(document['v'])}; upgrade nrt to read it")
        entries = [entry for containers in document.get("pods", {}).values() for entry in containers.values()]
        check_cpu_lists([*document.get("cpus", ()), *(entry.get("c", "") for entry in entries)])
        return Holders(
            zone_cpus=tuple(map(parse_cpu_list, document.get("cpus", ()))),
            reserved_cpus=parse_cpu_list(document.get("reserved", "")),
            holders=tuple(
                _decode_holder(pod, name, entry)
                for pod, containers in document.get("pods", {}).items()
                for name, entry in containers.items()
            ),
            pods_cut=int(document.get("cut", 0)),
        )
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ParseError(f"the holders annotation is damaged: {quote(error)}") from error


def _encode_holding(holding: Holding, machine: Machine, max_bytes: int) -> tuple[str, Mapping[str, _Entry] | None]:
    """The pod's name and its entries, or None for them if they alone are over the limit."""
    requests = {container.name: container.requests for container in holding.pod.containers} if holding.pod else {}
    entries = {
        name: _encode_grant(grant, requests.get(name, {}), machine)
        for name, grant in sorted(holding.grants.items())
        if grant != NOTHING
    }
    return "/".join(holding.key), entries if len(_compact(entries)) <= max_bytes else None


def _encode_grant(grant: Grant, requests: Mapping[str, int], machine: Machine) -> _Entry:
    zone_of = machine.zone_of_node
    entry: _Entry = {}
    if grant.cpus:
        entry["c"] = format_cpu_list(grant.cpus)
    if grant.memory:
        entry["m"] = [zone_of[node] for node in grant.memory[0].nodes if node in zone_of]
        sizes = {block.resource: block.size for block in grant.memory}
        if sizes != {name: size for name, size in requests.items() if is_memory(name)}:
            entry["s"] = sizes
    for part in grant.devices.parts:
        zone = str(zone_of.get(part.node, NO_ZONE))
        entry.setdefault("d", {}).setdefault(part.resource, {}).setdefault(zone, []).extend(part.unpack())
    if grant.claims:
        entry["r"] = grant.claims
    return entry


def _cut(document: _Annotation, max_bytes: int, already_cut: int) -> str:
    pods = document["pods"]
    total = len(pods) + already_cut

    def importance(pod: str) -> tuple[bool, bool, str]:
        kinds = {kind for entry in pods[pod].values() for kind in entry}
        return kinds.isdisjoint("dr"), "c" not in kinds, pod

    room = max_bytes - len(_compact({**document, "pods": {}, "cut": total}))
    if room < 0:
        return _compact({"v": FORMAT, "cut": total})
    kept = {}
    for pod in sorted(pods, key=importance):
        size = len(_compact({pod: pods[pod]})) - len("{}") + len(",")
        if size <= room:
            kept[pod] = pods[pod]
            room -= size
    return _compact({**document, "pods": kept, "cut": total - len(kept)})


def _decode_holder(pod: str, container: str, entry: _Entry) -> Holder:
    namespace, name = pod.split("/")
    return Holder(
        namespace=namespace,
        pod=name,
        container=container,
        cpus=parse_cpu_list(entry.get("c", "")),
        memory_zones=tuple(map(int, entry.get("m", ()))),
        memory={resource: int(size) for resource, size in entry["s"].items()} if "s" in entry else None,
        devices={
            resource: {None if zone == NO_ZONE else int(zone): _texts(ids) for zone, ids in zones.items()}
            for resource, zones in entry.get("d", {}).items()
        },
        claims=_texts(entry.get("r", ())),
    )


def _texts(values: Sequence[object]) -> tuple[str, ...]:
    return tuple(map(str, values))
