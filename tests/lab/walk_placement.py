"""A seeded random walk in which the scheduler and the extender place pods while the kubelet and its plugins restart."""

import contextlib
import time
from collections import Counter
from collections.abc import Callable
from random import Random

from .cluster import Cluster
from .fleet import outcome
from .kubelet import NODE_PATH
from .pods import PODS, container, create, manifest, settle
from .random_pods import GPU, random_pod
from .services import Agent, Extender, Scheduler
from .topology import Recorder, Version
from .waiting import wait
from .walk import DEVICES, start_kubelet

KVM = "example.com/kvm"  # In no zone
MOST_PODS = 9


class PlacementWalk:
    """No pod may be refused. No step waits for a pod to be placed, so placements race with the steps after them."""

    def __init__(self, cluster: Cluster, agent: Agent, topology: Recorder, seed: int) -> None:
        self._cluster, self._agent, self._topology, self._random = cluster, agent, topology, Random(seed)
        devices = DEVICES | {KVM: {f"kvm-{index}": [] for index in range(50)}}
        self._plugins = [cluster.plugin(resource, ids) for resource, ids in devices.items()]
        self._extender, self._scheduler = Extender(cluster), Scheduler(cluster)
        self._admitted: set[str] = set()
        self._excused: set[str] = set()  # Bound before the object could show a fault
        self.tally = Counter()
        self._weights = {self._change_pods: 94, self._restart_plugin: 4, self._restart_kubelet: 2}

    def run(self, steps: int) -> None:
        """Ends with each kind of restart, so that even a short walk has them."""
        moves = self._random.choices(list(self._weights), list(self._weights.values()), k=steps)
        moves += [self._restart_kubelet, self._restart_plugin]
        self._agent.start()
        self._extender.start()
        self._scheduler.start(extender=True)
        self._place_one("first")
        for step, move in enumerate(moves):
            self.tally[name := move.__name__.strip("_")] += 1
            print(f"{time.strftime('%H:%M:%S', time.gmtime())} step {step}: {name}")
            move()
        self._drain()
        self._place_one("last")
        print(dict(self.tally), f"admitted: {len(self._admitted)}, bound before a fault showed: {len(self._excused)}")

    def _pods(self) -> list[dict]:
        """All pods, once it is checked that none was refused."""
        pods = self._cluster.api.items(PODS)
        for pod in pods:
            name, status = pod["metadata"]["name"], pod["status"]
            if outcome(pod) == "admitted":
                self._admitted.add(name)
            # A new kubelet admits its old pods again, and may refuse one. No scheduler has a part in that.
            elif outcome(pod) == "refused" and name not in self._admitted | self._excused:
                raise AssertionError(f"{name} was refused: {status}\n{pod['spec']}\n{self._topology.latest.body}")
        return pods

    def _place_one(self, name: str) -> None:
        """Shows that the node isn't simply kept empty."""
        create(self._cluster, manifest(name, container("app", 2, more={GPU: 1, KVM: 1}), nodeName=None))
        settle(self._cluster, name, "Running")

    def _change_pods(self) -> None:
        pods = self._pods()
        if self._random.random() * MOST_PODS >= len(pods) - MOST_PODS / 3:
            self._submit()
        else:
            self._end(self._random.choice(pods))
        time.sleep(self._random.choice([0, 0.05, 0.2]))

    def _submit(self) -> None:
        self.tally["pods"] += 1
        pod = random_pod(self._random, f"pod-{self.tally['pods']}")
        if self._random.random() < 0.2:
            pod["spec"]["containers"][0]["resources"]["limits"][KVM] = "1"
        create(self._cluster, pod | {"spec": pod["spec"] | {"nodeName": None, "terminationGracePeriodSeconds": 1}})

    def _end(self, pod: dict) -> None:
        name = pod["metadata"]["name"]
        if pod["status"]["phase"] == "Running" and self._random.random() < 0.3:
            self._cluster.kubelet.runtime.finish(name)
        else:
            with contextlib.suppress(OSError):  # It may be gone by now.
                self._cluster.api.delete(f"{PODS}/{name}")

    def _restart_plugin(self) -> None:
        plugin = self._random.choice(self._plugins)

        def is_gone(version: Version) -> bool:
            if plugin.resource in version.resources():
                return not any(version.per_zone(plugin.resource))
            # A resource in no zone is listed only while the Node is behind.
            return self._cluster.api.get(NODE_PATH)["status"]["allocatable"][plugin.resource] == "0"

        self._fail(plugin.stop, is_gone)
        plugin.register()
        self._wait_for_plugins()

    def _restart_kubelet(self) -> None:
        self._fail(self._cluster.kubelet.kill, lambda now: now.attribute("untrusted") is not None)
        start_kubelet(self._cluster, self._drain)
        for plugin in self._random.sample(self._plugins, len(self._plugins)):
            self._go_on()
            plugin.register()
        self._agent.wait_ready()
        self._wait_for_plugins()

    def _fail(self, fault: Callable[[], None], shows: Callable[[Version], bool]) -> None:
        self._pods()
        fault()
        wait("the object to show the fault", lambda: shows(self._topology.latest), 5)
        bound = (pod for pod in self._cluster.api.items(PODS) if pod["spec"].get("nodeName"))
        self._excused |= {pod["metadata"]["name"] for pod in bound} - self._admitted
        self._go_on()

    def _go_on(self) -> None:
        """Pods come and go in the middle of a restart too."""
        self._submit()
        for _ in range(self._random.randint(1, 4)):
            self._change_pods()

    def _wait_for_plugins(self) -> None:
        counts = {plugin.resource: str(len(plugin.devices)) for plugin in self._plugins}
        wait("the devices", lambda: counts.items() <= self._cluster.api.get(NODE_PATH)["status"]["allocatable"].items())

    def _drain(self) -> None:
        running = self._cluster.kubelet.running
        for pod in self._pods():
            with contextlib.suppress(OSError):
                self._cluster.api.delete(f"{PODS}/{pod['metadata']['name']}?gracePeriodSeconds={int(running)}")
        wait("an empty node", lambda: not self._pods())
