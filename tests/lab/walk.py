"""A seeded random walk on the real kubelet, which holds the agent's object against the kubelet's ledger."""

import time
from collections import Counter
from collections.abc import Sequence
from random import Random

from .cluster import Cluster
from .kubelet import KUBELET_DIR
from .ledger import Figures, Ledger
from .machine import GI, MI, Machine
from .pods import PODS, container, create, delete, manifest, settle
from .random_pods import GPU, NIC, random_pod
from .services import Agent
from .topology import PATIENCE, Recorder, Version, quantity
from .waiting import wait

MACHINE = Machine(nodes=3, cores_per_node=6, memory_per_node=16 * GI, hugepages_per_node={2 * MI: 512, GI: 2})

_NAMES = [f"pod-{letter}" for letter in "abcdefgh"]  # Few, so that they are used again.
_DEVICES = {
    GPU: {f"gpu-{index}": [index % 2] for index in range(6)},
    NIC: {"nic-0": [0], "nic-1": [1], "nic-2": [2], "nic-3": [2], "nic-shared": [1, 2]},
}


class Walk:
    def __init__(self, cluster: Cluster, agent: Agent, topology: Recorder, seed: int, flags: Sequence[str]) -> None:
        """With `flags` that hide the state files, the object may be lower than the ledger, within bounds."""
        self._cluster, self._agent, self._topology = cluster, agent, topology
        self._random, self._flags, self._exact = Random(seed), flags, not flags
        self._plugins = [cluster.plugin(resource, devices) for resource, devices in _DEVICES.items()]
        self._aligned = cluster.kubelet.checkpoint("config.yaml")["topologyManagerPolicy"] == "single-numa-node"
        self._truths: list[Figures] = []  # Each that has held since the last rest
        self._checked = 0

    def run(self, steps: int) -> None:
        self._agent.start(*self._flags)
        self._rest()
        moves = {
            self._change_pods: 30,
            self._change_health: 3,
            self._restart_agent: 2,
            self._restart_kubelet: 2,
        }
        for step in range(steps):
            print(f"step {step}")
            self._random.choices(list(moves), list(moves.values()))[0]()
            ledger = self._rest()
            if self._random.random() < 0.2:  # Not always, since an admission clears what ended pods left behind.
                self._ask_the_kubelet(ledger)
                self._rest()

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
            moves = [self._delete, self._force_delete, self._replace, self._replace]
        move = self._random.choice(moves)
        self._say(move.__name__.strip("_"), name)
        move(name)
        self._note_truth()

    def _create(self, name: str) -> None:
        pod = random_pod(self._random, name)
        for each in (*pod["spec"]["initContainers"], *pod["spec"]["containers"]):
            self._say(" ", *each.values())
        create(self._cluster, pod)
        status = wait(f"{name} at rest", lambda: _status_at_rest(self._cluster.api.get(f"{PODS}/{name}")), every=0.1)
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

    def _restart_agent(self) -> None:
        self._say("without the agent")
        self._random.choice([self._agent.kill, self._agent.stop])()
        self._change_pods()
        self._agent.start(*self._flags)

    def _restart_kubelet(self) -> None:
        cluster = self._cluster
        self._say("restart the kubelet")
        cluster.kubelet.kill()
        if (pods := cluster.api.items(PODS)) and self._random.random() < 0.3:
            self._say("  and meanwhile remove", name := self._random.choice(pods)["metadata"]["name"])
            self._remove_at_once(name)
        if self._random.random() < 0.3:
            self._say("  with a new agent")
            self._agent.kill()
            self._agent.start(*self._flags, ready=False)
        self._start_kubelet()
        for plugin in self._plugins:
            plugin.register()
        # It admits its pods again, oldest first, and may refuse some.
        create(cluster, manifest("newest", {"name": "app", "image": "app"}))
        settle(cluster, "newest", "Running")
        delete(cluster, "newest")
        self._wait_for_devices()
        self._agent.wait_ready()

    def _start_kubelet(self) -> None:
        """A kubelet can refuse its own state files, most often when memory spans zones. Then do as it says."""
        kubelet, logged = self._cluster.kubelet, len(self._cluster.kubelet.log)
        try:
            kubelet.start()
        except AssertionError:
            if "please drain node and remove policy state file" not in kubelet.log[logged:]:
                raise
            self._say("  it refuses its state files, so drain the node")
            for pod in self._cluster.api.items(PODS):
                self._remove_at_once(pod["metadata"]["name"])
            for path in KUBELET_DIR.glob("*_manager_state"):
                path.unlink()
            kubelet.start()

    def _remove_at_once(self, name: str) -> None:
        self._cluster.api.delete(f"{PODS}/{name}?gracePeriodSeconds=0")
        self._cluster.kubelet.runtime.finish(name)
        self._note_truth()

    def _wait_until_gone(self, name: str) -> None:
        def listed() -> list[str]:
            return [pod["name"] for pod in self._cluster.kubelet.pod_resources().get("podResources", [])]

        wait(f"{name} gone", lambda: not self._cluster.api.exists(f"{PODS}/{name}") and name not in listed(), every=0.1)

    def _wait_for_devices(self) -> None:
        def offered() -> set[str]:
            return {id_ for each in self._cluster.kubelet.allocatable().get("devices", []) for id_ in each["deviceIds"]}

        healthy = {name for plugin in self._plugins for name in plugin.devices.keys() - plugin.unhealthy}
        wait("the kubelet to hear of the devices", lambda: offered() == healthy, every=0.1)

    # Checks

    def _note_truth(self) -> Ledger:
        ledger = Ledger(self._cluster, self._plugins)
        self._truths.append(ledger.available())
        return ledger

    def _rest(self) -> Ledger:
        """The object must come to match the ledger, and must not have passed through anything higher."""
        deadline, matches = time.monotonic() + PATIENCE, 0
        while matches < 2:
            time.sleep(0.1)
            self._agent.require_running()
            ledger = self._note_truth()
            wrong = self._differences(self._topology.latest, ledger) if self._topology.versions else ["no object"]
            matches = 0 if wrong else matches + 1
            assert not wrong or time.monotonic() < deadline, "\n".join(wrong) + self._state_files()
        since, self._checked = self._checked, self._topology.mark()
        for resource in self._truths[-1]:
            highest = [max(each) for each in zip(*(truth[resource] for truth in self._truths), strict=True)]
            self._topology.never_above(resource, highest, since)
        del self._truths[:-1]
        return ledger

    def _differences(self, version: Version, ledger: Ledger) -> list[str]:
        grouped = {zone for block in ledger.spanning_blocks() for zone in block["numaAffinity"]}
        pairs = {"accounting": (version.attribute("accounting"), "exact" if self._exact else "estimated")}
        pairs |= {name: (version.per_zone(name, "allocatable"), each) for name, each in ledger.allocatable().items()}
        if self._exact:
            pairs["grouped"] = (
                {zone for zone in range(MACHINE.nodes) if version.attribute("memoryGroup", zone)},
                grouped,
            )
        wrong = [f"{what}: {found}, and right is {right}" for what, (found, right) in pairs.items() if found != right]
        margins = Counter() if self._exact else _unknowable(ledger)
        for resource, free in ledger.available().items():
            found = version.per_zone(resource)
            if not all(right - margins[resource] <= each <= right for each, right in zip(found, free, strict=True)):
                wrong.append(f"{resource} available: {found}, and right is {free} less up to {margins[resource]}")
        return wrong

    def _ask_the_kubelet(self, ledger: Ledger) -> None:
        """Checks the object, and this reading of the ledger, against admission itself."""
        version = self._topology.latest
        assert self._grants({"name": "probe", "image": "missing"})
        purged = Ledger(self._cluster).written_as_free()
        if not ledger.purge_order_matters():
            assert purged.items() <= ledger.available().items(), f"{purged} after a purge, {ledger.available()} before"
        if not self._aligned:
            return
        resource = self._random.choice(["cpu", "cpu", *ledger.available()])
        # Every pinned container needs some memory in its zone.
        offers = zip(version.per_zone(resource), version.per_zone("memory"), strict=True)
        most = max((amount for amount, memory in offers if memory >= MI), default=0)
        unit = {"memory": MI, "hugepages-2Mi": 2 * MI, "hugepages-1Gi": GI}.get(resource, 1)
        self._say("probe for", most, resource)
        if most:
            assert self._grants(_probe(resource, most)), f"the kubelet refused {most} {resource}"
        if self._exact:
            assert not self._grants(_probe(resource, most + unit)), f"the kubelet has more than {most} {resource}"

    def _grants(self, probe: dict) -> bool:
        """Whether the resource managers accept it. The node-wide totals, which say `OutOf...`, come after them."""
        create(self._cluster, manifest("probe", probe))
        status = settle(self._cluster, "probe", "Pending", "Failed")
        self._force_delete("probe")
        return status["phase"] == "Pending" or status["reason"].startswith("OutOf")

    def _state_files(self) -> str:
        pods = {pod["metadata"]["uid"]: pod["metadata"]["name"] for pod in Ledger(self._cluster).live_pods}
        files = [*KUBELET_DIR.glob("*_state"), *KUBELET_DIR.glob("device-plugins/*_checkpoint")]
        return "\n".join(["", str(pods), *(path.read_text() for path in files)])

    def _say(self, *words: object) -> None:
        """pytest shows these with a failure."""
        print(" ", time.strftime("%H:%M:%S", time.gmtime()), *words)


def _status_at_rest(pod: dict) -> dict | None:
    """The pod's status, once nothing more will happen to it unasked."""
    status = pod["status"]
    states = {each["name"]: each["state"] for key in status if key.endswith("ontainerStatuses") for each in status[key]}
    stuck = "running" in states.get("endless", {}) or any(
        state.get("waiting", {}).get("reason") in ("ErrImagePull", "ImagePullBackOff") for state in states.values()
    )
    return status if stuck or status["phase"] != "Pending" else None


def _unknowable(ledger: Ledger) -> Counter[str]:
    """How far an estimate may fall short: by what init containers asked for, and by memory that spans zones."""
    margins: Counter[str] = Counter()
    for block in ledger.spanning_blocks():
        margins[block["type"]] += block["size"]
    for pod in ledger.live_pods:
        for each in pod["spec"].get("initContainers", []):
            limits = {} if each.get("restartPolicy") else each["resources"]["limits"]
            margins.update({name: quantity(amount) for name, amount in limits.items() if not amount.endswith("m")})
    return margins


def _probe(resource: str, amount: int) -> dict:
    """Its image can't be pulled, so it is admitted and never starts."""
    return container("probe", "10m", "1Mi", {resource: amount}, image="missing")
