"""Reads the state files of the kubelet's CPU, memory and device managers.

They are no API, so a shape that isn't known here counts as unreadable.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Generic, TypeVar

from nrt_operator.core.accounting.pod_cache import PodCache
from nrt_operator.core.accounting.snapshot import Device, Grant, Grants, Ledger, Ledgers, MemoryBlock, MemoryLedger
from nrt_operator.core.values.cpuset import parse_cpu_list
from nrt_operator.core.values.errors import ParseError, quote
from nrt_operator.core.values.shape import decode_json, fields, integer, integer_key, mapping, sequence, text
from nrt_operator.sources.files import MIB, read_bytes

CPU_STATE = "cpu_manager_state"
MEMORY_STATE = "memory_manager_state"
DEVICE_STATE = "kubelet_internal_checkpoint"
MAX_STATE_BYTES = 64 * MIB

_NO_TOPOLOGY = -1

L = TypeVar("L", bound=Ledger)


class StateFile(Generic[L]):
    """Parses the file again only when its content has changed."""

    def __init__(self, folder: Path | None, name: str, parse: Callable[[object], L]) -> None:
        self.path = folder / name if folder else None
        self.problem: str | None = None
        self._parse = parse
        self._cached: tuple[bytes, L] | None = None

    def read(self) -> L | None:
        if self.path is None:
            return None
        try:
            data = read_bytes(self.path, MAX_STATE_BYTES)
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
    def __init__(self, state_dir: Path | None, device_plugin_dir: Path | None) -> None:
        self.cpu = StateFile(state_dir, CPU_STATE, parse_cpu_state)
        self.memory = StateFile(state_dir, MEMORY_STATE, parse_memory_state)
        self.devices = StateFile(device_plugin_dir, DEVICE_STATE, parse_device_state)

    def read(self) -> Ledgers:
        return Ledgers(self.cpu.read(), self.memory.read(), self.devices.read())

    def problems(self) -> Mapping[str, str | None]:
        """By the name of the field in Ledgers. A file that was switched off is no problem."""
        return {"cpu": self.cpu.problem, "memory": self.memory.problem, "devices": self.devices.problem}


def parse_cpu_state(document: object) -> Ledger:
    policy, _ = fields(document, "policyName", "defaultCpuSet")
    state = _only(document, "policyName", "defaultCpuSet", "entries", "checksum")
    return Ledger(_is_static(policy), _by_pod(state, _cpu_grants))


def parse_memory_state(document: object) -> MemoryLedger:
    policy, machine = fields(document, "policyName", "machineState")
    state = _only(document, "policyName", "machineState", "entries", "checksum")
    pods = _by_pod(state, _memory_grants)
    reserved, assignments = {}, Counter[int]()
    for key, node in mapping(machine).items():
        count, resources = fields(node, "numberOfAssignments", "memoryMap")
        assignments[integer_key(key)] = integer(count, -(2**63))
        for resource, figures in mapping(resources).items():
            reserved[integer_key(key), resource] = integer(*fields(figures, "reserved"))
    blocks = (block for pod in pods.values() for grant in pod.values() for block in grant.memory)
    balanced = assignments == Counter(node for block in blocks for node in block.nodes)
    return MemoryLedger(_is_static(policy), pods, reserved, balanced)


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


def _by_pod(state: Mapping[str, Any], parse: PodCache[object, Grants]) -> dict[str, Grants]:
    entries = mapping(state.get("entries"))
    return dict(zip(entries, parse.map((uid, (containers,)) for uid, containers in entries.items()), strict=True))


@PodCache
def _cpu_grants(containers: object) -> Grants:
    return {name: Grant(cpus=parse_cpu_list(text(cpus))) for name, cpus in mapping(containers).items()}


@PodCache
def _memory_grants(containers: object) -> Grants:
    return {name: Grant(memory=_blocks(blocks)) for name, blocks in mapping(containers).items()}


def _blocks(value: object) -> tuple[MemoryBlock, ...]:
    rows = (fields(block, "type", "size", "numaAffinity") for block in sequence(value))
    return tuple(
        sorted(
            MemoryBlock(text(resource), integer(size), tuple(sorted(map(integer, sequence(nodes)))))
            for resource, size, nodes in rows
        )
    )
