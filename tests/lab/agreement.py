"""Sets the model beside the real kubelet, while seeded random pods come and go. `make agreement` runs it at length.

Each pod is judged twice: by a model that is read afresh, and by one that follows with `with_admitted` and `without`.
"""

import argparse
import re
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from random import Random

from nrt_operator.core.cluster.manifests import find_templates
from nrt_operator.core.cluster.nodes import parse_node, with_pods
from nrt_operator.core.cluster.requests import CountedPod, count_pod
from nrt_operator.core.planning.model import NodeModel
from nrt_operator.core.reports.verdict import Verdict, judge
from nrt_operator.core.topology.coverage import decode_coverage, pod_token
from nrt_operator.core.topology.portions import decode_portions
from nrt_operator.core.topology.reading import parse_topology
from nrt_operator.core.values.cpuset import parse_cpu_list

from . import sandbox, tools
from .cluster import Cluster
from .kubelet import NODE_PATH
from .ledger import Ledger
from .machine import GI, MI, Machine
from .pods import PODS, create, settle
from .random_pods import GPU, NIC, unstartable_pod
from .services import Agent
from .topology import Recorder
from .waiting import wait

MOST_UNDECIDED = 0.02


@dataclass(frozen=True)
class TwoSockets(Machine):
    """The even zones are in one socket and the odd ones in another, so neighbours by number are far apart."""

    def _files(self) -> Iterable[tuple[str, object]]:
        for path, text in super()._files():
            if path.endswith("/distance"):
                zone = int(path.split("/")[-2].removeprefix("node"))
                text = " ".join(str(10 if to == zone else 32 if (to - zone) % 2 else 12) for to in range(self.nodes))
            elif path.endswith(("/core_id", "/physical_package_id")):
                core = int(path.split("/")[-3].removeprefix("cpu")) % (self.nodes * self.cores_per_node)
                text = core if path.endswith("/core_id") else core // self.cores_per_node % 2
            elif path == "proc/cpuinfo":  # The kubelet counts the sockets here.
                text = re.sub(r"(physical id\t: )(\d+)", lambda found: f"{found[1]}{int(found[2]) % 2}", text)
            yield path, text


@dataclass(frozen=True)
class Setup:
    """A kubelet's settings and its machine."""

    policy: str
    scope: str
    zones: int
    options: tuple[str, ...] = ()  # The CPU manager's and the topology manager's
    pins_memory: bool = True

    def __str__(self) -> str:
        memory = () if self.pins_memory else ("no-memory-manager",)
        return "-".join((self.policy, self.scope, f"{self.zones}-zones", *self.options, *memory))

    def cluster_options(self) -> dict:
        kubelet = {"topologyManagerPolicy": self.policy, "topologyManagerScope": self.scope}
        for option in self.options:
            manager = "topology" if option == "prefer-closest-numa-nodes" else "cpu"
            kubelet.setdefault(f"{manager}ManagerPolicyOptions", {})[option] = "true"
        kubelet["featureGates"] = {"CPUManagerPolicyAlphaOptions": True}
        if not self.pins_memory:
            kubelet |= {"memoryManagerPolicy": "None", "reservedMemory": []}
        kind = TwoSockets if self.zones == 4 else Machine
        machine = kind(self.zones, cores_per_node=6, memory_per_node=16 * GI, hugepages_per_node={2 * MI: 512, GI: 2})
        return {"machine": machine, "kubelet": kubelet}


SETUPS = [
    Setup("single-numa-node", "container", 2),
    Setup("single-numa-node", "pod", 3),
    Setup("single-numa-node", "container", 3, ("full-pcpus-only",)),
    Setup("restricted", "container", 3),
    Setup("restricted", "pod", 2, ("full-pcpus-only",)),
    Setup("best-effort", "container", 2),
    Setup("best-effort", "pod", 3),
    Setup("none", "container", 2, ("full-pcpus-only",)),
    Setup("restricted", "container", 4, ("prefer-closest-numa-nodes", "align-by-socket"), pins_memory=False),
    Setup("restricted", "pod", 4, ("prefer-closest-numa-nodes",)),
    Setup("restricted", "pod", 4, ("align-by-socket",)),
    Setup("restricted", "container", 2, ("distribute-cpus-across-numa",), pins_memory=False),
    Setup("best-effort", "container", 4, ("prefer-closest-numa-nodes",)),
    Setup("best-effort", "pod", 2, ("distribute-cpus-across-cores",)),
    Setup("single-numa-node", "container", 4, ("strict-cpu-reservation",), pins_memory=False),
    Setup("single-numa-node", "pod", 2, ("prefer-align-cpus-by-uncorecache",)),
    Setup("none", "pod", 3),
    Setup("best-effort", "container", 4, pins_memory=False),
    Setup("best-effort", "container", 3, ("full-pcpus-only",)),
]


@dataclass
class Tally:
    """How the model's answers compare with what the kubelet did."""

    answers: Counter = field(default_factory=Counter)
    doubts: list[str] = field(default_factory=list)
    mistakes: list[str] = field(default_factory=list)
    followed: Counter = field(default_factory=Counter)  # The following model's answers


