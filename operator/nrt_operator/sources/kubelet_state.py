"""Reads the state files of the kubelet's CPU, memory and device managers.

They are no API, so a shape that isn't known here counts as unreadable. Each is told by its shape and not by the
kubelet's version, since an upgraded kubelet keeps the old one until its next write. Upstream defines them in
cpumanager/state/checkpoint.go, memorymanager/state/checkpoint.go and devicemanager/checkpoint/checkpoint.go.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

from nrt_operator.core.accounting.pod_cache import PodCaches
from nrt_operator.core.accounting.snapshot import (
    POD_LEVEL,
    Device,
    Grant,
    Grants,
    Ledger,
    Ledgers,
    MemoryBlock,
    MemoryLedger,
)
from nrt_operator.core.values.cpuset import check_cpu_lists, parse_cpu_list
from nrt_operator.core.values.errors import ParseError, quote
from nrt_operator.core.values.shape import decode_json, fields, integer, integer_key, mapping, node_ids, sequence, text
from nrt_operator.sources.files import MIB, read_bytes
from nrt_operator.sources.node_files import LOCAL_FILES, NodeFiles

CPU_STATE = "cpu_manager_state"
MEMORY_STATE = "memory_manager_state"
DEVICE_STATE = "kubelet_internal_checkpoint"
MAX_STATE_BYTES = 64 * MIB

_NO_TOPOLOGY = -1

L = TypeVar("L", bound=Ledger)


class StateFile(Generic[L]):
    """One state file, which is parsed again only when its content has changed."""

    def __init__(self, folder: Path | None, name: str, parse: Callable[[object], L], files: NodeFiles) -> None:
        self.path = folder / name if folder else None
        self.problem: str | None = None
        self._parse, self._files = parse, files
        self._cached: tuple[bytes, L] | None = None

    def read(self) -> L | None:
        if self.path is None:
            return None
        try:
            data = read_bytes(self.path, MAX_STATE_BYTES, self._files)
            if self._cached is None or self._cached[0] != data:
                self._cached = data, self._load(data)
        except ParseError as error:
            self.problem = str(error)
            return None
        self.problem = None
        return self._cached[1]

    def _load(self, data: bytes) -> L:
        try:
            return self._parse(decode_json(data))
        except ParseError as error:
            raise ParseError(f"{self.path} is damaged or of an unknown version: {error}") from error


class KubeletState:
    """The three state files of one kubelet."""

    def __init__(self, state_dir: Path | None, device_plugin_dir: Path | None, files: NodeFiles = LOCAL_FILES) -> None:
        self.files, caches = files, PodCaches()
        self.cpu = StateFile(state_dir, CPU_STATE, partial(parse_cpu_state, caches=caches), files)
        self.memory = StateFile(state_dir, MEMORY_STATE, partial(parse_memory_state, caches=caches), files)
        self.devices = StateFile(device_plugin_dir, DEVICE_STATE, parse_device_state, files)
        self._last = Ledgers()

    def read(self) -> Ledgers:
        """A container gets devices, then CPUs, then memory. Read in reverse, its memory never shows alone."""
        memory, cpu, devices = self.memory.read(), self.cpu.read(), self.devices.read()
        if not (cpu is self._last.cpu and memory is self._last.memory and devices is self._last.devices):
            self._last = Ledgers(cpu, memory, devices)
        return self._last

    def problems(self) -> Mapping[str, str | None]:
        """By the name of the field in Ledgers. A file that was switched off is no problem."""
        return {"cpu": self.cpu.problem, "memory": self.memory.problem, "devices": self.devices.problem}


def parse_cpu_state(document: object, caches: PodCaches | None = None) -> Ledger:
    # `baselines` are the CPUs that a container had before a resize. They hold nothing.
    state = _unwrap(document, "defaultCpuSet", "baselines")
    policy, _ = fields(state, "policyName", "defaultCpuSet")
    entries, pools = mapping(state.get("entries")), mapping(state.get("podEntries"))
    lists = {uid: mapping(containers) for uid, containers in entries.items()}
    for uid, pool in pools.items():
        lists[uid] = {**lists.get(uid, {}), POD_LEVEL: fields(_only(pool, "cpuSet"), "cpuSet")[0]}
    check_cpu_lists(text(cpus) for containers in lists.values() for cpus in containers.values())
    return Ledger(_is_static(policy), _by_pod(lists, _cpu_grants, caches))


def parse_memory_state(document: object, caches: PodCaches | None = None) -> MemoryLedger:
    state = _unwrap(document, "machineState")
    policy, machine = fields(state, "policyName", "machineState")
    # A pod-level pool is held whole, and its containers' blocks are only their shares of it.
    pools = {
        uid: {POD_LEVEL: fields(_only(pool, "memoryBlocks"), "memoryBlocks")[0]}
        for uid, pool in mapping(state.get("podEntries")).items()
    }
    pods = _by_pod(mapping(state.get("entries")) | pools, _memory_grants, caches)
    reserved, cells, assignments = {}, {}, Counter[int]()
    for key, node in mapping(machine).items():
        id_, (count, resources, group) = integer_key(key), fields(node, "numberOfAssignments", "memoryMap", "cells")
        assignments[id_], cells[id_] = integer(count, -(2**63)), node_ids(group)
        for resource, figures in mapping(resources).items():
            reserved[id_, resource] = integer(*fields(figures, "reserved"))
    blocks = (block for pod in pods.values() for grant in pod.values() for block in grant.memory)
    balanced = assignments == Counter(node for block in blocks for node in block.nodes)
    return MemoryLedger(_is_static(policy), pods, reserved, balanced, cells)


def parse_device_state(document: object) -> Ledger:
    (data,) = fields(document, "Data")
    devices: dict[str, dict[str, set[Device]]] = defaultdict(lambda: defaultdict(set))
    for entry in sequence(*fields(data, "PodDeviceEntries")):
        uid, container, resource = map(text, fields(entry, "PodUID", "ContainerName", "ResourceName"))
        for key, ids in mapping(*fields(entry, "DeviceIDs")).items():
            node = integer_key(key, -(2**63))
            devices[uid][container].update(
                Device(resource, text(id_), None if node == _NO_TOPOLOGY else node) for id_ in sequence(ids)
            )
    pods = {uid: {name: Grant(devices=frozenset(held)) for name, held in pod.items()} for uid, pod in devices.items()}
    return Ledger(True, pods)


def _unwrap(document: object, *own_keys: str) -> dict[str, Any]:
    """From 1.37 the state is a JSON string under `data`. The keys beside it serve a downgrade, and lack the pools."""
    known, outer = ("policyName", "entries", "podEntries", "checksum", *own_keys), mapping(document)
    if not (isinstance(outer.get("data"), str) and outer["data"] and "dataChecksum" in outer):
        return _only(outer, *known)
    _only(outer, *known, "data", "dataChecksum")
    return _only(decode_json(outer["data"]), *known)


def _only(document: object, *known: str) -> dict[str, Any]:
    """Another key with something in it could hold resources that would be missed."""
    state = mapping(document)
    if unknown := [key for key, value in state.items() if value and key not in known]:
        raise ParseError(f"the key {quote(unknown[0])} is unknown")
    return state


def _is_static(policy: object) -> bool:
    name = text(policy).lower()
    if name not in ("none", "static"):
        raise ParseError(f"the policy {quote(policy)} is unknown")
    return name == "static"


def _by_pod(
    entries: Mapping[str, object], parse: Callable[[object], Grants], caches: PodCaches | None
) -> dict[str, Grants]:
    calls = ((uid, (containers,)) for uid, containers in entries.items())
    return dict(zip(entries, (caches or PodCaches()).map(parse, calls), strict=True))


def _cpu_grants(containers: object) -> Grants:
    return {name: Grant(cpus=parse_cpu_list(text(cpus))) for name, cpus in mapping(containers).items()}


def _memory_grants(containers: object) -> Grants:
    return {name: Grant(memory=_blocks(blocks)) for name, blocks in mapping(containers).items()}


def _blocks(value: object) -> tuple[MemoryBlock, ...]:
    rows = (fields(block, "type", "size", "numaAffinity") for block in sequence(value))
    return tuple(sorted(MemoryBlock(text(resource), integer(size), node_ids(nodes)) for resource, size, nodes in rows))
