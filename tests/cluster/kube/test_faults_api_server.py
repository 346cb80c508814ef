"""The API server fails. The bound on recovery is the longest back-off, 30 s."""

import time
from itertools import pairwise

import pytest

from lab.control_plane import CRD
from lab.kubelet import NODE
from lab.pods import PODS, delete, exists, settle
from lab.proxy import Proxy
from lab.services import SERVICE_ACCOUNT
from lab.topology import TOPOLOGY
from lab.waiting import wait

BOUND = 30
WATCHED = ("pods", "nodes", "noderesourcetopologies")


@pytest.fixture
def proxy(cluster, node):
    """The agent runs behind it."""
    proxy = Proxy(cluster.control_plane)
    node.start(env=proxy.environment)
    wait("three watches", lambda: len(proxy.watches) == len(WATCHED))
    yield proxy
    proxy.close()


def test_the_agent_outlives_the_api_server_and_a_new_one_waits_for_it(cluster, agent, node):
    node.start()
    cluster.control_plane.apiserver.kill()
    agent.wait_unready("can't reach the API server")
    assert agent.get("/healthz")[0] == 200
    cluster.control_plane.start_apiserver()
    returned = time.monotonic()
    delete(cluster, "leaver", force=True)
    node.is_right_within(BOUND, returned)

    delete(cluster, "keeper", force=True)
    agent.kill()
    cluster.control_plane.apiserver.kill()
    agent.start(ready=False)
    agent.wait_unready("can't reach the API server")
    cluster.control_plane.start_apiserver()
    node.is_right_within(BOUND)


def test_a_refused_token_is_read_again(agent, node):
    node.start()
    token = (SERVICE_ACCOUNT / "token").read_text()
    (SERVICE_ACCOUNT / "token").write_text("expired")
    node.add("late", 5)
    assert "check the token" in agent.wait_unready("answered 401")
    node.was_never_overstated()
    (SERVICE_ACCOUNT / "token").write_text(token)
    node.is_right_within(BOUND)


def test_rights_that_return_are_used(cluster, agent, node):
    node.start()
    cluster.control_plane.revoke("agent")
    node.add("late", 5)
    assert "check the RBAC rules" in agent.wait_unready("answered 403")
    node.was_never_overstated()
    cluster.control_plane.grant("agent")
    node.is_right_within(BOUND)


@pytest.mark.parametrize("status", [409, 500, 503])
def test_what_changed_while_every_request_was_refused_is_published(cluster, agent, node, proxy, status):
    proxy.refuse(status)
    proxy.end_watches()
    delete(cluster, "leaver", force=True)
    node.add("late", 5)
    agent.wait_unready(f"answered {status} to PATCH")
    agent.wait_unready(f"answered {status} to GET")
    node.was_never_overstated()
    proxy.heal()
    node.is_right_within(BOUND)


def test_a_busy_node_waits_as_long_as_a_429_asks(agent, node, proxy):
    began = time.monotonic()
    proxy.refuse(429, retry_after=2)
    for index in range(3):
        node.add(f"late-{index}", 1)
    agent.wait_unready("answered 429")
    node.was_never_overstated()
    proxy.heal()
    node.is_right_within(BOUND)
    refused, following, *_ = proxy.times("write", NODE, began)
    assert following - refused >= 2


def test_retries_that_begin_together_drift_apart(node, proxy):
    began = time.monotonic()
    proxy.refuse(503)
    proxy.end_watches()
    node.add("late", 5)
    streams = [("write", NODE), *(("watch", resource) for resource in WATCHED)]
    wait("six tries of each", lambda: all(len(proxy.times(*each, began)) >= 6 for each in streams))
    delays = [[later - earlier for earlier, later in pairwise(proxy.times(*each, began)[:6])] for each in streams]
    assert all(each[-1] > 1.5 for each in delays)
    # By chance alone, about one run in a million has all four within 0.1 s of each other each time.
    assert max(max(turn) - min(turn) for turn in zip(*delays, strict=True)) > 0.1


