"""The figures against a real kubelet. It fills zone 0 first, where CPU 0 and 1 GiB are reserved."""

import json

import pytest

from lab.kubelet import NODE, NODE_PATH
from lab.machine import GI, Machine
from lab.pods import PODS, admits, container, delete, exists, finish, manifest, run
from lab.waiting import wait

pytestmark = pytest.mark.accounting

GPU, NIC, KVM = "example.com/gpu", "example.com/nic", "devices.kubevirt.io/kvm"
GPUS = {"g0": [0], "g1": [0], "g2": [1], "g3": [1]}
IDLE_MEMORY = [26 * GI, 27 * GI]


def test_an_idle_node_offers_all_but_what_is_reserved(cluster, agent, topology):
    agent.start()
    topology.expect("cpu", [15, 16])
    latest = topology.latest
    assert latest.per_zone("cpu", "capacity") == [16, 16]
    assert latest.per_zone("memory", "capacity") == [32 * GI, 32 * GI]
    assert latest.per_zone("memory") == latest.per_zone("memory", "allocatable") == IDLE_MEMORY
    assert latest.per_zone("hugepages-1Gi") == [4 * GI, 4 * GI]
    assert latest.per_zone("hugepages-2Mi") == [GI, GI]
    assert latest.body["zones"][1]["costs"] == [{"name": "node-0", "value": 21}, {"name": "node-1", "value": 10}]
    assert latest.attribute("accounting") == "exact"
    assert latest.body["metadata"]["ownerReferences"] == [
        {"apiVersion": "v1", "kind": "Node", "name": NODE, "uid": cluster.api.get(NODE_PATH)["metadata"]["uid"]}
    ]
    row = cluster.run("kubectl", "get", "nrt").stdout.splitlines()[1]
    assert row.split()[:4] == [NODE, "single-numa-node", "container", "15,16"]


def test_pinned_cpus_count_beside_a_shared_container(cluster, agent, topology):
    agent.start()
    run(cluster, manifest("vm", container("compute", 5), container("log", "500m")))
    topology.expect("cpu", [10, 16])
    topology.expect("memory", [24 * GI, 27 * GI])
    assert topology.latest.per_zone("cpu", "allocatable") == [15, 16]
    delete(cluster, "vm")
    topology.expect("cpu", [15, 16])


def test_a_pod_pending_on_an_image_pull_holds_its_gpus(cluster, agent, topology):
    cluster.plugin(GPU, GPUS)
    agent.start()
    run(cluster, manifest("stuck", container("a", 2, more={GPU: 2}, image="missing")), "Pending")
    topology.expect(GPU, [0, 2])
    topology.expect("cpu", [13, 16])


def test_succeeded_and_failed_pods_hold_nothing_and_their_cpus_count_once(cluster, agent, topology):
    agent.start()
    for name, code in (("succeeded", 0), ("failed", 1)):
        run(cluster, manifest(name, container("a", 4, "8Gi"), restartPolicy="Never"))
        topology.expect("memory", [18 * GI, 27 * GI])
        finish(cluster, name, code)
        topology.expect("memory", IDLE_MEMORY)
        topology.expect("cpu", [15, 16])
    run(cluster, manifest("next", container("a", 4)))
    topology.expect("cpu", [11, 16])


def test_a_burstable_vm_holds_its_gpu_and_kvm_is_in_no_zone(cluster, agent, topology):
    cluster.plugin(GPU, GPUS)
    cluster.plugin(KVM, {"k0": [], "k1": []})
    agent.start()
    resources = {"requests": {"cpu": "200m", "memory": "5Gi"}, "limits": {GPU: "1", KVM: "1"}}
    run(cluster, manifest("vm", {"name": "compute", "image": "app", "resources": resources}))
    topology.expect(GPU, [1, 2])
    assert topology.latest.per_zone(GPU, "allocatable") == [2, 2]
    assert topology.latest.per_zone("cpu") == [15, 16]
    assert topology.latest.per_zone("memory") == IDLE_MEMORY
    assert not any(KVM in each.resources() for each in topology.versions)


def test_held_hugepages_are_never_free_across_termination_and_a_kubelet_restart(cluster, agent, topology):
    pages, held = {"hugepages-1Gi": "3Gi"}, [GI, 4 * GI]
    agent.start()
    run(cluster, manifest("slow", container("a", 4, more=pages, image="stubborn"), terminationGracePeriodSeconds=600))
    topology.expect("hugepages-1Gi", held)
    mark = topology.mark()

    cluster.kubelet.kill()
    cluster.kubelet.start(api_server=False)  # It answers, but knows none of its pods.
    scans = agent.metric("nrt_scan_duration_seconds_count")
    wait("scans of that kubelet", lambda: agent.metric("nrt_scan_duration_seconds_count") > scans + 1)
    cluster.kubelet.restart()
    cluster.api.delete(f"{PODS}/slow")
    run(cluster, manifest("second", container("a", 2, more=pages)))
    topology.expect("hugepages-1Gi", [GI, GI])
    assert exists(cluster, "slow")
    topology.never_above("hugepages-1Gi", held, mark)

    delete(cluster, "slow", force=True)
    topology.expect("hugepages-1Gi", [4 * GI, GI])


