"""What every fault must leave true: no write overstates, the agent lives, and the object is soon right again."""

import time
from collections.abc import Mapping, Sequence

from .cluster import Cluster
from .device_plugin import DevicePlugin
from .kubelet import POD_RESOURCES
from .ledger import Ledger
from .pods import container, manifest, run
from .services import Agent
from .topology import PATIENCE, Recorder, Version
from .waiting import wait


class BusyNode:
    """Holds the node's object against the kubelet's ledger."""

    def __init__(self, cluster: Cluster, agent: Agent, topology: Recorder) -> None:
        self._cluster, self._agent, self._topology = cluster, agent, topology
        self._plugins: list[DevicePlugin] = []
        self._checked = 0
        self._truth = Ledger(cluster).available()

    def plugin(self, resource: str, devices: Mapping[str, Sequence[int]]) -> DevicePlugin:
        self._plugins.append(self._cluster.plugin(resource, devices))
        self._truth = Ledger(self._cluster, self._plugins).available() | self._truth
        return self._plugins[-1]

    def start(self, *flags: str, env: Mapping[str, str] | None = None) -> None:
        """Starts the agent beside two pods, `keeper` and `leaver`."""
        self.add("keeper", 4)
        self.add("leaver", 3)
        self._truth = Ledger(self._cluster, self._plugins).available()
        self._agent.start(*flags, env=env)
        self.is_right_within(PATIENCE)

    def add(self, name: str, cpus: int) -> None:
        """A pod that can't pull its image holds like any other, and is there sooner."""
        run(self._cluster, waiting_pod(name, cpus), "Pending")

    def outlast_the_kubelets_start(self) -> None:
        """For 3 s the agent doubts a new kubelet and asks it again and again. Returns after a scan past that."""

        def scans() -> float:
            return self._agent.metric("nrt_scan_duration_seconds_count") + self._agent.metric("nrt_errors_total")

        wait("an older kubelet", lambda: time.time() - POD_RESOURCES.stat().st_mtime > 3.5)
        before = wait("the agent", scans)
        POD_RESOURCES.chmod(POD_RESOURCES.stat().st_mode)  # Changes nothing, but wakes the agent.
        wait("another scan", lambda: scans() > before)

    def was_never_overstated(self) -> None:
        """No version since the last check offers more than was free either then or now."""
        __tracebackhide__ = True
        before, self._truth = self._truth, Ledger(self._cluster, self._plugins).available()
        since, self._checked = self._checked, self._topology.mark()
        for resource, now in self._truth.items():
            self._topology.never_above(resource, list(map(max, before[resource], now)), since)

    def is_right_within(self, seconds: float, since: float | None = None) -> None:
        """`since` is when the fault ended, on the monotonic clock. By default it has just ended."""
        __tracebackhide__ = True
        deadline = (since or time.monotonic()) + seconds
        truth = Ledger(self._cluster, self._plugins).available()

        def available(version: Version) -> dict:
            return {resource: version.per_zone(resource) for resource in truth}

        self._agent.wait_ready(deadline - time.monotonic())
        self._topology.until("available", available, truth, deadline - time.monotonic())
        self.was_never_overstated()
        assert self._agent.get("/healthz")[0] == 200


def waiting_pod(name: str, cpus: int) -> dict:
    return manifest(name, container("app", cpus, "2Gi", {"hugepages-2Mi": "64Mi"}, image="missing"))