@pytest.mark.parametrize("status", [410, 500])
def test_a_pod_deleted_before_a_watch_ends_in_an_error_event_is_released(cluster, agent, node, proxy, status):
    proxy.drop_events()  # So only a new list can tell of it.
    delete(cluster, "leaver", force=True)
    proxy.end_watches(status)
    node.is_right_within(BOUND)
    proxy.heal()
    proxy.end_watches()
    delete(cluster, "keeper", force=True)
    node.is_right_within(BOUND)
    assert "Traceback" not in agent.log


def test_a_watch_that_fails_while_another_is_connecting_starts_again(cluster, agent, node, proxy):
    proxy.refuse(503, ("watch",))
    proxy.end_watches(only="nodes")
    agent.wait_unready("answered 503")
    proxy.drop_events()
    delete(cluster, "leaver", force=True)
    began = time.monotonic()
    proxy.end_watches(500, only="pods")
    wait("a new list", lambda: proxy.times("list", "pods", began), 5)
    proxy.heal()
    node.is_right_within(BOUND)
    assert "Traceback" not in agent.log


def test_a_watch_that_is_refused_with_410_starts_from_a_new_list(cluster, agent, topology, node, proxy):
    proxy.drop_events()
    delete(cluster, "leaver", force=True)
    proxy.refuse(410, ("watch",))
    proxy.end_watches()
    topology.expect("cpu", [11, 16], within=BOUND)
    proxy.heal()
    node.is_right_within(BOUND)


@pytest.mark.parametrize("status", [None, 410])
def test_watches_that_end_at_once_are_not_renewed_in_a_tight_loop(cluster, node, proxy, status):
    began = time.monotonic()
    proxy.end_watches(status, new_ones_too=True)
    wait("five watches", lambda: len(proxy.times("watch", "pods", began)) >= 5)
    assert proxy.times("watch", "pods", began)[4] - began > 1.5
    proxy.heal()
    delete(cluster, "leaver", force=True)
    node.is_right_within(BOUND)


def test_a_connection_that_dies_silently_is_noticed_within_45_s(cluster, agent, node, proxy):
    proxy.go_silent()
    began = time.monotonic()
    delete(cluster, "leaver", force=True)
    wait("the agent to notice", lambda: "went silent" in agent.log, 45 - (time.monotonic() - began), every=0.2)
    node.is_right_within(BOUND)


def test_the_object_returns_with_its_crd(cluster, agent, node):
    node.start()
    cluster.api.delete(CRD)
    agent.wait_unready("is not installed")
    node.add("late", 5)
    node.was_never_overstated()
    cluster.control_plane.install_crd()
    node.is_right_within(5)

    # The watch on the object works again too.
    deleted = cluster.api.delete(TOPOLOGY)["details"]["uid"]
    wait("a new object", lambda: cluster.api.get(TOPOLOGY)["metadata"]["uid"] != deleted, 5)


def test_a_new_agent_waits_for_the_crd(cluster, agent, node):
    cluster.api.delete(CRD)
    wait("the CRD to go", lambda: not cluster.api.exists(CRD))
    agent.start(ready=False)
    assert "install the chart" in agent.wait_unready("the CRD noderesourcetopologies.topology.node.k8s.io")
    cluster.control_plane.install_crd()
    node.is_right_within(5)


def test_another_kopf_operators_finalizer_survives(cluster, agent, node):
    finalizers = ["kopf.zalando.org/KopfFinalizerMarker"]
    node.start()
    cluster.api.patch(f"{PODS}/leaver", {"metadata": {"finalizers": finalizers}})
    cluster.api.delete(f"{PODS}/leaver")
    settle(cluster, "leaver", "Failed")
    node.is_right_within(5)
    assert agent.stop() == 0
    agent.start()
    node.is_right_within(5)
    assert exists(cluster, "leaver")
    assert cluster.api.get(f"{PODS}/leaver")["metadata"]["finalizers"] == finalizers
    assert [write for write in agent.writes() if "/noderesourcetopologies/" not in write] == []