class _NoMemory(Ledger):
    """The state files of a kubelet whose memory manager is off."""

    def _memory(self, field: str) -> dict:
        return {}


class DeviceNode:
    """The kubelet with the agent beside it. Each zone has two GPUs, and one more is on the first two zones.

    Its network cards have no zone.
    """

    def __init__(self, cluster: Cluster, agent: Agent, topology: Recorder) -> None:
        self.cluster, self.topology, self.pods = cluster, topology, []
        zones = cluster.machine.nodes
        gpus = {f"gpu-{index}": [index % zones] for index in range(2 * zones)}
        self.gpus = cluster.plugin(GPU, gpus | {"gpu-wide": [0, 1]})
        cluster.plugin(NIC, {f"nic-{index}": [] for index in range(8)})
        agent.start()
        self.wait_for_the_object()

    def read(self) -> NodeModel:
        api = self.cluster.api
        (node,) = with_pods([parse_node(api.get(NODE_PATH))], map(count_pod, api.items(PODS)))
        return NodeModel.of(node, parse_topology(self._shown))

    def offer(self, pod: dict) -> str | None:
        """The kubelet's reason for refusing the pod, or None."""
        name = create(self.cluster, pod)["metadata"]["name"]
        status = settle(self.cluster, name, "Pending", "Failed")
        if status["phase"] == "Pending":
            self.pods.append(name)
            return None
        self.remove(name)
        return status["reason"]

    def remove(self, name: str) -> None:
        self.pods = [other for other in self.pods if other != name]
        self.cluster.api.delete(f"{PODS}/{name}?gracePeriodSeconds=0")
        listed = self.cluster.kubelet.pod_resources
        wait(f"{name} gone", lambda: all(pod["name"] != name for pod in listed().get("podResources", [])))

    def break_gpus(self, ids: Iterable[str]) -> None:
        """The others are healthy."""
        self.gpus.unhealthy = set(ids)
        self.gpus.announce()
        healthy = str(len(self.gpus.devices) - len(self.gpus.unhealthy))
        wait("the Node's GPUs", lambda: self.cluster.api.get(NODE_PATH)["status"]["allocatable"][GPU] == healthy)

    def misplaced(self, name: str, verdict: Verdict) -> list:
        """The containers whose CPUs or memory are not in the zones that the model named."""
        named = {place.container: place.zones for place in verdict.placements if place.aligned and place.zones}
        if not named:
            return []
        uid, machine = self.cluster.api.get(f"{PODS}/{name}")["metadata"]["uid"], self.cluster.machine
        cpus, memory = (
            self.cluster.kubelet.checkpoint(f"{manager}_manager_state").get("entries", {}).get(uid, {})
            for manager in ("cpu", "memory")
        )
        wrong = []
        for container, zones in named.items():
            given = parse_cpu_list(cpus.get(container, ""))
            found = {zone for zone in range(machine.nodes) if given & {*machine.cpus(zone)}}
            found |= {zone for block in memory.get(container, ()) for zone in block["numaAffinity"]}
            if not found <= set(zones):
                wrong.append((container, found, zones))
        return wrong

    def wait_for_the_object(self) -> None:
        """Keeps the version that is right: the write for a pod that came and went at once may still be on its way."""

        def current() -> dict | None:
            latest = self.topology.latest
            ledger = (_NoMemory if latest.attribute("memoryManagerPolicy") == "None" else Ledger)(
                self.cluster, [self.gpus]
            )
            free, live = ledger.available(), {pod_token(pod["metadata"]["uid"]) for pod in ledger.live_pods}
            names, zones = {token: token for token in live}, self.cluster.machine.nodes
            # A pod that was refused halfway can change a zone's group and leave every figure as it was.
            machine = self.cluster.kubelet.checkpoint("memory_manager_state").get("machineState") or {}
            groups = [zone.memory_group for zone in parse_topology(latest.body).zones]
            # The kubelet writes a pod's memory into its totals first. The figures are then final, and the portions not.
            holders = set(map(pod_token, ledger.holders()))
            right = (
                all(len(group) == len(machine[str(zone)]["cells"]) for zone, group in enumerate(groups) if group)
                and all(latest.per_zone(resource) == free[resource] for resource in free)
                and latest.per_zone(GPU, "allocatable") == ledger.allocatable()[GPU]
                and holders <= decode_coverage(latest.attribute("coveredPods")) <= live
                and all(each.pod for each in decode_portions(latest.attribute("podPortions"), names, zones))
            )
            return latest.body if right else None

        self._shown = wait("the object to show what is free", lambda: self.topology.versions and current())


