"""The kubelet fails. The object must be right within 5 s of its return."""

import contextlib
import shutil
import threading
import time
from itertools import groupby

import grpc
import pytest

from lab.busy_node import waiting_pod
from lab.fleet import complaint
from lab.kubelet import POD_RESOURCES
from lab.pods import PODS, container, create, delete, manifest, run, settle
from lab.services import SOCKET_ONLY, Extender, Scheduler
from lab.waiting import wait

BOUND = 5
both_modes = pytest.mark.parametrize("flags", [(), SOCKET_ONLY], ids=["state-files", "socket-only"])


@both_modes
def test_a_killed_kubelet_is_marked_at_once_and_caught_up_with(cluster, agent, topology, node, flags):
    node.start(*flags)
    node.outlast_the_kubelets_start()
    since = topology.mark()
    cluster.kubelet.kill()
    topology.expect_attribute("untrusted", "kubeletDown", within=1)
    delete(cluster, "leaver", force=True)
    agent.wait_unready("no kubelet is listening")
    cluster.kubelet.start()
    node.is_right_within(BOUND)
    marks = [mark for mark, _ in groupby(version.attribute("untrusted") for version in topology.versions[since:])]
    assert marks == ["kubeletDown", "kubeletStarting", None]


def test_a_pod_that_comes_during_a_restart_runs_a_few_seconds_after_it(cluster, agent, topology):
    """It needs the memory of an ended pod, which the new kubelet counts as held until its pod sources are ready."""
    agent.start()
    Extender(cluster).start()
    Scheduler(cluster).start(extender=True)
    for name in ("stays", "ended"):
        run(cluster, manifest(name, container("app", "100m", "20Gi"), nodeName=None))
    delete(cluster, "ended")
    cluster.kubelet.kill()
    topology.expect_attribute("untrusted", "kubeletDown")
    create(cluster, manifest("during", container("app", "100m", "20Gi"), nodeName=None))
    wait("a rejection", lambda: "kubelet is down" in complaint(cluster.api.get(f"{PODS}/during")))
    cluster.kubelet.start()
    started = time.monotonic()
    settle(cluster, "during", "Pending", "Running")
    assert time.monotonic() - started < 8


def test_a_new_agent_marks_the_object_that_it_finds(cluster, agent, topology, node):
    node.start()
    agent.kill()
    cluster.kubelet.kill()
    agent.start(ready=False)
    topology.expect_attribute("untrusted", "kubeletDown")
    assert topology.latest.per_zone("cpu") == [0, 0]


def test_a_kubelet_that_hangs_is_reported_and_caught_up_with(cluster, agent, node):
    node.start()
    cluster.kubelet.pause()
    create(cluster, waiting_pod("late", 5))
    agent.wait_unready("didn't answer")
    assert agent.get("/healthz")[0] == 200
    cluster.kubelet.resume()
    resumed = time.monotonic()
    settle(cluster, "late", "Pending")
    node.is_right_within(BOUND, resumed)


@both_modes
def test_a_kubelet_that_has_no_api_server_stays_marked(cluster, agent, topology, node, flags):
    node.start(*flags, "--sleep-interval=200ms")
    cluster.kubelet.kill()
    cluster.kubelet.start(api_server=False)
    node.outlast_the_kubelets_start()
    assert cluster.kubelet.pod_resources() == {}
    topology.expect_attribute("untrusted", "kubeletStarting")

    agent.kill()
    agent.start(*flags, ready=False)
    assert "keeper" not in agent.wait_unready("waiting for the kubelet to")
    assert topology.latest.attribute("untrusted") == "kubeletStarting"
    cluster.kubelet.restart()
    node.is_right_within(BOUND)


def test_managers_that_wait_for_the_runtime_are_not_taken_for_off(cluster, agent, node):
    """With neither state files nor a config, only the pods tell that the kubelet's empty answers are not its last."""
    node.start(*SOCKET_ONLY[:2], "--topology-manager-policy=single-numa-node", "--sleep-interval=200ms")
    cluster.kubelet.kill()
    cluster.kubelet.runtime.ready = False
    cluster.kubelet.start(api_server=False)
    node.outlast_the_kubelets_start()
    assert cluster.kubelet.allocatable() == {}
    node.was_never_overstated()
    agent.wait_unready("waiting for the kubelet's CPU manager")
    cluster.kubelet.runtime.ready = True
    cluster.kubelet.restart()
    node.is_right_within(BOUND)


def test_a_socket_is_found_again_when_its_whole_folder_is_replaced(cluster, agent, node):
    node.start()
    shutil.rmtree(POD_RESOURCES.parent)
    agent.wait_unready("no kubelet socket")
    node.add("late", 5)
    node.was_never_overstated()
    cluster.kubelet.restart()
    node.is_right_within(BOUND)
    POD_RESOURCES.unlink()
    agent.wait_unready("no kubelet socket", BOUND)


def test_a_new_agent_waits_for_the_kubelet(cluster, agent, topology, node):
    cluster.kubelet.kill()
    shutil.rmtree(POD_RESOURCES.parent)
    agent.start(ready=False)
    agent.wait_unready(f"no kubelet socket at {POD_RESOURCES}")
    assert topology.versions == []
    cluster.kubelet.start()
    node.is_right_within(BOUND)


@contextlib.contextmanager
def greedy_client():
    """Calls the kubelet as fast as it can, for a minute at most."""
    done, deadline = threading.Event(), time.monotonic() + 60

    def call_on():
        with grpc.insecure_channel(f"unix:{POD_RESOURCES}", [("grpc.default_authority", "localhost")]) as channel:
            call = channel.unary_unary("/v1.PodResourcesLister/List")
            while not done.is_set() and time.monotonic() < deadline:
                for answer in [call.future(b"", timeout=5) for _ in range(20)]:
                    answer.exception()

    thread = threading.Thread(target=call_on)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def test_a_rate_limit_that_another_client_uses_up_is_named(cluster, agent, node):
    node.start("--sleep-interval=200ms")
    with greedy_client():
        agent.wait_unready("rate limit is used up", 30)
        node.add("late", 5)
        node.was_never_overstated()
    node.is_right_within(BOUND)
