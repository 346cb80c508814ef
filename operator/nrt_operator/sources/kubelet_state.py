"""Reads the state files of the kubelet's CPU, memory and device managers.

They are no API, so a shape that isn't known here counts as unreadable. Each is told by its shape and not by the
kubelet's version, since an upgraded kubelet keeps the old one until its next write. Upstream defines them in
cpumanager/state/checkpoint.go, memorymanager/state/checkpoint.go and devicemanager/checkpoint/checkpoint.go.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, Generic, TypeVar

from xxhash import xxh3_128_digest

from nrt_operator.core.accounting.device_set import DeviceIds, DeviceSet
from nrt_operator.core.accounting.pod_cache import PodCaches
from nrt_operator.core.accounting.snapshot import (
    POD_LEVEL,
    DeviceLedger,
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
from nrt_operator.sources.allocator import LARGE_BYTES, release_freed_memory
from nrt_operator.sources.device_memo import DeviceMemo
from nrt_operator.sources.files import MIB, read_at_most
from nrt_operator.sources.node_files import LOCAL_FILES, NodeFiles

CPU_STATE = "cpu_manager_state"
MEMORY_STATE = "memory_manager_state"
DEVICE_STATE = "kubelet_internal_checkpoint"
MAX_STATE_BYTES = 64 * MIB

_NO_TOPOLOGY = -1

L = TypeVar("L", bound=Ledger)


class StateFile(Generic[L]):
    """One state file, which is parsed again only when its content has changed."""

    def __init__(self, folder: Path | None, name: str, parse: Callable[[bytes], L]) -> None:
        self.path = folder / name if folder else None
        self.problem: str | None = None
        self._parse = parse
        self._cached: tuple[bytes, L] | None = None  # With the content's hash
        self._large_written: int | None = None  # The mtime of that content, if it is large
        self._held: tuple[BinaryIO, int] | None = None  # The file that was read last, still open, and its ctime then

    @property
    def has_changed(self) -> bool:
        """Whether the file that was read last has been replaced or written to since."""
        if self._held is None:
            return False
        now = os.fstat(self._held[0].fileno())
        return not now.st_nlink or now.st_ctime_ns != self._held[1]

    def read(self, opened: Mapping[Path, BinaryIO | OSError]) -> L | None:
        """Reads its own file among those that were opened, and takes it over."""
        if self.path is None:
            return None
        self.close()
        try:
            if isinstance(stream := opened[self.path], OSError):
                raise stream
            self._held = stream, os.fstat(stream.fileno()).st_ctime_ns
            ledger = self._read(stream)
        except (OSError, ParseError) as error:
            self.problem = f"can't read {self.path}: {error.strerror}" if isinstance(error, OSError) else str(error)
            return None
        self.problem = None
        return ledger

    def close(self) -> None:
        if self._held:
            self._held[0].close()
        self._held = None

    __del__ = close

    def _read(self, stream: BinaryIO) -> L:
        # Small files can be written twice within a tick of the clock, so only a large one is told by its time.
        written = os.fstat(stream.fileno()).st_mtime_ns
        if self._cached and written == self._large_written:
            return self._cached[1]
        if self._large_written:
            release_freed_memory()  # gRPC frees the last reply's buffers late, in a thread of its own.
        data = read_at_most(stream, str(self.path), MAX_STATE_BYTES)
        digest = xxh3_128_digest(data)
        if self._cached is None or self._cached[0] != digest:
            self._cached = digest, self._load(data)
        self._large_written = written if len(data) > LARGE_BYTES else None
        if self._large_written:
            release_freed_memory()
        return self._cached[1]

    def _load(self, data: bytes) -> L:
        try:
            return self._parse(data)
        except ParseError as error:
            raise ParseError(f"{self.path} is damaged or of an unknown version: {error}") from error


class KubeletState:
    """The three state files of one kubelet."""

    def __init__(self, state_dir: Path | None, device_plugin_dir: Path | None, files: NodeFiles = LOCAL_FILES) -> None:
        self.files, caches = files, PodCaches()
        self.cpu = StateFile(state_dir, CPU_STATE, lambda data: parse_cpu_state(decode_json(data), caches))
        self.memory = StateFile(state_dir, MEMORY_STATE, lambda data: parse_memory_state(decode_json(data), caches))
        self.devices = StateFile(device_plugin_dir, DEVICE_STATE, partial(parse_device_state, memo=DeviceMemo()))
        self._last = Ledgers()

    def read(self) -> Ledgers:
        """A container gets devices, then CPUs, then memory. Opened in reverse, its memory never shows alone."""
        paths = [file.path for file in (self.memory, self.cpu, self.devices) if file.path]
        opened = dict(zip(paths, self.files.open_each(paths), strict=True)) if paths else {}
        memory, cpu, devices = self.memory.read(opened), self.cpu.read(opened), self.devices.read(opened)
        if not (cpu is self._last.cpu and memory is self._last.memory and devices is self._last.devices):
            self._last = Ledgers(cpu, memory, devices)
        return self._last

    def reread(self) -> Ledgers:
        """Like `read`, but opens nothing unless a file that was there has changed. Opening waits for `nrt reader`."""
        return self.read() if any(file.has_changed for file in (self.memory, self.cpu, self.devices)) else self._last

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


def parse_device_state(data: bytes, memo: DeviceMemo) -> DeviceLedger:
    def pack_ids(entry: dict[str, Any]) -> object:
        """Packs each entry's ids as soon as they are decoded, which keeps memory low."""
        if "DeviceIDs" in entry:
            resource, by_node = text(*fields(entry, "ResourceName")), mapping(entry["DeviceIDs"]).items()
            entry["DeviceIDs"] = [part for key, ids in by_node for part in _devices(resource, key, ids, memo).parts]
        return entry

    memo.begin_report()
    (state,) = fields(decode_json(data, pack_ids), "Data")
    parts: dict[str, dict[str, list[DeviceIds]]] = defaultdict(lambda: defaultdict(list))
    for entry in sequence(*fields(state, "PodDeviceEntries")):
        uid, container, packed = fields(entry, "PodUID", "ContainerName", "DeviceIDs")
        parts[text(uid)][text(container)] += packed
    pods = {
        uid: {name: Grant(devices=DeviceSet.join(held)) for name, held in pod.items()} for uid, pod in parts.items()
    }
    return DeviceLedger(True, pods, frozenset(mapping(state.get("RegisteredDevices"))))


def _devices(resource: str, key: str, listed: object, memo: DeviceMemo) -> DeviceSet:
    number, ids = integer_key(key, -(2**63)), list(map(text, sequence(listed)))
    node = None if number == _NO_TOPOLOGY else number
    return memo.get(ids, lambda: DeviceSet.join([DeviceIds.pack(resource, node, ids)]), (resource, node))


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