def test_a_finished_init_container_keeps_its_cpus(cluster, agent, topology):
    agent.start()
    run(cluster, manifest("fill", container("a", 16)))
    run(cluster, manifest("p", container("a", 2), initContainers=[container("i", 10, "9Gi", image="done")]))
    topology.expect("cpu", [5, 0])
    topology.expect("memory", [25 * GI, 26 * GI])
    assert admits(cluster, container("a", 5))
    assert not admits(cluster, container("a", 6))


def test_a_finished_init_container_keeps_its_surplus_devices(cluster, agent, topology):
    cluster.plugin(GPU, {"g0": [0], "g1": [0]})
    agent.start()
    init = container("i", 1, more={GPU: 2}, image="done")
    run(cluster, manifest("p", container("a", 1, more={GPU: 1}), initContainers=[init]))
    topology.expect(GPU, [0, 0])
    assert not admits(cluster, container("a", 1, more={GPU: 1}))


def test_sidecars_and_static_pods_hold(cluster, agent, topology):
    agent.start()
    run(cluster, manifest("p", container("a", 2), initContainers=[container("s", 3) | {"restartPolicy": "Always"}]))
    topology.expect("cpu", [10, 16])
    static = manifest("static", container("a", 2), initContainers=[container("i", 4, image="done")])
    (cluster.kubelet.static_pods / "static.json").write_text(json.dumps(static))
    wait("mirror pod", lambda: exists(cluster, f"static-{NODE}"))
    topology.expect("cpu", [6, 16])


def test_a_static_pod_that_the_api_does_not_know_holds(cluster, agent, topology):
    agent.start()
    static = manifest("static", container("a", 2), initContainers=[container("i", 4, image="done")])
    static["metadata"]["namespace"] = "missing"  # So that no mirror pod can be made
    path = cluster.kubelet.static_pods / "static.json"
    path.write_text(json.dumps(static))
    topology.expect("cpu", [11, 16])
    assert cluster.api.items("/api/v1/pods") == []
    path.unlink()
    topology.expect("cpu", [15, 16])


def test_devices_count_in_each_of_their_zones_and_only_while_healthy(cluster, agent, topology):
    agent.start()
    cluster.plugin(NIC, {"n0": [0, 1], "n1": [0, 1]})
    gpus = cluster.plugin(GPU, GPUS)
    run(cluster, manifest("p", container("a", 1, more={GPU: 1, NIC: 1})))
    topology.expect(NIC, [1, 1])
    devices = cluster.kubelet.pod_resources()["podResources"][0]["containers"][0]["devices"]
    gpus.unhealthy = {"g3", *(each["deviceIds"][0] for each in devices if each["resourceName"] == GPU)}
    gpus.announce()
    topology.expect(GPU, [1, 1], "allocatable")
    topology.expect(GPU, [1, 1])


@pytest.mark.cluster(
    kubelet={"topologyManagerPolicy": "best-effort"}, machine=Machine(nodes=3, hugepages_per_node={GI: 0})
)
def test_memory_across_zones_is_split_as_in_the_kubelets_ledger(cluster, agent, topology):
    def ledger():
        nodes = cluster.kubelet.checkpoint("memory_manager_state")["machineState"]
        return [nodes[node]["memoryMap"]["memory"]["free"] for node in sorted(nodes)]

    agent.start()
    run(cluster, manifest("big", container("a", "100m", "40Gi")))
    run(cluster, manifest("fill", container("a", "100m", "31Gi")))
    run(cluster, manifest("small", container("a", "100m", "12Gi")))
    topology.expect("memory", [0, 11 * GI, GI])
    assert [topology.latest.attribute("memoryGroup", zone) for zone in range(3)] == ["node-0,node-1"] * 2 + [None]

    delete(cluster, "big")
    topology.expect("memory", [31 * GI, 20 * GI, GI])  # Not what `small` alone would have taken
    assert admits(cluster, {"name": "a", "image": "app"})  # An admission makes the kubelet catch up.
    assert ledger() == topology.latest.per_zone("memory")

    delete(cluster, "small")
    topology.until("group", lambda version: version.attribute("memoryGroup", 0), None)
