"""Every topology policy in both scopes, and each manager on or off."""

import pytest

from lab.machine import GI
from lab.pods import admits, container, manifest, run

pytestmark = pytest.mark.accounting

CPU_OFF = {"cpuManagerPolicy": "none"}
MEMORY_OFF = {"memoryManagerPolicy": "None", "reservedMemory": []}
LEGACY_NAMES = {
    ("none", "container"): "None",
    ("none", "pod"): "None",
    ("best-effort", "container"): "BestEffortContainerLevel",
    ("best-effort", "pod"): "BestEffortPodLevel",
    ("restricted", "container"): "RestrictedContainerLevel",
    ("restricted", "pod"): "RestrictedPodLevel",
    ("single-numa-node", "container"): "SingleNUMANodeContainerLevel",
    ("single-numa-node", "pod"): "SingleNUMANodePodLevel",
}


def free_in_ledger(cluster):
    """The CPUs and the memory that the kubelet's state files show as free in each zone."""
    pool = set()
    for part in cluster.kubelet.checkpoint("cpu_manager_state")["defaultCpuSet"].split(","):
        first, _, last = part.partition("-")
        pool.update(range(int(first), int(last or first) + 1))
    nodes = cluster.kubelet.checkpoint("memory_manager_state")["machineState"]
    return (
        [len(pool.intersection(cluster.machine.cpus(zone)) - {0}) for zone in (0, 1)],
        [nodes[zone]["memoryMap"]["memory"]["free"] for zone in "01"],
    )


def test_each_policy_and_scope_is_followed_across_restarts(cluster, agent, topology):
    agent.start()
    for number, ((policy, scope), legacy_name) in enumerate(LEGACY_NAMES.items()):
        cluster.kubelet.kill()
        cluster.kubelet.configure({"topologyManagerPolicy": policy, "topologyManagerScope": scope})
        cluster.kubelet.start()
        run(cluster, manifest(f"p{number}", container("a", 2, "3Gi"), container("b", 1, "1Gi")))
        cpus, memory = free_in_ledger(cluster)
        assert sum(cpus) == 31 - 3 * (number + 1)
        topology.expect("cpu", cpus)
        latest = topology.latest
        assert latest.per_zone("memory") == memory
        assert (latest.attribute("topologyManagerPolicy"), latest.attribute("topologyManagerScope")) == (policy, scope)
        assert latest.body["topologyPolicies"] == [legacy_name]
        has_placement = latest.attribute("topology.node.k8s.io/numaplacement-metadata") is not None
        assert has_placement == (policy == "single-numa-node")


def case(kubelet, *values):
    return pytest.param(*values, marks=pytest.mark.cluster(kubelet=kubelet), id="-".join(values[:2]))


@pytest.mark.parametrize(
    ("cpu_policy", "memory_policy", "cpus", "memory", "managed"),
    [
        case(CPU_OFF, "none", "Static", [16, 16], [24, 27], {"memory", "hugepages-1Gi", "hugepages-2Mi"}),
        case(MEMORY_OFF, "static", "None", [11, 16], [27, 27], {"cpu"}),
        case(CPU_OFF | MEMORY_OFF, "none", "None", [16, 16], [27, 27], set()),
    ],
)
def test_an_unmanaged_resource_is_wholly_free_or_omitted(
    cluster, agent, topology, cpu_policy, memory_policy, cpus, memory, managed
):
    run(cluster, manifest("p", container("a", 4, "2Gi")))
    agent.start()
    topology.expect("cpu", cpus)
    assert topology.latest.per_zone("memory") == [size * GI for size in memory]
    assert topology.latest.attribute("cpuManagerPolicy") == cpu_policy
    assert topology.latest.attribute("memoryManagerPolicy") == memory_policy
    assert topology.latest.attribute("accounting") == "exact"
    agent.stop()
    agent.start("--omit-unmanaged", "--topology-policies=false")
    topology.until("resources", lambda version: version.resources(), managed)
    assert "topologyPolicies" not in topology.latest.body


@pytest.mark.cluster(kubelet={"cpuManagerPolicyOptions": {"full-pcpus-only": "true"}, "reservedSystemCPUs": "0,16"})
def test_full_pcpus_only_is_stated_and_a_refused_pod_holds_nothing(cluster, agent, topology):
    agent.start()
    run(cluster, manifest("even", container("a", 4)))
    assert (
        run(cluster, manifest("odd", container("a", 2), container("b", 3)), "Failed")["reason"] == "SMTAlignmentError"
    )
    topology.expect("cpu", [10, 16])
    assert topology.latest.attribute("cpuManagerPolicyOptions") == "full-pcpus-only=true"
    assert topology.latest.attribute("threadsPerCore") == "2"
    run(cluster, manifest("fill", container("a", 16)))
    assert admits(cluster, container("a", 10))
