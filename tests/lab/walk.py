"""A seeded random walk on the real kubelet, which holds the agent's object against the kubelet's ledger."""

import contextlib
import json
import threading
import time
from collections.abc import Callable, Sequence
from random import Random

from .cluster import Cluster
from .kubelet import KUBELET_DIR, NODE
from .ledger import Ledger
from .machine import GI, MI, Machine
from .pods import PODS, container, create, manifest, settle
from .random_pods import GPU, NIC, random_pod
from .services import Agent
from .topology import Recorder
from .waiting import wait
from .walk_checks import Checks

MACHINE = Machine(nodes=3, cores_per_node=6, memory_per_node=16 * GI, hugepages_per_node={2 * MI: 512, GI: 2})

_NAMES = [f"pod-{letter}" for letter in "abcdefgh"]  # Few, so that they are used again.
_POLICY = "topologyManagerPolicy"
_STATIC_NAMES = ["static-a", "static-b"]
_STATIC_POD_ENDS_WITHIN = 10  # Seconds. The kubelet forgets a removed pod in its housekeeping, which runs every two.
DEVICES = {
    GPU: {f"gpu-{index}": [index % 2] for index in range(6)},
    NIC: {"nic-0": [0], "nic-1": [1], "nic-2": [2], "nic-3": [2], "nic-shared": [1, 2]},
}


