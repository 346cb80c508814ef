"""The capture format: a snapshot as JSON.

A snapshot has no field for a pod's environment, labels, annotations or images, so a capture can't
leak them. Captures outlive releases: a new key is optional, and any other change needs a new FORMAT.
"""

from collections.abc import Iterator, Mapping
from typing import cast, get_args

from nrt_operator.core.accounting import capture_schema as schema
from nrt_operator.core.accounting.device_set import Device, DeviceSet
from nrt_operator.core.accounting.pods import Container, ContainerKind, Pod
from nrt_operator.core.accounting.snapshot import (
    Grant,
    Grants,
    KubeletConfig,
    Ledger,
    Ledgers,
    ListedPod,
    Machine,
    MemoryBlock,
    MemoryLedger,
    Node,
    NumaNode,
    Snapshot,
)
from nrt_operator.core.values.cpuset import check_cpu_lists, format_cpu_list, parse_cpu_list
from nrt_operator.core.values.errors import OverLimitError, ParseError, quote
from nrt_operator.core.values.names import MEMORY
from nrt_operator.core.values.shape import fields, flag, integer, integer_key, mapping, node_ids, sequence, text

KIND = "nrt-operator/capture"
FORMAT = 1

MAX_ZONES = MAX_RESOURCES = 128  # The object grows with their product.
MAX_DEVICES = 200_000  # In all its lists. More would pass the limit on a JSON file's values.


def encode_capture(snapshot: Snapshot) -> schema.Capture:
    """Raises OverLimitError rather than give what couldn't be read back."""
    node, ledgers = snapshot.node, snapshot.ledgers
    sets = [snapshot.last_devices, *(grant.devices for grant in _grants(snapshot))]
    if sum(part.size for devices in sets for part in devices.parts) > MAX_DEVICES:
        raise OverLimitError(f"the node's reports list more than a capture's limit of {MAX_DEVICES:,} device ids")
    return {
        "kind": KIND,
        "format": FORMAT,
        "node": _encode_node(node),
        "machine": _encode_machine(snapshot.machine),
        "kubeletConfig": _encode_config(snapshot.config) if snapshot.config else None,
        "kubeletJustStarted": snapshot.kubelet_just_started,
        "allocatable": _encode_grant(snapshot.allocatable),
        "listed": [
            {"namespace": namespace, "name": name, "containers": _encode_grants(grants)}
            for (namespace, name), grants in sorted(snapshot.listed, key=lambda pod: pod.key)
        ],
        "state": {
            "cpu": _encode_ledger(ledgers.cpu),
            "memory": _encode_ledger(ledgers.memory),
            "devices": _encode_ledger(ledgers.devices),
        },
        "pods": [_encode_pod(pod) for pod in snapshot.pods],
        "lastResources": sorted(snapshot.last_resources),
        "lastDevices": _encode_grant(Grant(devices=snapshot.last_devices)),
        "draResources": sorted(snapshot.dra_resources),
        "changingUids": sorted(snapshot.changing_uids),
        "kubeletPurges": snapshot.kubelet_purges,
        "pluginResources": sorted(snapshot.plugin_resources),
    }


def decode_capture(document: object) -> Snapshot:
    if not isinstance(document, dict) or document.get("kind") != KIND:
        raise ParseError("not a capture; make one with `nrt capture FILE`")
    if document.get("format") != FORMAT:
        raise ParseError(f"capture format {quote(document.get('format'))} is unknown; upgrade nrt to read it")
    node, machine, config, just_started, allocatable = fields(
        document, "node", "machine", "kubeletConfig", "kubeletJustStarted", "allocatable"
    )
    listed, state, pods, last_resources = fields(document, "listed", "state", "pods", "lastResources")
    cpu, memory, devices = fields(state, "cpu", "memory", "devices")
    purges = document.get("kubeletPurges", True)
    check_cpu_lists(_cpu_lists(document))
    snapshot = Snapshot(
        node=_decode_node(node),
        machine=_decode_machine(machine),
        config=None if config is None else _decode_config(config),
        allocatable=_decode_grant(allocatable),
        listed=tuple(map(_decode_listed, sequence(listed))),
        ledgers=Ledgers(
            None if cpu is None else _decode_ledger(cpu),
            None if memory is None else _decode_memory_ledger(memory),
            None if devices is None else _decode_ledger(devices),
        ),
        pods=tuple(map(_decode_pod, sequence(pods))),
        kubelet_just_started=flag(just_started),
        last_resources=_names(last_resources),
        last_devices=_decode_grant(document.get("lastDevices")).devices,
        dra_resources=_names(document.get("draResources")),
        changing_uids=_names(document.get("changingUids")),
        kubelet_purges=None if purges is None else flag(purges),
        plugin_resources=_names(document.get("pluginResources")),
    )
    if len(_resources(snapshot)) > MAX_RESOURCES:
        raise ParseError(f"it has more than the limit of {MAX_RESOURCES} resources")
    return snapshot


