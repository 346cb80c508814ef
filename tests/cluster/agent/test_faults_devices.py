"""A device plugin fails."""

import sys
import time

import pytest

from lab.device_plugin import SOCKETS
from lab.kubelet import NODE_PATH
from lab.pods import container, manifest, run
from lab.services import SOCKET_ONLY, Agent
from lab.waiting import wait

GPU, KVM = "example.com/gpu", "example.com/kvm"
GPUS = {"g0": [0], "g1": [0], "g2": [1], "g3": [1]}


def gpus_in_status(cluster):
    return int(cluster.api.get(NODE_PATH)["status"]["allocatable"][GPU])


def test_a_plugin_that_dies_shows_before_the_nodes_next_status(cluster, topology, node):
    plugin, zoneless = node.plugin(GPU, GPUS), cluster.plugin(KVM, {"k0": []})
    cluster.kubelet.configure({"nodeStatusUpdateFrequency": "10s"})
    cluster.kubelet.restart()
    plugin.register()
    zoneless.register()
    node.start()
    wait("a status with the devices", lambda: gpus_in_status(cluster) == 4)
    node.outlast_the_kubelets_start()
    assert KVM not in topology.latest.resources()
    plugin.stop()
    zoneless.stop()
    topology.expect(GPU, [0, 0], within=1.5)
    # Or the scheduler would not check them.
    topology.until("the plugins' resources", lambda version: version.resources() >= {GPU, KVM}, True, within=1)
    plugin.register()
    zoneless.register()
    node.is_right_within(5)
    topology.until("the zoneless resource", lambda version: KVM in version.resources(), False)


@pytest.mark.cluster(kubelet={"nodeStatusUpdateFrequency": "10s"})
@pytest.mark.parametrize("end", ["it stops", "it crashes"])
def test_a_plugins_end_shows_where_the_kubelet_is_seldom_polled(cluster, topology, end):
    """As on a node with very many devices."""
    seldom = "from nrt_operator.agent import kubelet_triggers; kubelet_triggers.PLUGIN_POLL_SECONDS = 600"
    program = [sys.executable, "-c", f"{seldom}; from nrt_operator.__main__ import run; run()", "agent"]
    run(cluster, manifest("plugin", {"name": "app", "image": "app"}))
    Agent(cluster, program).start()
    plugin = cluster.plugin(GPU, GPUS)  # The Node's next status is now 10 s away.
    topology.expect(GPU, [2, 2])
    time.sleep(1)  # For the scans that follow that status
    if end == "it crashes":
        (SOCKETS / "example.com-gpu.sock").rename(SOCKETS / "left-behind")
    plugin.stop()
    if end == "it crashes":
        cluster.kubelet.runtime.finish("plugin", 137)
    topology.expect(GPU, [0, 0], within=5)


@pytest.mark.parametrize("flags", [(), SOCKET_ONLY], ids=["state-files", "socket-only"])
def test_devices_are_zero_from_a_kubelets_restart_until_their_plugin_returns(cluster, agent, topology, node, flags):
    plugin = node.plugin(GPU, GPUS)
    run(cluster, manifest("trainer", container("app", 1, more={GPU: 1})))
    node.start(*flags)
    cluster.kubelet.restart()
    topology.expect(GPU, [0, 0], within=5)

    # It may never return. Everything else goes on, also under a new agent.
    agent.kill()
    node.add("late", 5)
    agent.start(*flags)
    topology.until("free CPUs", lambda version: sum(version.per_zone("cpu")), 31 - 1 - 4 - 3 - 5)
    assert topology.latest.per_zone(GPU) == [0, 0]
    assert GPU in topology.latest.resources()

    plugin.register()
    node.is_right_within(5)
    assert sum(topology.latest.per_zone(GPU)) == 3


@pytest.mark.cluster(kubelet={"topologyManagerPolicy": "none"})
def test_devices_in_a_zone_that_does_not_exist_count_in_none(cluster, topology, node):
    node.start()
    node.plugin(GPU, {"real": [1], "far": [7], "negative": [-1], "half": [0, 9]})
    node.plugin("example.com/lost", {"far": [7]})
    node.is_right_within(5)
    assert topology.latest.per_zone(GPU, "capacity") == [1, 1]
    assert "example.com/lost" in topology.latest.resources()
    run(cluster, manifest("all", container("app", 1, more={GPU: 4}, image="missing")), "Pending")
    node.is_right_within(5)
    assert topology.latest.per_zone(GPU) == [0, 0]


def test_without_state_files_a_change_of_health_that_the_node_does_not_show_is_found(cluster, topology, node):
    plugin = node.plugin(GPU, GPUS)
    plugin.unhealthy = {"g0"}
    plugin.announce()
    wait("the Node's status", lambda: gpus_in_status(cluster) == 3)
    node.start(*SOCKET_ONLY)
    node.outlast_the_kubelets_start()
    plugin.unhealthy = {"g2"}
    plugin.announce()
    node.is_right_within(15)
