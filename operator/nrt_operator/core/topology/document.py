"""The centre of the project: one pure function from a snapshot to the NodeResourceTopology object."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from nrt_operator.core.accounting.figures import Account, Figures, ZoneAccount, account
from nrt_operator.core.accounting.holdings import are_recorded
from nrt_operator.core.accounting.pod_cache import PodCaches
from nrt_operator.core.accounting.snapshot import SINGLE_NUMA_NODE, KubeletConfig, Machine, Node, Snapshot
from nrt_operator.core.topology.coverage import encode_coverage
from nrt_operator.core.topology.devices import encode_devices
from nrt_operator.core.topology.fingerprint import fingerprint, hashed_pods
from nrt_operator.core.topology.holders import encode_holders
from nrt_operator.core.topology.placement import encode_placement, locate_containers
from nrt_operator.core.topology.portions import encode_portions
from nrt_operator.core.topology.schema import Attribute, Document, Metadata, ResourceInfo, ZoneInfo
from nrt_operator.core.values import names
from nrt_operator.core.values.quantity import format_bytes

LEGACY_POLICIES = {"best-effort": "BestEffort", "restricted": "Restricted", SINGLE_NUMA_NODE: "SingleNUMANode"}


@dataclass(frozen=True)
class Options:
    """The settings that shape the object."""

    fingerprint_method: str | None = "all"
    exclusive_rule: str = "released"
    informer_mode: str = "Dedicated"
    container_placement: bool = True
    omit_unmanaged: bool = False
    excluded_resources: frozenset[str] = frozenset()
    topology_policies: bool = True
    holders_max_bytes: int | None = 8192


class Report(NamedTuple):
    """The object, and the account that it was made from."""

    document: Document
    account: Account


def describe(snapshot: Snapshot, options: Options, caches: PodCaches | None = None) -> Report:
    """Builds the node's object. Raises KubeletStartingError if the snapshot doesn't tell what is held."""
    caches = caches or PodCaches()
    result, machine, config = account(snapshot, caches), snapshot.machine, snapshot.config
    resources = [name for name in result.zones[0].resources if _is_published(name, result, options)]
    attributes = _kubelet_attributes(snapshot, result) | _resource_attributes(result, options)
    attributes[names.POD_PORTIONS] = encode_portions(snapshot, result, resources, caches)
    vectors: Mapping[int, str] = {}
    if method := options.fingerprint_method:
        pods = hashed_pods(snapshot.pods, options.informer_mode, method, options.exclusive_rule, resources)
        attributes[names.FINGERPRINT] = fingerprint(pod.key for pod in pods)
        attributes[names.FINGERPRINT_METHOD] = method
        if options.container_placement and config and config.topology_policy == SINGLE_NUMA_NODE:
            containers = locate_containers(pods, result.holdings, machine, resources, caches)
            attributes[names.PLACEMENT_METADATA], vectors = encode_placement(containers, len(machine.nodes))

    document: Document = {
        "apiVersion": names.API_VERSION,
        "kind": names.KIND,
        "metadata": _metadata(snapshot, result, options, caches),
        "attributes": attribute_pairs(attributes),
        "zones": [
            _zone(index, zone, machine, resources, vectors.get(index)) for index, zone in enumerate(result.zones)
        ],
    }
    if config and options.topology_policies:
        document["topologyPolicies"] = [_legacy_policy(config)]
    return Report(document, result)


def describe_hardware(snapshot: Snapshot) -> Report:
    """The zones of a machine whose kubelet was not asked, so with nothing said about one."""
    document, result = describe(snapshot, Options(fingerprint_method=None, holders_max_bytes=None))
    del document["attributes"]
    document["metadata"] = {"name": snapshot.node.name}
    return Report(document, result)


def published_attributes(document: Mapping[str, Any] | None) -> dict[str, str]:
    return {pair["name"]: pair["value"] for pair in (document.get("attributes") if document else None) or ()}


def published_config(document: Mapping[str, Any] | None) -> KubeletConfig | None:
    """The topology settings that an existing object states, whoever wrote it."""
    attributes = published_attributes(document)
    if names.TOPOLOGY_POLICY not in attributes:
        return None
    default, max_nodes = KubeletConfig(), attributes.get(names.MAX_NUMA_NODES, "")
    gates = _decode_options(attributes.get(names.FEATURE_GATES, ""))
    return KubeletConfig(
        topology_policy=attributes[names.TOPOLOGY_POLICY],
        topology_scope=attributes.get(names.TOPOLOGY_SCOPE, default.topology_scope),
        max_numa_nodes=int(max_nodes) if max_nodes.isdecimal() and len(max_nodes) < 20 else default.max_numa_nodes,
        cpu_options=_decode_options(attributes.get(names.CPU_POLICY_OPTIONS, "")),
        topology_options=_decode_options(attributes.get(names.TOPOLOGY_POLICY_OPTIONS, "")),
        options_known=attributes.get(names.POLICY_OPTIONS) == names.KNOWN,
        scope_known=names.TOPOLOGY_SCOPE in attributes and attributes.get(names.POLICY_SCOPE) != names.UNKNOWN,
        feature_gates={name: value == "true" for name, value in gates.items() if value in ("true", "false")},
    )


def if_ours(document: Document | None) -> Document | None:
    """The object, unless another updater wrote it. That one vouches for nothing."""
    labels = document["metadata"].get("labels") if document else None
    return document if labels and labels.get(names.MANAGED_BY_LABEL) == names.MANAGED_BY else None


def published_resources(document: Document | None) -> frozenset[str]:
    zones = document.get("zones") if document else None
    return frozenset(entry["name"] for zone in zones or () for entry in zone.get("resources") or ())


def _is_managed(resource: str, result: Account) -> bool:
    return result.managers.cpu if resource == names.CPU else result.managers.memory or not names.is_memory(resource)


def _is_published(resource: str, result: Account, options: Options) -> bool:
    return resource not in options.excluded_resources and (_is_managed(resource, result) or not options.omit_unmanaged)


def _kubelet_attributes(snapshot: Snapshot, result: Account) -> dict[str, str]:
    attributes = {}
    if config := snapshot.config:
        attributes = {
            names.TOPOLOGY_POLICY: config.topology_policy,
            names.TOPOLOGY_SCOPE: config.topology_scope,
            names.POLICY_SCOPE: "" if config.scope_known else names.UNKNOWN,
            names.MAX_NUMA_NODES: str(config.max_numa_nodes),
            names.TOPOLOGY_POLICY_OPTIONS: _encode_options(config.topology_options),
            names.CPU_POLICY_OPTIONS: _encode_options(config.cpu_options),
            names.FEATURE_GATES: _encode_options({name: str(on).lower() for name, on in config.feature_gates.items()}),
        }
    if result.reserved_siblings and (config is None or config.may_want_whole_cores):
        attributes[names.RESERVED_SIBLINGS] = "{}/{}".format(*result.reserved_siblings)
    attributes |= {
        names.POLICY_OPTIONS: names.KNOWN if config and config.options_known else names.UNKNOWN,
        names.CPU_POLICY: "static" if result.managers.cpu else "none",
        names.MEMORY_POLICY: "Static" if result.managers.memory else "None",
        names.THREADS_PER_CORE: str(snapshot.machine.threads_per_core),
        names.ACCOUNTING: "exact" if result.exact else "estimated",
        names.ENDED_PODS: _ended_pods(snapshot, result),
    }
    return {name: value for name, value in attributes.items() if value}


def _ended_pods(snapshot: Snapshot, result: Account) -> str:
    """Empty if a pod's end is known to free just what `podPortions` gives for it."""
    if snapshot.kubelet_purges is False or any(holding.ended for holding in result.holdings):
        return names.HELD
    return "" if snapshot.kubelet_purges and are_recorded(result.holdings, snapshot.ledgers) else names.UNKNOWN


