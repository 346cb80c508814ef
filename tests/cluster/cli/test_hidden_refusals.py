"""Refusals that the figures alone don't show. The real kubelet judges each answer."""

import grpc
import pytest

from cluster.commands import items, verdict
from lab.device_plugin import DevicePlugin
from lab.kubelet import NODE_PATH
from lab.pods import container, create, delete, manifest, run, settle
from lab.random_pods import GPU, NIC
from lab.waiting import wait


def assert_agreement(cluster, admits, *containers):
    pod = manifest("probe", *containers)
    said = verdict(cluster, pod)["kubelet"]
    create(cluster, pod)
    status = settle(cluster, "probe", "Running", "Failed")
    delete(cluster, "probe")
    assert (said["admits"], said["reason"]) == (admits, status.get("reason")), status
    assert (status["phase"] == "Running") == (admits == "yes")


def gpus(count):
    return {"name": "app", "image": "app", "resources": {"limits": {GPU: str(count)}}}


def break_devices(cluster, topology, plugin, unhealthy, left_by_zone):
    plugin.unhealthy = set(unhealthy)
    plugin.announce()
    topology.expect(GPU, left_by_zone, "allocatable")
    wait("the Node", lambda: cluster.api.get(NODE_PATH)["status"]["allocatable"][GPU] == str(sum(left_by_zone)))


def test_a_fraction_of_a_byte_and_a_resource_with_no_healthy_device(cluster, agent, topology):
    plugin = cluster.plugin(GPU, {"gpu-0": [0]})
    agent.start()
    assert_agreement(cluster, "no", container("app", 2, "1.1Gi"))
    assert_agreement(cluster, "yes", container("app", 2, "1.5Gi"))

    assert_agreement(cluster, "yes", gpus(0))
    break_devices(cluster, topology, plugin, ["gpu-0"], [0, 0])
    assert_agreement(cluster, "no", gpus(0))


@pytest.mark.cluster(kubelet={"topologyManagerPolicy": "restricted"})
def test_unhealthy_devices_count_towards_the_fewest_zones(cluster, agent, topology):
    plugin = cluster.plugin(GPU, {f"gpu-{number}": [number // 4] for number in range(8)})
    agent.start()
    break_devices(cluster, topology, plugin, ["gpu-0", "gpu-4"], [3, 3])

    assert_agreement(cluster, "no", gpus(4))
    assert_agreement(cluster, "yes", gpus(5))


def test_an_excluded_resource_is_not_taken_to_be_unpinned(cluster, agent):
    cluster.plugin(NIC, {"nic-0": [0], "nic-1": [1]})
    (config := cluster.dir / "config.yaml").write_text(f"excludeList: {{'*': [{NIC}, hugepages-2Mi]}}")
    agent.start(f"--config={config}")

    for more in ({NIC: 2}, {"hugepages-2Mi": "64Mi"}):
        said = verdict(cluster, manifest("pod", container("app", 2, more=more)))
        assert (said["fits"], "the object leaves it out" in said["cause"]) == ("unknown", True)


def test_a_device_on_two_zones_counts_once_in_the_nodes_total(cluster, agent):
    cluster.plugin(GPU, {"gpu-0": [0, 1], "gpu-1": [0, 1]})
    agent.start()

    assert items(cluster, "zones")[0]["resources"][GPU]["free"] == 2


class BrokenPlugin(DevicePlugin):
    def _allocate(self, request, context):
        context.abort(grpc.StatusCode.UNKNOWN, "the card does not answer")


def test_a_device_plugins_own_error_is_not_blamed_on_zones(cluster, agent, request):
    plugin = BrokenPlugin(GPU, {"gpu-0": [0]})
    request.addfinalizer(plugin.stop)
    plugin.register()
    wait("the device", lambda: cluster.api.get(NODE_PATH)["status"]["allocatable"][GPU] == "1")
    agent.start()
    run(cluster, manifest("app", gpus(1)), "Failed")

    (finding,) = (each for each in items(cluster, "doctor", code=1) if each["check"] == "refused")

    assert "refused 1 pod with UnexpectedAdmissionError (default/app)" in finding["message"]
    assert "the device plugin's own call failed" in finding["message"]
