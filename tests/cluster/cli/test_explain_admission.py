"""`nrt explain` against the real kubelet's admission, on seeded random pods. EXPLAIN_SEED picks other pods."""

import os
from collections import Counter
from random import Random

import pytest

from cluster.commands import verdict
from lab.ledger import Ledger
from lab.machine import GI, MI, Machine
from lab.pods import PODS, container, create, manifest, settle
from lab.waiting import wait
from nrt_operator.core.values.cpuset import parse_cpu_list

SEED = os.environ.get("EXPLAIN_SEED", "0")
DECIDED_PODS = int(os.environ.get("EXPLAIN_PODS", "25"))  # For each setup
GPU, NIC = "example.com/gpu", "example.com/nic"
WHOLE_CORES = {"cpuManagerPolicyOptions": {"full-pcpus-only": "true"}}
SETUPS = [
    ("single-numa-node", "container", 2, {}),
    ("single-numa-node", "pod", 3, {}),
    ("single-numa-node", "container", 3, WHOLE_CORES),
    ("restricted", "container", 3, {}),
    ("restricted", "pod", 2, WHOLE_CORES),
    ("best-effort", "container", 2, {}),
    ("best-effort", "pod", 3, {}),
    ("none", "container", 2, WHOLE_CORES),
]


def _case(policy, scope, zones, options):
    machine = Machine(zones, cores_per_node=6, memory_per_node=16 * GI, hugepages_per_node={2 * MI: 512, GI: 2})
    kubelet = {"topologyManagerPolicy": policy, "topologyManagerScope": scope, **options}
    name = f"{policy}-{scope}-{zones}-zones{'-whole-cores' if options else ''}"
    return pytest.param(name, marks=pytest.mark.cluster(machine=machine, kubelet=kubelet), id=name)


@pytest.mark.parametrize("setup", [_case(*setup) for setup in SETUPS])
def test_explain_agrees_with_the_kubelet(cluster, agent, topology, setup):
    random, node = Random(f"{SEED} {setup}"), Node(cluster, agent, topology)
    answers = Counter()
    while answers["yes"] + answers["no"] < DECIDED_PODS:
        pod = random_pod(random, f"pod-{answers.total()}", even="whole-cores" in setup)
        said = verdict(cluster, pod)
        print(pod["metadata"]["name"], pod["spec"]["initContainers"], pod["spec"]["containers"], said, sep="\n  ")
        answers[said["kubelet"]["admits"]] += 1
        assert answers["unknown"] <= DECIDED_PODS // 3, "too many pods are left undecided"
        if said["kubelet"]["admits"] != "unknown":
            assert node.offer(pod) == said["kubelet"]["reason"]
            assert node.misplaced(pod, said["containers"]) == []
            while node.pods and random.random() < (0.25 if said["fits"] == "yes" else 0.5):
                node.remove(random.choice(node.pods))
            node.wait_for_the_object()
    print("answers:", dict(answers))
    assert min(answers["yes"], answers["no"]) >= 3


@pytest.mark.parametrize(
    "spec",
    [
        pytest.param({"containers": [container("app", 6)]}, id="cpus"),
        pytest.param({"containers": [container("app", "500m", "11Gi")]}, id="memory"),
        pytest.param({"containers": [container("app", 2)], "initContainers": [container("init", 8)]}, id="init"),
    ],
)
def test_as_many_copies_are_admitted_as_explain_counts(cluster, agent, topology, spec):
    node = Node(cluster, agent, topology)
    said = verdict(cluster, manifest("copy", **spec))
    assert said["copiesExact"]
    assert said["copies"] > 1
    for each in (*spec["containers"], *spec.get("initContainers", ())):
        each["image"] = "missing"
    reasons = [node.offer(manifest(f"copy-{index}", **spec)) for index in range(said["copies"] + 1)]
    assert reasons[:-1] == [None] * said["copies"]
    assert reasons[-1] is not None


