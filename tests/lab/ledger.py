"""What the kubelet has left to grant, read from its own state files. It shares no code with the agent."""

from collections import Counter
from collections.abc import Iterable, Iterator, Set
from itertools import combinations

from .cluster import Cluster
from .device_plugin import DevicePlugin
from .kubelet import PINNING
from .pods import PODS

Figures = dict[str, list[int]]  # By resource, then by zone


class Ledger:
    """The state files at one moment. They keep pods that have ended until the next admission purges them."""

    def __init__(self, cluster: Cluster, plugins: Iterable[DevicePlugin] = (), static: Set[str] | None = None) -> None:
        """`static` names the containers of the static pods that are there. Without it, their mirror pods tell."""
        pods = cluster.api.items(PODS)
        self.live_pods = [pod for pod in pods if pod["status"]["phase"] not in ("Succeeded", "Failed")]
        self._live = {_kubelet_uid(pod["metadata"]) for pod in self.live_pods}
        self._zones = range(cluster.machine.nodes)
        self._cpus = [set(cluster.machine.cpus(zone)) - _cpu_set(PINNING["reservedSystemCPUs"]) for zone in self._zones]
        self._cpu_state = cluster.kubelet.checkpoint("cpu_manager_state")
        self._memory_state = cluster.kubelet.checkpoint("memory_manager_state")
        if static is not None:
            entries = [*self._cpu_state.get("entries", {}).items(), *self._memory_state.get("entries", {}).items()]
            self._live = {uid for uid in self._live if not _is_static(uid)} | {
                uid for uid, names in entries if static & {*names}
            }
        self._healthy = {
            each.resource: {name: nodes for name, nodes in each.devices.items() if name not in each.unhealthy}
            for each in plugins
        }
        devices = cluster.kubelet.checkpoint("device-plugins/kubelet_internal_checkpoint") if self._healthy else {}
        self._device_entries = devices.get("Data", {}).get("PodDeviceEntries") or []

    def allocatable(self) -> Figures:
        return {"cpu": [len(cpus) for cpus in self._cpus]} | self._memory("allocatable") | self._devices(set())

    def available(self) -> Figures:
        """What is free once the pods that have ended are purged."""
        held = set().union(*map(_cpu_set, self._entries(self._cpu_state, live=True)))
        return {"cpu": [len(cpus - held) for cpus in self._cpus]} | self._free_memory() | self._free_devices()

    def written_as_free(self) -> Figures:
        """The CPU and memory managers' own totals, with nothing worked out. Right only just after a purge."""
        shared = _cpu_set(self._cpu_state["defaultCpuSet"])
        return {"cpu": [len(cpus & shared) for cpus in self._cpus]} | self._memory("free")

    def pinned_pods(self) -> set[str]:
        """The names of those with memory in the state file, of the pods that the API shows as live."""
        entries = self._memory_state.get("entries", {})
        return {pod["metadata"]["name"] for pod in self.live_pods if pod["metadata"]["uid"] in entries}

    def holders(self) -> set[str]:
        """The UIDs of the live pods that have CPUs or memory in a state file."""
        return self._live & {*self._cpu_state.get("entries", {}), *self._memory_state.get("entries", {})}

    def pinned_static_containers(self) -> set[str]:
        """The names of those with memory in the state file, of the static pods that are there."""
        entries = self._memory_state.get("entries", {})
        return {name for uid in self._live & entries.keys() if _is_static(uid) for name in entries[uid]}

    def spanning_blocks(self) -> list[dict]:
        """Live pods' memory that lies in several zones."""
        blocks = (block for each in self._entries(self._memory_state, live=True) for block in each)
        return [block for block in blocks if len(block["numaAffinity"]) > 1]

    def memory_groups(self) -> dict[int, list[int]]:
        """The `cells` that will outlast a purge, of the zones that are in a group or under a block that spans zones."""
        used = {
            zone
            for blocks in self._entries(self._memory_state, live=True)
            for b in blocks
            for zone in b["numaAffinity"]
        }
        spanned = {zone for block in self.spanning_blocks() for zone in block["numaAffinity"]}
        cells = {zone: self._memory_state["machineState"][str(zone)]["cells"] for zone in used}
        return {zone: group for zone, group in cells.items() if len(group) > 1 or zone in spanned}

    def purge_order_matters(self) -> bool:
        """The kubelet purges in random order, and blocks that partly overlap take each other's place."""
        ended = self._entries(self._memory_state, live=False)
        spans = {frozenset(block["numaAffinity"]) for blocks in ended for block in blocks}
        return any(one & other for one, other in combinations(spans, 2))

    def _entries(self, state: dict, *, live: bool) -> Iterator:
        for uid, containers in state.get("entries", {}).items():
            if (uid in self._live) == live:
                yield from containers.values()

    def _memory(self, field: str) -> Figures:
        tables = [self._memory_state["machineState"][str(zone)]["memoryMap"] for zone in self._zones]
        return {resource: [table[resource][field] for table in tables] for resource in tables[0]}

    def _free_memory(self) -> Figures:
        free, limits = self._memory("free"), self._memory("allocatable")
        ended: Counter[tuple[str, tuple[int, ...]]] = Counter()
        for blocks in self._entries(self._memory_state, live=False):
            for block in blocks:
                ended[block["type"], tuple(block["numaAffinity"])] += block["size"]
        for (resource, zones), size in sorted(ended.items(), key=lambda each: -len(each[0][1])):
            for zone in zones:
                part = min(size, limits[resource][zone] - free[resource][zone])
                free[resource][zone] += part
                size -= part
        return free

    def _free_devices(self) -> Figures:
        entries = (entry for entry in self._device_entries if entry["PodUID"] in self._live)
        return self._devices(
            {(e["ResourceName"], id_) for e in entries for ids in e["DeviceIDs"].values() for id_ in ids}
        )

    def _devices(self, held: set[tuple[str, str]]) -> Figures:
        return {
            resource: [
                sum(zone in nodes and (resource, name) not in held for name, nodes in devices.items())
                for zone in self._zones
            ]
            for resource, devices in self._healthy.items()
        }


def _kubelet_uid(metadata: dict) -> str:
    return metadata.get("annotations", {}).get("kubernetes.io/config.mirror", metadata["uid"])


def _is_static(uid: str) -> bool:
    """The kubelet gives a static pod a hash for its UID, and the API server gives the others a UUID."""
    return "-" not in uid


def _cpu_set(text: str) -> set[int]:
    runs = (part.split("-") for part in text.split(",") if part)
    return {cpu for run in runs for cpu in range(int(run[0]), int(run[-1]) + 1)}