def _cpu_lists(document: object) -> Iterator[str]:
    unseen = [document]
    while unseen:
        value = unseen.pop()
        if isinstance(value, dict):
            unseen += value.values()
            if isinstance(cpus := value.get("cpus"), str):
                yield cpus
        elif isinstance(value, list):
            unseen += value


def _grants(snapshot: Snapshot) -> list[Grant]:
    pods = [*(pod.grants for pod in snapshot.listed), *snapshot.ledgers.pods.values()]
    return [snapshot.allocatable, *(grant for pod in pods for grant in pod.values())]


def _resources(snapshot: Snapshot) -> set[str]:
    """Those that the zones could come to list."""
    grants = _grants(snapshot)
    return {
        *snapshot.last_resources,
        *snapshot.plugin_resources,
        *(name for node in snapshot.machine.nodes for name in node.memory),
        *(block.resource for grant in grants for block in grant.memory),
        *(resource for grant in grants for resource in grant.devices.zoned_resources),
    }


def _names(value: object) -> frozenset[str]:
    return frozenset(map(text, sequence(value)))


def _encode_node(node: Node) -> schema.NodeJson:
    return {
        "name": node.name,
        "uid": node.uid,
        "resources": sorted(node.resources),
        "deviceCapacity": dict(node.device_capacity),
        "exhaustedDevices": sorted(node.exhausted_devices),
        "kubeletVersion": list(node.kubelet_version) if node.kubelet_version else None,
    }


def _decode_node(value: object) -> Node:
    (name, uid, resources), optional = fields(value, "name", "uid", "resources"), mapping(value)
    version = [integer(part) for part in sequence(optional.get("kubeletVersion"))]
    return Node(
        text(name),
        None if uid is None else text(uid),
        _names(resources),
        device_capacity=_amounts(optional.get("deviceCapacity")),
        exhausted_devices=_names(optional.get("exhaustedDevices")),
        kubelet_version=(version[0], version[1]) if len(version) > 1 else None,
    )


def _amounts(value: object) -> Mapping[str, int]:
    return {text(name): integer(amount) for name, amount in mapping(value).items()}


def _encode_machine(machine: Machine) -> schema.MachineJson:
    nodes: list[schema.NumaNodeJson] = [
        {
            "id": node.id,
            "cpus": format_cpu_list(node.cpus),
            "memory": dict(node.memory),
            "distances": {str(other): distance for other, distance in node.distances.items()},
            "socket": node.socket,
        }
        for node in machine.nodes
    ]
    cores: list[schema.CoreJson] = [{"cpus": format_cpu_list(core)} for core in sorted(machine.siblings or (), key=min)]
    siblings = None if machine.siblings is None else cores
    return {"threadsPerCore": machine.threads_per_core, "nodes": nodes, "siblings": siblings}


def _decode_machine(value: object) -> Machine:
    threads, entries = fields(value, "threadsPerCore", "nodes")
    if len(sequence(entries)) > MAX_ZONES:
        raise ParseError(f"it has more than the limit of {MAX_ZONES} NUMA nodes")
    nodes = {}
    for entry in sequence(entries):
        id_, cpus, memory, distances = fields(entry, "id", "cpus", "memory", "distances")
        costs = {integer_key(other): integer(distance) for other, distance in mapping(distances).items()}
        socket = None if entry.get("socket") is None else integer(entry["socket"])
        nodes[integer(id_)] = NumaNode(id_, parse_cpu_list(text(cpus)), _amounts(memory), costs, socket)
    if not nodes or any(MEMORY not in node.memory or node.distances.keys() - nodes for node in nodes.values()):
        raise ParseError("the machine needs NUMA nodes, each with its memory and with distances only to each other")
    cores = mapping(value).get("siblings")
    siblings = None if cores is None else frozenset(_decode_grant(core).cpus for core in sequence(cores))
    return Machine(tuple(nodes[id_] for id_ in sorted(nodes)), integer(threads, 1), siblings=siblings)


def _encode_config(config: KubeletConfig) -> schema.ConfigJson:
    return {
        "policy": config.topology_policy,
        "scope": config.topology_scope,
        "maxNumaNodes": config.max_numa_nodes,
        "cpuOptions": dict(config.cpu_options),
        "pinsCpus": config.pins_cpus,
        "pinsMemory": config.pins_memory,
        "topologyOptions": dict(config.topology_options),
        "optionsKnown": config.options_known,
        "scopeKnown": config.scope_known,
        "featureGates": dict(config.feature_gates),
    }


def _decode_config(value: object) -> KubeletConfig:
    policy, scope, max_nodes, options = fields(value, "policy", "scope", "maxNumaNodes", "cpuOptions")
    (pins_cpus, pins_memory), optional = fields(value, "pinsCpus", "pinsMemory"), mapping(value)
    return KubeletConfig(
        text(policy),
        text(scope),
        integer(max_nodes),
        _options(options),
        flag(pins_cpus),
        flag(pins_memory),
        topology_options=_options(optional.get("topologyOptions")),
        options_known=flag(optional.get("optionsKnown", False)),
        scope_known=flag(optional.get("scopeKnown", True)),
        feature_gates={text(name): flag(on) for name, on in mapping(optional.get("featureGates")).items()},
    )


