"""Writes the sysfs and procfs files of a made-up machine and mounts them over the real ones."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from . import linux, sandbox

KI, MI, GI = 2**10, 2**20, 2**30
_ROOT = sandbox.SCRATCH / "machine"
_COVERED = (
    "sys/devices/system/node",
    "sys/devices/system/cpu",
    "sys/bus/node/devices",
    "sys/kernel/mm/hugepages",
    "proc/cpuinfo",
    "proc/meminfo",
)


@dataclass(frozen=True)
class Machine:
    """One socket per NUMA node, two threads per core, numbered the way Intel servers are."""

    nodes: int = 2
    cores_per_node: int = 8
    memory_per_node: int = 32 * GI
    hugepages_per_node: dict[int, int] = field(default_factory=lambda: {2 * MI: 512, GI: 4})

    def cpus(self, node: int) -> list[int]:
        cores = range(node * self.cores_per_node, (node + 1) * self.cores_per_node)
        return [*cores, *(core + self.nodes * self.cores_per_node for core in cores)]

    def write(self, root: Path) -> None:
        for path, text in self._files():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(f"{text}\n")

    def mount(self) -> None:
        """Make this the sandbox's machine, in place of any other."""
        sandbox.require()
        if _ROOT.exists():
            for path in _COVERED:
                linux.unmount(f"/{path}")
            shutil.rmtree(_ROOT)
        self.write(_ROOT)
        (_ROOT / "sys/bus/node/devices").mkdir(parents=True)
        for node in range(self.nodes):
            (_ROOT / f"sys/bus/node/devices/node{node}").symlink_to(f"../../../devices/system/node/node{node}")
            for cpu in self.cpus(node):
                (_ROOT / f"sys/devices/system/node/node{node}/cpu{cpu}").symlink_to(f"../../cpu/cpu{cpu}")
                (_ROOT / f"sys/devices/system/cpu/cpu{cpu}/node{node}").symlink_to(f"../../node/node{node}")
        (_ROOT / "sys/kernel/mm/hugepages").mkdir(parents=True, exist_ok=True)
        for path in _COVERED:
            linux.bind(_ROOT / path, f"/{path}")

    def _files(self) -> Iterable[tuple[str, object]]:
        total_cores = self.nodes * self.cores_per_node
        total_kib = self.nodes * self.memory_per_node // KI
        huge_kib = self.nodes * sum(size * count for size, count in self.hugepages_per_node.items()) // KI
        memory = dict.fromkeys(("MemTotal", "MemFree", "MemAvailable"), total_kib)
        memory |= {"SwapTotal": 0, "SwapFree": 0, "Hugepagesize": 2048, "Hugetlb": huge_kib}
        yield "proc/meminfo", "\n".join(f"{key}: {value} kB" for key, value in memory.items())
        yield (
            "proc/cpuinfo",
            "\n".join(
                f"processor\t: {cpu}\nvendor_id\t: GenuineIntel\ncpu MHz\t\t: 2000.000\n"
                f"physical id\t: {cpu % total_cores // self.cores_per_node}\n"
                f"core id\t\t: {cpu % self.cores_per_node}\n"
                for cpu in range(2 * total_cores)
            ),
        )
        for name in ("online", "possible", "present"):
            yield f"sys/devices/system/cpu/{name}", f"0-{2 * total_cores - 1}"
        for name in ("online", "possible", "has_cpu", "has_memory"):
            yield f"sys/devices/system/node/{name}", _ranges(range(self.nodes))
        for size, count in self.hugepages_per_node.items():
            yield f"sys/kernel/mm/hugepages/hugepages-{size // KI}kB/nr_hugepages", count * self.nodes
        for node in range(self.nodes):
            yield from self._node_files(node)
            for cpu in self.cpus(node):
                yield from self._cpu_files(cpu, node, (cpu % total_cores, cpu % total_cores + total_cores))

    def _node_files(self, node: int) -> Iterable[tuple[str, object]]:
        base = f"sys/devices/system/node/node{node}"
        kib = self.memory_per_node // KI
        yield f"{base}/cpulist", _ranges(self.cpus(node))
        yield f"{base}/cpumap", _mask(self.cpus(node))
        yield f"{base}/distance", " ".join("10" if other == node else "21" for other in range(self.nodes))
        yield f"{base}/meminfo", f"Node {node} MemTotal:       {kib} kB\nNode {node} MemFree:        {kib} kB"
        for size, count in self.hugepages_per_node.items():
            for name, value in (("nr", count), ("free", count), ("surplus", 0)):
                yield f"{base}/hugepages/hugepages-{size // KI}kB/{name}_hugepages", value

    def _cpu_files(self, cpu: int, node: int, siblings: Iterable[int]) -> Iterable[tuple[str, object]]:
        base = f"sys/devices/system/cpu/cpu{cpu}"
        yield f"{base}/online", 1
        yield f"{base}/topology/core_id", cpu % self.cores_per_node
        yield f"{base}/topology/physical_package_id", node
        yield f"{base}/topology/thread_siblings_list", _ranges(siblings)
        yield f"{base}/topology/thread_siblings", _mask(siblings)
        cache = {"id": node, "level": 3, "type": "Unified", "size": "32768K"}
        cache |= {"shared_cpu_map": _mask(self.cpus(node)), "shared_cpu_list": _ranges(self.cpus(node))}
        for name, value in cache.items():
            yield f"{base}/cache/index3/{name}", value


def _ranges(ids: Iterable[int]) -> str:
    runs: list[list[int]] = []
    for number in sorted(ids):
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ",".join(str(low) if low == high else f"{low}-{high}" for low, high in runs)


def _mask(ids: Iterable[int]) -> str:
    bits = sum(1 << number for number in ids)
    words = range((bits.bit_length() + 31) // 32)
    return ",".join(f"{bits >> 32 * word & 0xFFFFFFFF:08x}" for word in reversed(words))