def random_pod(random, name, even):
    """Its images can't be pulled, so it keeps all that it was given and nothing changes after admission."""

    def some_container(name):
        cpu = random.choices(["300m", "1500m", 1, 2, 3, 4, 6, 10, 12, 14], [3, 1, 3, 6, 3, 4, 3, 1, 1, 1])[0]
        if even and isinstance(cpu, int) and random.random() < 0.85:
            cpu += cpu % 2
        memory = random.choices(["200Mi", "2Gi", "5Gi", "9Gi", "15Gi"], [8, 6, 3, 2, 1])[0]
        extras = {"hugepages-1Gi": random.choice(["1Gi", "1Gi", "3Gi"]), GPU: random.choice([0, 1, 1, 2, 3]), NIC: 1}
        chosen = {resource: amount for resource, amount in extras.items() if random.random() < 0.18}
        return container(name, cpu, memory, chosen, image="missing")

    first = [some_container(f"first-{index}") for index in range(random.choices([0, 1, 2], [6, 3, 1])[0])]
    first = [each | {"restartPolicy": "Always"} if random.random() < 0.4 else each for each in first]
    apps = [some_container(f"app-{index}") for index in range(random.choices([1, 2, 3], [7, 2, 1])[0])]
    if random.random() < 0.12:
        apps[0]["resources"]["requests"] = {"memory": "100Mi"}  # Burstable
    return manifest(name, *apps, initContainers=first)


class Node:
    """The kubelet, with two GPUs in each zone and network cards that have none, and the agent beside it."""

    def __init__(self, cluster, agent, topology):
        self.cluster, self.topology, self.pods = cluster, topology, []
        zones = cluster.machine.nodes
        self.gpus = cluster.plugin(GPU, {f"gpu-{index}": [index % zones] for index in range(2 * zones)})
        cluster.plugin(NIC, {f"nic-{index}": [] for index in range(8)})
        agent.start()

    def offer(self, pod):
        """The kubelet's reason for refusing the pod, or None."""
        name = create(self.cluster, pod)["metadata"]["name"]
        status = settle(self.cluster, name, "Pending", "Failed")
        if status["phase"] == "Pending":
            self.pods.append(name)
            return None
        print("  refused:", status["message"])
        self.remove(name)
        return status["reason"]

    def remove(self, name):
        self.pods = [each for each in self.pods if each != name]
        self.cluster.api.delete(f"{PODS}/{name}?gracePeriodSeconds=0")
        listed = self.cluster.kubelet.pod_resources
        wait(f"{name} gone", lambda: all(each["name"] != name for each in listed().get("podResources", [])))

    def misplaced(self, pod, placements):
        """The containers whose CPUs or memory are not in the zones that `explain` named."""
        aligned = {each["name"]: each["zones"] for each in placements if each["aligned"] and each["zones"]}
        if not aligned:
            return []
        uid = self.cluster.api.get(f"{PODS}/{pod['metadata']['name']}")["metadata"]["uid"]
        cpus, memory = (
            self.cluster.kubelet.checkpoint(f"{manager}_manager_state").get("entries", {}).get(uid, {})
            for manager in ("cpu", "memory")
        )
        machine, wrong = self.cluster.machine, []
        for name, named in aligned.items():
            zones = {
                zone for zone in range(machine.nodes) if parse_cpu_list(cpus.get(name, "")) & {*machine.cpus(zone)}
            }
            zones |= {zone for block in memory.get(name, ()) for zone in block["numaAffinity"]}
            if zones and {f"node-{zone}" for zone in zones} != set(named):
                wrong.append((name, zones, named))
        return wrong

    def wait_for_the_object(self):
        def current():
            free = Ledger(self.cluster, [self.gpus]).available()
            return all(self.topology.latest.per_zone(resource) == free[resource] for resource in free)

        wait("the object to show what is free", current)