def _options(value: object) -> Mapping[str, str]:
    return {text(name): text(option) for name, option in mapping(value).items()}


def _encode_grant(grant: Grant) -> schema.GrantJson:
    encoded: schema.GrantJson = {}
    if grant.cpus:
        encoded["cpus"] = format_cpu_list(grant.cpus)
    if grant.memory:
        encoded["memory"] = [{"resource": name, "size": size, "nodes": list(ids)} for name, size, ids in grant.memory]
    if grant.devices:
        devices = sorted(grant.devices, key=str)
        encoded["devices"] = [{"resource": name, "id": id_, "node": node} for name, id_, node in devices]
    if grant.claims:
        encoded["claims"] = list(grant.claims)
    return encoded


def _decode_grant(value: object) -> Grant:
    parts = mapping(value)
    blocks = (fields(block, "resource", "size", "nodes") for block in sequence(parts.get("memory")))
    devices = (fields(device, "resource", "id", "node") for device in sequence(parts.get("devices")))
    return Grant(
        parse_cpu_list(text(parts.get("cpus", ""))),
        tuple(MemoryBlock(text(name), integer(size), node_ids(ids)) for name, size, ids in blocks),
        DeviceSet.of(
            Device(text(name), text(id_), None if node is None else integer(node, -(2**63)))
            for name, id_, node in devices
        ),
        tuple(map(text, sequence(parts.get("claims")))),
    )


def _encode_grants(grants: Grants) -> dict[str, schema.GrantJson]:
    return {name: _encode_grant(grant) for name, grant in grants.items()}


def _decode_grants(value: object) -> Grants:
    return {text(name): _decode_grant(grant) for name, grant in mapping(value).items()}


def _decode_listed(value: object) -> ListedPod:
    namespace, name, containers = fields(value, "namespace", "name", "containers")
    return ListedPod((text(namespace), text(name)), _decode_grants(containers))


def _encode_ledger(ledger: Ledger | None) -> schema.LedgerJson | None:
    if ledger is None:
        return None
    encoded: schema.LedgerJson = {
        "enabled": ledger.enabled,
        "pods": {uid: _encode_grants(pod) for uid, pod in ledger.pods.items()},
    }
    if isinstance(ledger, MemoryLedger):
        encoded["reserved"] = [
            {"node": node, "resource": name, "size": size} for (node, name), size in ledger.reserved.items()
        ]
        encoded["balanced"] = ledger.balanced
        if ledger.cells is not None:
            encoded["cells"] = {str(node): list(group) for node, group in ledger.cells.items()}
    return encoded


def _decode_ledger(value: object) -> Ledger:
    enabled, pods = fields(value, "enabled", "pods")
    return Ledger(flag(enabled), {text(uid): _decode_grants(grants) for uid, grants in mapping(pods).items()})


def _decode_memory_ledger(value: object) -> MemoryLedger:
    ledger, (entries, balanced) = _decode_ledger(value), fields(value, "reserved", "balanced")
    rows = (fields(row, "node", "resource", "size") for row in sequence(entries))
    reserved = {(integer(node), text(name)): integer(size) for node, name, size in rows}
    groups = mapping(value).get("cells")
    cells = None if groups is None else {integer_key(node): node_ids(ids) for node, ids in mapping(groups).items()}
    return MemoryLedger(ledger.enabled, ledger.pods, reserved, flag(balanced), cells)


def _encode_pod(pod: Pod) -> schema.PodJson:
    return {
        "namespace": pod.namespace,
        "name": pod.name,
        "uid": pod.uid,
        "phase": pod.phase,
        "guaranteed": pod.guaranteed,
        "admitted": pod.admitted,
        "podLevelResources": pod.pod_level_resources,
        "podLevelRequests": dict(pod.pod_level_requests),
        "static": pod.static,
        "terminating": pod.terminating,
        "containers": [
            {
                "name": container.name,
                "kind": container.kind,
                "requests": dict(container.requests),
                "guaranteed": container.guaranteed,
            }
            for container in pod.containers
        ],
    }


def _decode_pod(value: object) -> Pod:
    namespace, name, uid, phase = map(text, fields(value, "namespace", "name", "uid", "phase"))
    guaranteed, admitted, pod_level = map(flag, fields(value, "guaranteed", "admitted", "podLevelResources"))
    containers = tuple(map(_decode_container, sequence(*fields(value, "containers"))))
    optional = mapping(value)
    return Pod(
        namespace,
        name,
        uid,
        containers,
        phase,
        guaranteed,
        admitted,
        pod_level,
        pod_level_requests=_amounts(optional.get("podLevelRequests")),
        static=flag(optional.get("static", False)),
        terminating=flag(optional.get("terminating", False)),
    )


def _decode_container(value: object) -> Container:
    name, kind, requests, guaranteed = fields(value, "name", "kind", "requests", "guaranteed")
    if kind not in get_args(ContainerKind):
        raise ParseError(f"{quote(kind)} is no kind of container")
    return Container(text(name), cast(ContainerKind, kind), _amounts(requests), flag(guaranteed))