def compare(node: DeviceNode, setup: Setup, seed: str, pods: int, tally: Tally) -> None:
    """Offers the kubelet that many pods, while others leave and GPUs fail and recover."""
    random, following, reason = Random(f"{seed} {setup}"), node.read(), None
    for number in range(pods):
        name, fresh = f"pod-{number}", node.read()
        if not _counts(fresh) <= _counts(following):
            # Memory that a refused pod had for a moment can shift the split within a group, and the model isn't told.
            if not (reason and any(len(zone.memory_group) > 1 for zone in fresh.topology.zones)):
                tally.mistakes.append(f"{setup}, before {name}: {_counts(fresh)} is none of {_counts(following)}")
            following = fresh
        wide = setup.policy == "best-effort" and setup.zones > 2
        pod = unstartable_pod(random, name, even="full-pcpus-only" in setup.options, wide=wide)
        counted, reason = _counted(pod), node.offer(pod)
        for model, answers in ((fresh, tally.answers), (following, tally.followed)):
            verdict = judge(counted, model, "none")
            said = verdict.kubelet
            answers[said.answer] += 1
            case = f"{setup}, {name}: {said}, kubelet {reason or 'admitted'}\n{_sketch(pod, verdict)}"
            if model is fresh and said.answer == "unknown":
                tally.doubts.append(case)
            elif fault := _fault(node, counted, verdict, reason):
                tally.mistakes.append(f"{case}\n  {fault}, when {'read afresh' if model is fresh else 'followed'}")
        if not reason:
            following = following.with_admitted(counted)
        while node.pods and random.random() < (0.5 if reason else 0.25):
            node.remove(leaving := random.choice(node.pods))
            following = following and following.without([f"default/{leaving}"])
        if random.random() < 0.08:
            gpus = sorted(node.gpus.devices)
            node.break_gpus(random.sample(gpus, random.choices([0, 1, 2, len(gpus)], [3, 4, 3, 1])[0]))
            following = None
        node.wait_for_the_object()
        if following is None or following.doubt:  # It couldn't tell, or isn't told of devices' health.
            following = node.read()


def _counted(pod: dict) -> CountedPod:
    (template,) = find_templates([pod], "the pod")
    return count_pod(template.body).named("default", pod["metadata"]["name"])


def _counts(model: NodeModel) -> set[str]:
    """What is free and which memory groups there are, in each state that the model allows."""
    return {str((state.free(), state.memory and state.memory.groups)) for state in model.states}


def _fault(node: DeviceNode, pod: CountedPod, verdict: Verdict, reason: str | None) -> str | None:
    said = verdict.kubelet
    if said.answer == "unknown":
        return None
    if (said.answer == "no") != bool(reason):
        return "wrong answer"
    # The managers come before the node-wide check, so its reason is certain only if theirs is.
    if said.reason not in (None, reason) and verdict.model.admission(pod).answer != "unknown":
        return "wrong reason"
    misplaced = node.misplaced(pod.pod.name, verdict)
    return f"in other zones: {misplaced}" if misplaced else None


def _sketch(pod: dict, verdict: Verdict) -> str:
    containers = (*pod["spec"]["initContainers"], *pod["spec"]["containers"])
    lines = [f"{part['name']} {part.get('restartPolicy', '')} {part['resources']}" for part in containers]
    for zone in verdict.topology.zones:
        free = {name: figures.available for name, figures in zone.resources.items()}
        lines.append(f"{zone.name} {free} {zone.memory_group}")
    return "\n".join(f"  {line}" for line in (*lines, verdict.topology.attributes[f"devices/{GPU}"]))


def main(arguments: argparse.Namespace) -> int:
    cluster, whole = Cluster(), Tally()
    setups = [setup for setup in SETUPS if arguments.only in str(setup)]
    for setup in setups:
        cluster.reset(version=arguments.version, **setup.cluster_options())
        topology, tally = Recorder(cluster.api), Tally()
        compare(
            DeviceNode(cluster, Agent(cluster), topology),
            setup,
            arguments.seed,
            -(-arguments.pods // len(setups)),
            tally,
        )
        topology.close()
        print(
            *(f"can't tell: {case}" for case in tally.doubts), *(f"WRONG: {case}" for case in tally.mistakes), sep="\n"
        )
        print(
            f"{setup}: {dict(tally.answers)}, followed {dict(tally.followed)}, {len(tally.mistakes)} wrong", flush=True
        )
        whole.answers += tally.answers
        whole.followed += tally.followed
        whole.mistakes += tally.mistakes
    undecided = whole.answers["unknown"] / whole.answers.total()
    print(
        f"{whole.answers.total()} pods: {dict(whole.answers)}, {len(whole.mistakes)} wrong, {undecided:.1%} undecided"
    )
    print(f"followed through the sequences: {dict(whole.followed)}")
    return int(bool(whole.mistakes) or undecided >= MOST_UNDECIDED)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, default=1200)
    parser.add_argument("--seed", default="0")
    parser.add_argument("--version", default=tools.NEWEST, help="of Kubernetes")
    parser.add_argument("--only", default="", help="the setups with this in their name")
    given = parser.parse_args()
    tools.install(given.version)
    sys.exit(sandbox.run(lambda: main(given)))
