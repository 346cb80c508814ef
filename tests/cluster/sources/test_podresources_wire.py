"""Replies that our kubelets can't give: those of newer ones, and very large ones."""

import pytest

from lab.machine import GI, MI
from lab.scripted_kubelet import ScriptedKubelet, claim, listed_container, listed_pod, memory_block
from lab.services import SOCKET_ONLY

IDLE_MEMORY = [26 * GI, 27 * GI]


@pytest.fixture
def kubelet(cluster, agent):
    """The agent polls it."""
    kubelet = ScriptedKubelet(cluster.dir / "scripted.sock")
    agent.start(*SOCKET_ONLY, f"--podresources-socket={kubelet.socket}", "--sleep-interval=500ms")
    yield kubelet
    kubelet.stop()


def reply_of(size, cpus):
    """The pod that holds CPUs comes last, so a reply that is cut short would lose it."""

    def reply(padding):
        large = listed_container("app", claims=[claim("gpus", "gpu.example.com", "worker", "gpu-0", "x" * padding)])
        return listed_pod("large", large) + listed_pod("last", listed_container("app", cpus))

    data = reply(size - (len(reply(size)) - size))
    assert len(data) == size
    return data


def test_what_a_pod_holds_as_a_whole_counts_once(kubelet, topology):
    pinned = listed_container("pinned", [8, 9], [memory_block("memory", GI, 1)])
    sharing = listed_container("sharing", [10, 11, 24], [memory_block("memory", 3 * GI, 1)])
    pool = [memory_block("memory", 4 * GI, 1), memory_block("hugepages-1Gi", GI, 0)]
    kubelet.reply = listed_pod("pooled", pinned, sharing, cpus=[8, 9, 10, 11, 24, 25], memory=pool)
    topology.expect("cpu", [15, 10])
    assert topology.latest.per_zone("memory") == [IDLE_MEMORY[0], IDLE_MEMORY[1] - 4 * GI]
    assert topology.latest.per_zone("hugepages-1Gi") == [3 * GI, 4 * GI]


def test_dra_devices_have_a_holder_and_no_zone(kubelet, topology):
    topology.expect("memory", IDLE_MEMORY)
    resources = topology.latest.resources()
    claims = [claim("gpus", "gpu.example.com", "worker", "gpu-0")]
    kubelet.reply = listed_pod("trainer", listed_container("app", [1, 2], claims=claims))
    topology.expect("cpu", [13, 16])
    assert topology.latest.resources() == resources
    assert (
        "gpus/gpu.example.com/worker/gpu-0" in topology.latest.body["metadata"]["annotations"]["nrt-operator/holders"]
    )


def test_replies_of_up_to_32_mib_are_read_and_a_larger_one_is_refused_by_name(kubelet, agent, topology):
    kubelet.reply = reply_of(4 * MI + 1, [1])
    topology.expect("cpu", [14, 16])
    kubelet.reply = reply_of(32 * MI, [1, 2])
    topology.expect("cpu", [13, 16])

    mark = topology.mark()
    kubelet.reply = reply_of(32 * MI + 1, [1, 2])
    agent.wait_unready("the kubelet's reply is larger than the limit of 32MiB")
    topology.expect_attribute("untrusted", "overLimit")
    assert agent.get("/healthz")[0] == 200
    kubelet.reply = listed_pod("last", listed_container("app", [1, 2, 3]))
    topology.expect("cpu", [12, 16], within=5)
    topology.never_above("cpu", [13, 16], mark)
    agent.wait_ready(5)


def test_a_reply_that_is_no_protobuf_marks_the_object(kubelet, agent, topology):
    kubelet.reply = held = listed_pod("holder", listed_container("app", [1, 2]))
    topology.expect("cpu", [13, 16])
    kubelet.reply = held[:-1]
    agent.wait_unready("doesn't speak the podresources API")
    topology.expect_attribute("untrusted", "scanFailed")
    kubelet.reply = held
    agent.wait_ready(5)
    topology.expect("cpu", [13, 16])
