"""The controller's writes, as the API server's audit log has them, when the chart runs it under its own account."""

import itertools
import time

import pytest

from lab.api import TOPOLOGIES
from lab.chart import NAMESPACE
from lab.kubelet import NODE
from lab.pods import PODS, container, create, delete, manifest
from lab.services import Controller
from lab.topology import TOPOLOGY
from lab.waiting import wait

ACCOUNT = f"system:serviceaccount:{NAMESPACE}:nrt-operator-controller"
WOKEN_AT = "nrt-operator/woken-at"
PERIOD = 2.0
ALIGNMENT = "0/1 nodes are available: 1 cannot align container."


def reject(cluster, name, message=ALIGNMENT):
    """Leave a pod as a scheduler does that has found no node for it. Returns when."""
    create(cluster, manifest(name, container("a", 4), nodeName=None, schedulerName="topology-aware"))
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
    before = time.time()
    cluster.api.patch(f"{PODS}/{name}/status", {"status": {"conditions": [condition]}})
    return before


def writes(cluster, user):
    return [request for request in cluster.control_plane.requests(user) if request.is_write]


def wakeups(cluster, count, since):
    """The times of the first `count` writes after `since`."""

    def enough():
        times = [write.time for write in writes(cluster, ACCOUNT) if write.time > since]
        return times[:count] if len(times) >= count else None

    return wait(f"{count} wake-ups", enough)


def assert_gaps(times, periods):
    """A loaded machine can delay any write, which lengthens one gap and shortens the next."""
    gaps = [(later - earlier) / PERIOD for earlier, later in itertools.pairwise(times)]
    assert gaps == pytest.approx(periods, abs=0.6)


@pytest.mark.cluster(controllers=True)
def test_wakeups_thin_out_start_over_and_stop(cluster, release, topology):
    release.apply({"controller": {"config": {"wakePeriod": f"{PERIOD}s"}}})
    release.ready("agent")
    controller = release.ready("controller")

    reject(cluster, "too-big", "0/1 nodes are available: 1 Insufficient cpu.")
    time.sleep(1.5 * PERIOD)
    assert not writes(cluster, ACCOUNT), "no pod waits on the topology plugin"

    mark = topology.mark()
    start = reject(cluster, "first")
    assert_gaps([start, *wakeups(cluster, 3, start)], [1, 2, 4])
    start = reject(cluster, "second")
    assert_gaps([start, *wakeups(cluster, 1, start)], [1])
    assert controller.metric("nrt_controller_waiting_pods") == 2

    # The agent leaves the annotation alone: each wake-up is one new version, and it is still there.
    wait("four versions", lambda: topology.mark() >= mark + 4)
    stamps = [version.body["metadata"]["annotations"][WOKEN_AT] for version in topology.versions[mark:]]
    assert len(set(stamps)) == len(stamps)

    delete(cluster, "first")
    binding = {"metadata": {"name": "second"}, "target": {"kind": "Node", "name": NODE}}
    cluster.api.create(f"{PODS}/second/binding", binding)
    wait("no pod waiting", lambda: controller.metric("nrt_controller_waiting_pods") == 0)
    so_far = writes(cluster, ACCOUNT)
    time.sleep(3 * PERIOD)  # The next was due after two periods.
    assert writes(cluster, ACCOUNT) == so_far
    assert {(write.verb, write.uri.partition("?")[0]) for write in so_far} == {("patch", TOPOLOGY)}


def test_two_controllers_do_not_double_the_rate_or_touch_another_writers_object(cluster, agent, topology):
    foreign = {"apiVersion": "topology.node.k8s.io/v1alpha2", "kind": "NodeResourceTopology", "zones": []}
    stored = cluster.api.create(TOPOLOGIES, foreign | {"metadata": {"name": "a-node-of-another-updater"}})
    agent.start()
    controllers = [Controller(cluster, port) for port in (8081, 8082)]
    for controller in controllers:
        controller.start(f"--wake-period={PERIOD}s")

    mark = topology.mark()
    start = reject(cluster, "waiting")
    wait("three wake-ups", lambda: topology.mark() >= mark + 3)
    assert_gaps([start, *(version.seen for version in topology.versions[mark:])], [1, 2, 4])
    wait("counted", lambda: sum(each.metric("nrt_controller_wakeups_total") for each in controllers) == 3)
    assert cluster.api.get(f"{TOPOLOGIES}/a-node-of-another-updater") == stored


def test_a_wakeup_that_the_api_server_delays_does_not_cancel_the_next(cluster, agent, controller, topology):
    agent.start()
    controller.start(f"--wake-period={PERIOD}s")
    mark = topology.mark()
    start = reject(cluster, "waiting")
    wait("pod seen", lambda: controller.metric("nrt_controller_waiting_pods"))
    cluster.control_plane.apiserver.pause()
    time.sleep(1.5 * PERIOD)
    cluster.control_plane.apiserver.resume()

    wait("two wake-ups", lambda: topology.mark() >= mark + 2)
    assert topology.versions[mark + 1].seen - start < 5 * PERIOD  # It is due after three, and the third after seven.
