"""The test bed itself: other tests trust what these show."""

import pytest

from lab.api import TOPOLOGIES
from lab.kubelet import NODE, NODE_PATH
from lab.machine import Machine
from lab.pods import PODS, admits, container, finish, manifest, run

GPU = "example.com/gpu"


@pytest.mark.accounting
def test_the_kubelet_aligns_pods_on_the_made_up_machine(cluster, version):
    assert cluster.api.get(NODE_PATH)["status"]["nodeInfo"]["kubeletVersion"].startswith(f"v{version}")
    assert admits(cluster, container("a", 16))
    assert not admits(cluster, container("a", 17))


@pytest.mark.cluster(machine=Machine(nodes=4, cores_per_node=2), kubelet={"reservedSystemCPUs": "0-1"})
def test_a_reset_leaves_nothing_of_the_last_node_and_keeps_the_control_plane(cluster):
    assert len(cluster.kubelet.allocatable()["cpuIds"]) == 14
    cluster.plugin(GPU, {"g0": [0]})
    run(cluster, manifest("job", container("a", 1), restartPolicy="Never"))
    finish(cluster, "job")
    run(cluster, manifest("holder", container("a", 2, more={GPU: 1})))
    cluster.api.create(
        TOPOLOGIES,
        {"apiVersion": "topology.node.k8s.io/v1alpha2", "kind": "NodeResourceTopology"}
        | {"metadata": {"name": NODE}, "zones": []},
    )
    apiserver = cluster.control_plane.apiserver.process

    cluster.reset(version=cluster.control_plane.version)

    assert cluster.control_plane.apiserver.process is apiserver
    assert cluster.api.items(PODS) == cluster.api.items(TOPOLOGIES) == []
    assert cluster.kubelet.pod_resources() == {}
    assert len(cluster.kubelet.allocatable()["cpuIds"]) == 31
    assert GPU not in cluster.api.get(NODE_PATH)["status"]["capacity"]
