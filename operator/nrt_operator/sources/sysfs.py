"""Reads the machine's NUMA nodes from sysfs."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from nrt_operator.core.accounting.snapshot import Machine, NumaNode
from nrt_operator.core.values.cpuset import parse_cpu_list, parse_cpu_mask
from nrt_operator.core.values.errors import ParseError, SysfsError, quote
from nrt_operator.core.values.names import HUGEPAGES_PREFIX, MEMORY
from nrt_operator.core.values.quantity import format_bytes

# The kernel's own values for a machine whose firmware gives no distances
LOCAL_DISTANCE, REMOTE_DISTANCE = 10, 20

_MEM_TOTAL = re.compile(r"^(?:Node \d+ )?MemTotal:\s*(\d{1,18}) kB\s*$", re.ASCII | re.MULTILINE)


def read_machine(root: Path) -> Machine:
    try:
        return _read_machine(root)
    except OSError as error:
        raise SysfsError(f"can't read {error.filename}: {error.strerror}; check --sysfs") from error
    except ParseError as error:
        raise SysfsError(f"can't make sense of sysfs at {root}: {error}") from error


def read_online_cpus(root: Path) -> str | None:
    """The kernel's list as text: one small read that tells whether the machine must be read again."""
    try:
        return _read(root / "devices/system/cpu/online")
    except OSError:
        return None  # `read_machine` tells why.


def parse_meminfo(text: str) -> int:
    """MemTotal in bytes."""
    if match := _MEM_TOTAL.search(text):
        return 1024 * int(match[1])
    raise ParseError(f"meminfo has no MemTotal line: {quote(text)}")


def _read_machine(root: Path) -> Machine:
    system = root / "devices/system"
    online = _online_cpus(system / "cpu")
    if not online:
        raise SysfsError(f"{root} shows no CPUs; mount the node's /sys there, or set --sysfs")
    folders = _numbered(system / "node", "node")
    online_nodes = sorted(parse_cpu_list(_read(system / "node/online")))
    nodes, unplaced, threads = [], online, _threads_of_cores(system / "cpu", online)
    cores = frozenset(map(min, threads))  # One CPU of each
    for id_, folder in folders.items():
        cpus = _cpu_set(folder / "cpulist", folder / "cpumap") & unplaced
        unplaced -= cpus  # Broken firmware lists a CPU under several nodes. The lowest keeps it.
        memory = _memory(folder / "meminfo", folder / "hugepages")
        distances = _distances(id_, _read(folder / "distance"), folders, online_nodes)
        nodes.append(NumaNode(id_, cpus, memory, distances, _socket(system / "cpu", cpus & cores)))
    if not folders:  # A kernel without NUMA support
        proc = Path("/proc") if root.is_mount() else root.parent / "proc"
        memory = _memory(proc / "meminfo", root / "kernel/mm/hugepages")
        nodes.append(NumaNode(0, online, memory, {0: LOCAL_DISTANCE}, _socket(system / "cpu", cores)))
    siblings = frozenset(core for core in threads if len(core) > 1)
    # An average, rounded down (cpumanager/topology/topology.go, CPUsPerCore)
    return Machine(tuple(nodes), len(online) // len(cores), len(cores), siblings)


def _online_cpus(folder: Path) -> frozenset[int]:
    if listed := _read(folder / "online"):
        return parse_cpu_list(listed)
    return frozenset(cpu for cpu, path in _numbered(folder, "cpu").items() if _read(path / "online") != "0")


def _cpu_set(as_list: Path, as_mask: Path) -> frozenset[int]:
    if listed := _read(as_list):
        return parse_cpu_list(listed)
    return parse_cpu_mask(_read(as_mask) or "0")


def _threads_of_cores(folder: Path, online: frozenset[int]) -> list[frozenset[int]]:
    cores, unseen = [], set(online)
    while unseen:
        cpu = unseen.pop()
        topology = folder / f"cpu{cpu}/topology"
        cores.append(_cpu_set(topology / "thread_siblings_list", topology / "thread_siblings") & unseen | {cpu})
        unseen -= cores[-1]
    return cores


def _socket(folder: Path, cpus: Iterable[int]) -> int | None:
    """The kernel writes -1 where the firmware doesn't say."""
    ids = {_read(folder / f"cpu{cpu}/topology/physical_package_id") for cpu in cpus}
    only = ids.pop() if len(ids) == 1 else ""
    return _numbers(only)[0] if only.isdecimal() else None


def _memory(meminfo: Path, hugepages: Path) -> dict[str, int]:
    text = _read(meminfo)
    memory = {MEMORY: parse_meminfo(text) if text else 0}
    for kib, folder in _numbered(hugepages, "hugepages-", "kB").items():
        pages = _numbers(_read(folder / "nr_hugepages"))
        memory[HUGEPAGES_PREFIX + format_bytes(1024 * kib)] = 1024 * kib * sum(pages)
    return memory


def _distances(id_: int, text: str, nodes: Iterable[int], online_nodes: Sequence[int]) -> dict[int, int]:
    """The file has one figure for each online node, by position and not by id."""
    figures, ids = _numbers(text), list(nodes)
    columns = next((order for order in (ids, online_nodes) if len(order) == len(figures)), ())
    known = dict(zip(columns, figures, strict=False))
    return {other: known.get(other, LOCAL_DISTANCE if other == id_ else REMOTE_DISTANCE) for other in ids}


def _numbers(text: str) -> list[int]:
    if not all(word.isdecimal() and len(word) < 20 for word in text.split()):
        raise ParseError(f"expected numbers, found {quote(text)}")
    return [int(word) for word in text.split()]


def _numbered(folder: Path, prefix: str, suffix: str = "") -> Mapping[int, Path]:
    numbers = {path.name.removeprefix(prefix).removesuffix(suffix): path for path in folder.glob(f"{prefix}*{suffix}")}
    return dict(sorted((int(number), path) for number, path in numbers.items() if number.isdecimal()))


def _read(path: Path) -> str:
    """Empty if the file is missing. Some kernels leave a NUL at the end."""
    try:
        return path.read_bytes().decode(errors="replace").replace("\0", "").strip()
    except (FileNotFoundError, NotADirectoryError):
        return ""