def _resource_attributes(result: Account, options: Options) -> dict[str, str]:
    """What a model of admission needs to know beyond the zones' figures."""
    attributes = {names.COVERED_PODS: encode_coverage(result.covered_uids)}
    left_out = options.excluded_resources
    if excluded := [name for name in result.zones[0].resources if name in left_out and _is_managed(name, result)]:
        attributes[names.EXCLUDED_RESOURCES] = ",".join(excluded)
    for name in sorted(result.device_groups.keys() - left_out):
        attributes[names.DEVICES_PREFIX + name] = encode_devices(result.device_groups[name])
    return attributes


def _encode_options(options: Mapping[str, str]) -> str:
    return ",".join(map("=".join, sorted(options.items())))


def _decode_options(text: str) -> dict[str, str]:
    return {name: value for name, _, value in (pair.partition("=") for pair in text.split(",") if pair)}


def _metadata(snapshot: Snapshot, result: Account, options: Options, caches: PodCaches) -> Metadata:
    machine = snapshot.machine
    free_cpus = ",".join(str(zone.resources[names.CPU].available) for zone in result.zones)
    annotations = {names.FREE_CPUS_ANNOTATION: free_cpus}
    if limit := options.holders_max_bytes:
        reserved = machine.node_of_cpu.keys() - snapshot.allocatable.cpus if result.managers.cpu else set()
        annotations[names.HOLDERS_ANNOTATION] = encode_holders(result.holdings, machine, reserved, limit, caches)
    return own_metadata(snapshot.node, annotations)


def own_metadata(node: Node, annotations: dict[str, str]) -> Metadata:
    metadata: Metadata = {
        "name": node.name,
        "labels": {names.MANAGED_BY_LABEL: names.MANAGED_BY},
        "annotations": annotations,
    }
    if node.uid:
        metadata["ownerReferences"] = [{"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid}]
    return metadata


def _zone(index: int, zone: ZoneAccount, machine: Machine, resources: Iterable[str], vector: str | None) -> ZoneInfo:
    zone_of = machine.zone_of_node
    attributes = {names.NUMA_NODE_ID: str(zone.node.id)}
    if zone.node.socket is not None:
        attributes[names.SOCKET_ID] = str(zone.node.socket)
    if group := [names.zone_name(zone_of[node]) for node in zone.memory_group if node in zone_of]:
        attributes[names.MEMORY_GROUP] = ",".join(group)
    if vector:
        attributes[names.PLACEMENT_VECTOR] = vector
    return {
        "name": names.zone_name(index),
        "type": "Node",
        "attributes": attribute_pairs(attributes),
        "costs": [
            {"name": names.zone_name(zone_of[id_]), "value": cost} for id_, cost in sorted(zone.node.distances.items())
        ],
        "resources": [_resource(name, zone.resources[name]) for name in resources],
    }


def _resource(name: str, figures: Figures) -> ResourceInfo:
    capacity, allocatable, available = map(format_bytes if names.is_memory(name) else str, figures)
    return {"name": name, "capacity": capacity, "allocatable": allocatable, "available": available}


def _legacy_policy(config: KubeletConfig) -> str:
    policy = LEGACY_POLICIES.get(config.topology_policy)
    return f"{policy}{config.topology_scope.title()}Level" if policy else "None"


def attribute_pairs(attributes: Mapping[str, str]) -> list[Attribute]:
    return [{"name": name, "value": value} for name, value in attributes.items()]