class Walk:
    def __init__(self, cluster: Cluster, agent: Agent, topology: Recorder, seed: int, flags: Sequence[str]) -> None:
        """With `flags` that hide the state files, the object may be lower than the ledger, within bounds."""
        self._cluster, self._agent = cluster, agent
        self._random, self._flags = Random(seed), flags
        self._plugins = [cluster.plugin(resource, devices) for resource, devices in DEVICES.items()]
        self._static: dict[str, str] = {}  # The static pods that are there, each with its app container's name
        self._removed_at: dict[str, float] = {}  # By a static pod's app container
        self._checks = Checks(cluster, agent, topology, self._read_ledger, exact=not flags)
        # The moves that start a program take seconds, and so are rare.
        self._weights = {
            self._change_pods: 350,
            self._change_static_pods: 50,
            self._change_health: 60,
            self._edit_config: 15,
            self._cut_off_the_api_server: 15,
            self._restart_agent: 5,
            self._restart_kubelet: 4,
            self._restore_etcd: 1,
        }

    def run(self, steps: int) -> None:
        self._take(self._random.choices(list(self._weights), list(self._weights.values()), k=steps))

    def run_each_move(self) -> None:
        self._take([self._change_pods, self._change_pods, *self._weights])

    def _take(self, moves: Sequence[Callable[[], None]]) -> None:
        self._agent.start(*self._flags)
        self._checks.rest()
        for step, move in enumerate(moves):
            print(f"step {step}: {move.__name__.strip('_')}")
            move()
            ledger = self._checks.rest()
            if self._random.random() < 0.1:  # Not always, since an admission clears what ended pods left behind.
                self._checks.ask_the_kubelet(ledger, self._random, self._just_back())
                self._checks.rest()

    def _read_ledger(self) -> Ledger:
        return Ledger(self._cluster, self._plugins, set(self._static.values()))

    def _just_back(self) -> set[str]:
        since = time.monotonic() - _STATIC_POD_ENDS_WITHIN
        return {app for app, moment in self._removed_at.items() if moment > since} & {*self._static.values()}

    # Moves

    def _change_pods(self) -> None:
        name = self._random.choice(_NAMES)
        pod = next((each for each in self._cluster.api.items(PODS) if each["metadata"]["name"] == name), None)
        if pod is None:
            moves = [self._create]
        elif "deletionTimestamp" in pod["metadata"]:
            moves = [self._force_delete, self._let_go]
        elif pod["status"]["phase"] == "Running":
            moves = [self._finish, self._finish, self._delete, self._delete, self._force_delete, self._replace]
        else:
            moves = [self._delete, *[self._force_delete] * 4, *[self._replace] * 4]
        move = self._random.choice(moves)
        self._say(move.__name__.strip("_"), name)
        move(name)
        self._checks.note_truth()

    def _create(self, name: str) -> None:
        pod = random_pod(self._random, name)
        starts = self._random.random() < 0.25  # One whose images are missing holds the same, and is there far sooner.
        for each in (*pod["spec"]["initContainers"], *pod["spec"]["containers"]):
            each["image"] = each["image"] if starts else "missing"
            self._say(" ", *each.values())
        create(self._cluster, pod)
        if starts:
            status = wait(
                f"{name} at rest", lambda: _status_at_rest(self._cluster.api.get(f"{PODS}/{name}")), every=0.1
            )
        else:
            status = settle(self._cluster, name, "Pending", "Failed")
        self._say(" ", status["phase"], status.get("reason", ""))

    def _finish(self, name: str) -> None:
        self._cluster.kubelet.runtime.finish(name, self._random.choice([0, 1]))
        settle(self._cluster, name, "Succeeded", "Failed")

    def _delete(self, name: str) -> None:
        pod = self._cluster.api.delete(f"{PODS}/{name}")
        if pod["status"]["phase"] != "Running" or pod["spec"]["containers"][0]["image"] != "stubborn":
            self._wait_until_gone(name)

    def _let_go(self, name: str) -> None:
        """Ends a pod that has been terminating."""
        self._cluster.kubelet.runtime.finish(name)
        self._wait_until_gone(name)

    def _force_delete(self, name: str) -> None:
        self._remove_at_once(name)
        self._wait_until_gone(name)

    def _replace(self, name: str) -> None:
        """As a StatefulSet does, with no pause in which the name is free."""
        self._remove_at_once(name)
        self._create(name)

    def _change_health(self) -> None:
        plugin = self._random.choice(self._plugins)
        plugin.unhealthy = {name for name in plugin.devices if self._random.random() < 0.2}
        self._say("unhealthy", plugin.resource, sorted(plugin.unhealthy))
        plugin.announce()
        self._wait_for_devices()

    def _change_static_pods(self, *, with_api: bool = True) -> None:
        """Each name has two manifests, so a pod often comes back with the UID that it had."""
        name, api = self._random.choice(_STATIC_NAMES), self._cluster.api
        mirror = f"{PODS}/{name}-{NODE}"
        if with_api and api.exists(mirror):
            # A finalizer makes the mirror pod outlive its static pod.
            finalizers = ["example.com/keep"] if self._random.random() < 0.3 else None
            self._say("finalizers of", name, finalizers)
            with contextlib.suppress(OSError):  # It may be gone by now, or too far gone to take one.
                api.patch(mirror, {"metadata": {"finalizers": finalizers}})
        if name in self._static:
            self._remove_static_pod(name)
            return
        cpus, memory = self._random.choice([(1, "2Gi"), ("300m", "1Gi")])
        app = container(f"{name}-{cpus}", cpus, memory, image="missing")
        # Without the state files, only a mirror pod could tell of an init container.
        first = [] if self._flags else [container("first", 3, "100Mi", image="missing")]
        self._say("add", name, cpus, memory)
        self._cluster.kubelet.add_static_pod(manifest(name, app, initContainers=first))
        self._static[name] = app["name"]
        self._remove_if_refused(name)

    def _remove_static_pod(self, name: str) -> None:
        self._say("remove", name)
        (self._cluster.kubelet.static_pods / f"{name}.json").unlink()
        self._removed_at[self._static.pop(name)] = time.monotonic()
        wait(f"{name} gone", lambda: self._static_status(name) is None, every=0.04)

    def _remove_if_refused(self, name: str) -> None:
        wait(f"a verdict on {name}", lambda: "startTime" in (self._static_status(name) or {}), every=0.04)
        if self._static_status(name)["phase"] == "Failed":
            self._remove_static_pod(name)

    def _static_status(self, name: str) -> dict | None:
        pods = self._cluster.kubelet.ask("/pods")["items"] or ()
        return next((pod["status"] for pod in pods if pod["metadata"]["name"] == f"{name}-{NODE}"), None)

    def _edit_config(self) -> None:
        """The kubelet is not restarted, so the policy that it runs stays."""
        file = self._cluster.kubelet.config_file
        running = file.read_text()
        others = {"none", "best-effort", "restricted", "single-numa-node"} - {json.loads(running)[_POLICY]}
        file.write_text(json.dumps(json.loads(running) | {_POLICY: self._random.choice(sorted(others))}))
        if self._random.random() < 0.3:
            self._say("with a new agent")
            self._agent.kill()
            self._agent.start(*self._flags)
        self._change_pods()
        self._checks.rest()
        file.write_text(running)

    def _cut_off_the_api_server(self) -> None:
        """Neither the kubelet nor the agent gets an answer, while the node goes on changing."""
        apiserver = self._cluster.control_plane.apiserver
        apiserver.pause()
        # While the kubelet waits to delete a mirror pod that has outlived its static pod, it admits nothing.
        at_the_latest = threading.Timer(10, apiserver.resume)
        at_the_latest.start()
        if self._random.random() < 0.7:
            self._change_static_pods(with_api=False)
        else:
            self._change_health()
        time.sleep(self._random.choice([0.1, 0.1, 0.1, 2]))
        at_the_latest.cancel()
        apiserver.resume()

    def _restore_etcd(self) -> None:
        """Pods that were made since the backup are gone, and those that were deleted are back."""
        self._cluster.control_plane.back_up_etcd()
        for _ in range(3):
            self._change_pods()
        self._restart_kubelet(meanwhile=self._cluster.control_plane.restore_etcd)

    def _restart_agent(self) -> None:
        self._random.choice([self._agent.kill, self._agent.stop])()
        self._change_pods()
        self._agent.start(*self._flags)

    def _restart_kubelet(self, meanwhile: Callable[[], None] | None = None) -> None:
        cluster = self._cluster
        cluster.kubelet.kill()
        if meanwhile:
            meanwhile()
            self._checks.note_truth()
        if (names := self._pod_names()) and self._random.random() < 0.3:
            self._say("meanwhile remove", name := self._random.choice(names))
            self._remove_at_once(name)
        if self._random.random() < 0.3:
            self._say("with a new agent")
            self._agent.kill()
            self._agent.start(*self._flags, ready=False)
        start_kubelet(cluster, self._drain)
        for plugin in self._plugins:
            plugin.register()
        # It admits its pods again, oldest first, and may refuse some.
        create(cluster, manifest("newest", {"name": "app", "image": "missing"}))
        settle(cluster, "newest", "Pending")
        self._force_delete("newest")
        for name in list(self._static):
            self._remove_if_refused(name)
        self._wait_for_devices()
        self._agent.wait_ready()

    def _pod_names(self) -> list[str]:
        return [name for pod in self._cluster.api.items(PODS) if (name := pod["metadata"]["name"]) in _NAMES]

    def _drain(self) -> None:
        while self._static:
            (self._cluster.kubelet.static_pods / f"{self._static.popitem()[0]}.json").unlink()
        for name in self._pod_names():
            self._remove_at_once(name)

    def _remove_at_once(self, name: str) -> None:
        self._cluster.api.delete(f"{PODS}/{name}?gracePeriodSeconds=0")
        self._cluster.kubelet.runtime.finish(name)
        self._checks.note_truth()

    def _wait_until_gone(self, name: str) -> None:
        api, kubelet = self._cluster.api, self._cluster.kubelet
        wait(f"{name} gone", lambda: not api.exists(f"{PODS}/{name}") and name not in kubelet.listed(), every=0.05)

    def _wait_for_devices(self) -> None:
        def offered() -> set[str]:
            return {id_ for each in self._cluster.kubelet.allocatable().get("devices", []) for id_ in each["deviceIds"]}

        healthy = {name for plugin in self._plugins for name in plugin.devices.keys() - plugin.unhealthy}
        wait("the kubelet to hear of the devices", lambda: offered() == healthy, every=0.04)

    def _say(self, *words: object) -> None:
        """pytest shows these with a failure."""
        print(" ", time.strftime("%H:%M:%S", time.gmtime()), *words)


def start_kubelet(cluster: Cluster, drain: Callable[[], None]) -> None:
    """A kubelet can refuse its own state files, most often when memory spans zones. Then do as it says."""
    kubelet, logged = cluster.kubelet, len(cluster.kubelet.log)
    try:
        kubelet.start()
    except AssertionError:
        if "please drain node and remove policy state file" not in kubelet.log[logged:]:
            raise
        print("  it refuses its state files, so drain the node")
        drain()
        for path in KUBELET_DIR.glob("*_manager_state"):
            path.unlink()
        kubelet.start()


def _status_at_rest(pod: dict) -> dict | None:
    """The pod's status, once nothing more will happen to it unasked."""
    status = pod["status"]
    states = {each["name"]: each["state"] for key in status if key.endswith("ontainerStatuses") for each in status[key]}
    stuck = "running" in states.get("endless", {}) or any(
        state.get("waiting", {}).get("reason") in ("ErrImagePull", "ImagePullBackOff") for state in states.values()
    )
    return status if stuck or status["phase"] != "Pending" else None
