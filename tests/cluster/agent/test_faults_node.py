"""The node is in a state that nobody meant: stale mirror pods, a kubelet that doesn't purge, CPUs that go."""

import json
from pathlib import Path

import pytest
import yaml

from lab.kubelet import NODE, NODE_PATH
from lab.machine import GI, Machine
from lab.pods import PODS, admits, container, create, delete, finish, manifest, run, settle
from lab.waiting import wait

GPU = "example.com/gpu"


@pytest.mark.accounting
def test_a_mirror_pod_that_outlives_its_static_pod_stops_nothing_and_hides_no_return(cluster, agent, topology):
    static, mirror = manifest("s", container("app", 4, image="missing")), f"s-{NODE}"
    agent.start()
    file = cluster.kubelet.add_static_pod(static)
    settle(cluster, mirror, "Pending")
    cluster.api.patch(f"{PODS}/{mirror}", {"metadata": {"finalizers": ["example.com/keep"]}})
    wait("its worker to be counted", cluster.kubelet.static_pod_workers)
    file.unlink()
    topology.expect("cpu", [15, 16])

    agent.kill()
    run(cluster, manifest("big", container("app", 16, image="missing")), "Pending")
    agent.start()
    topology.expect("cpu", [15, 0])
    # A static pod that returns before the kubelet has forgotten it starts with no admission, and pins nothing.
    wait("the old pod's worker to go", lambda: not cluster.kubelet.static_pod_workers())
    cluster.kubelet.add_static_pod(static)
    topology.expect("cpu", [11, 0])
    assert "deletionTimestamp" in cluster.api.get(f"{PODS}/{mirror}")["metadata"]


def test_what_a_kubelet_with_an_unreadable_static_pod_keeps_is_not_offered(cluster, agent, topology):
    broken = cluster.dir / "static.yaml"
    broken.write_text("not: [a pod")
    cluster.kubelet.configure({"staticPodPath": str(broken)})
    cluster.kubelet.restart()
    agent.start()
    run(cluster, manifest("fill", container("app", 16, image="missing")), "Pending")
    run(cluster, manifest("job", container("app", 10, "8Gi"), restartPolicy="Never"))
    topology.expect("cpu", [5, 0])
    since = topology.mark()
    finish(cluster, "job")
    topology.expect_attribute("endedPods", "held")
    assert topology.latest.per_zone("memory") == [18 * GI, 26 * GI]
    assert "staticPodPath" in agent.log
    create(cluster, manifest("refused", container("app", 6)))
    # Such a kubelet reports no refusal and completes no deletion, so only its log tells.
    wait("the refusal", lambda: 'pod="default/refused" reason="TopologyAffinityError"' in cluster.kubelet.log)
    delete(cluster, "refused", force=True)
    topology.never_above("cpu", [5, 0], since)

    broken.unlink()
    cluster.kubelet.restart()
    topology.expect_attribute("endedPods", None, within=30)
    topology.expect("cpu", [15, 0])
    assert admits(cluster, container("app", 15))


def test_a_cpu_that_goes_offline_shows_within_10_s_and_threads_per_core_stay(agent, topology, node):
    agent.start()
    node.outlast_the_kubelets_start()
    Path("/sys/devices/system/cpu/online").write_text("0-30\n")  # The lab's own file
    topology.expect("cpu", [15, 15], within=10)
    assert {version.attribute("threadsPerCore") for version in topology.versions} == {"2"}


def test_a_resource_that_moves_to_dra_is_no_longer_listed(cluster, agent, topology, node):
    cluster.control_plane.apiserver.kill()
    cluster.control_plane.start_apiserver("--feature-gates=DRAExtendedResource=true")
    plugins = [cluster.plugin(name, {"d0": [0], "d1": [1]}) for name in (GPU, "example.com/nic")]
    run(cluster, manifest("old", container("app", 1, more={GPU: 1}, image="missing")), "Pending")
    agent.start()
    gpu_class = {"metadata": {"name": "gpu"}, "spec": {"extendedResourceName": GPU}}
    cluster.api.create("/apis/resource.k8s.io/v1/deviceclasses", gpu_class)
    assert GPU in topology.latest.resources()
    for plugin in plugins:
        plugin.stop()
    topology.until(
        "devices", lambda version: {name for name in version.resources() if "/" in name}, {"example.com/nic"}
    )
    assert cluster.api.get(NODE_PATH)["status"]["allocatable"][GPU] == "0"

    plugins[0].register()
    topology.expect(GPU, [1, 1], "allocatable")


@pytest.mark.cluster(machine=Machine(3, 6, 16 * GI, {}), kubelet={"topologyManagerPolicy": "best-effort"})
def test_memory_groups_are_the_kubelets_own_after_a_pod_came_and_went(cluster, agent, topology):
    agent.start()
    wide = container("a", 14, "5Gi", image="missing"), container("b", 10, "1Gi", image="missing")
    run(cluster, manifest("wide", *wide), "Pending")
    run(cluster, manifest("visitor", container("a", 4, image="missing")), "Pending")
    delete(cluster, "visitor", force=True)
    assert admits(cluster, {"name": "purge", "image": "app"})
    state = cluster.kubelet.checkpoint("memory_manager_state")
    cells = [state["machineState"][str(zone)]["cells"] for zone in range(3)]
    (pod,) = state["entries"].values()
    assert any(cells[zone] != block["numaAffinity"] for (block,) in pod.values() for zone in block["numaAffinity"])
    spanned = {zone for (block,) in pod.values() if len(block["numaAffinity"]) > 1 for zone in block["numaAffinity"]}
    right = {zone: ",".join(f"node-{member}" for member in cells[zone]) for zone in spanned}
    topology.until("groups", lambda version: {zone: version.attribute("memoryGroup", zone) for zone in spanned}, right)


def test_a_config_with_the_oddities_that_the_kubelet_takes_is_read_as_it_reads_it(cluster, agent, topology):
    file, drop_ins = cluster.kubelet.config_file, Path(f"{cluster.kubelet.config_file}.d")
    cluster.kubelet.kill()
    # The lab's empty list would be lost when drop-ins are merged.
    body = yaml.safe_dump(json.loads(file.read_text()) | {"enforceNodeAllocatable": ["none"]})
    file.write_text(
        f"{body}topologyManagerPolicy:\trestricted\t\ntopologyManagerScope: pod\n"
        "cpuManagerPolicyOptions: {full-pcpus-only: 'true'}\n---\ntopologyManagerPolicy: none\n"
    )
    drop_ins.mkdir()
    (drop_ins / "10.conf").write_text(
        "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
        "topologyManagerScope: null\ncpuManagerPolicyOptions: {full-pcpus-only: null}\n"
    )
    cluster.kubelet.start(f"--config-dir={drop_ins}")
    running = cluster.kubelet.ask("/configz")["kubeletconfig"]
    agent.start()
    topology.expect_attribute("policyOptions", "known")
    for key, value in {
        "topologyManagerPolicy": "restricted",
        "topologyManagerScope": "container",
        "cpuManagerPolicyOptions": None,
    }.items():
        assert topology.latest.attribute(key) == (running.get(key) or None) == value
