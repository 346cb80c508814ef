"""What one reconcile publishes, reports and asks for next."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from lab.topology import Version
from nrt_operator.agent.api_view import ApiView
from nrt_operator.agent.metrics import Metrics
from nrt_operator.agent.publisher import Publisher
from nrt_operator.agent.rate_limiter import RateLimiter
from nrt_operator.agent.reconciler import CONFIRM_SECONDS, DEVICE_POLL_SECONDS, Reconciler, Result
from nrt_operator.agent.scanner import Scan
from nrt_operator.agent.settings import AgentSettings
from nrt_operator.agent.triggers import Triggers
from nrt_operator.core.accounting.snapshot import Ledgers
from nrt_operator.core.topology.document import Options, describe
from nrt_operator.core.values.errors import (
    ApiError,
    KubeletDownError,
    KubeletError,
    KubeletStartingError,
    OverLimitError,
)
from nrt_operator.service.health import Health
from unit.snapshots import GPU, grant, ledgers, pod, snapshot


class Node:
    """A reconciler between a scanner and an API server that give what the test sets."""

    def __init__(self, clock):
        self.state, self.scan_error, self.write_error, self.stored = snapshot(ledgers=ledgers()), None, None, None
        settings, triggers, limiter = AgentSettings(node_name="worker"), Triggers(), RateLimiter(10, clock)
        self.health, self.view = Health(clock), ApiView(settings, triggers, print, print, print)
        metrics, files = Metrics(self.health.registry), SimpleNamespace(renew=lambda: None, poll_seconds=None)
        publisher = self.publisher = Publisher(self, limiter, metrics, dry_run=False, clock=clock)
        parts = (files, self.view, self, publisher, limiter, self.health, metrics)
        self._reconciler = Reconciler(settings, triggers, *parts, on_write=lambda: None, clock=clock)

    def sync(self):
        for cache in self.view.caches:
            items = [{"metadata": {"name": "worker", "uid": "node-uid"}}] if cache.plural == "nodes" else []
            cache.read_page(json.dumps({"items": items}).encode(), first=True)

    def reconcile(self, ask_kubelet=True):
        return asyncio.run(self._reconciler.reconcile(ask_kubelet=ask_kubelet))

    def rescan(self, *_):
        if self.scan_error:
            raise self.scan_error
        return Scan(self.state, *describe(self.state, Options()))

    async def scan(self, *_):
        return self.rescan()

    async def request(self, method, path, body, kind):
        if self.write_error:
            raise self.write_error
        self.stored = body | {"metadata": body["metadata"] | {"resourceVersion": "1"}}
        return self.stored


@pytest.fixture
def node(clock):
    node = Node(clock)
    node.sync()
    return node


def test_nothing_is_published_before_the_lists_have_arrived(clock):
    node = Node(clock)
    assert (node.reconcile(), node.stored, node.health.why_not_ready()) == (Result(), None, ["starting"])


def test_a_quiet_node_comes_back_after_the_sleep_interval(node):
    assert node.reconcile() == Result(60, asked_kubelet=True)
    assert (node.stored["metadata"]["name"], node.health.why_not_ready()) == ("worker", [])


def test_a_scan_that_did_not_ask_the_kubelet_is_confirmed_soon(node):
    assert node.reconcile(ask_kubelet=False) == Result(CONFIRM_SECONDS)


def test_devices_are_polled_without_their_state_file(node):
    node.state = snapshot(ledgers=Ledgers())
    assert node.reconcile().requeue_after == DEVICE_POLL_SECONDS


@pytest.mark.parametrize(
    ("error", "reason"),
    [(KubeletDownError, "kubeletDown"), (KubeletStartingError, "kubeletStarting"), (OverLimitError, "overLimit")],
)
def test_a_failed_scan_marks_the_object_until_one_succeeds(node, error, reason):
    node.state = snapshot(ledgers=ledgers({"uid-p": {"a": grant("8")}}), pods=(pod("p"),))
    node.reconcile()
    good, node.scan_error = node.stored, error("no kubelet")
    node.reconcile()
    marked = Version(0, node.stored)
    assert (marked.attribute("untrusted"), node.health.why_not_ready()) == (reason, ["no kubelet"])
    # For readers that don't know the mark: nothing to place a pod on, and nothing to evict one by
    assert [marked.per_zone(name) for name in ("cpu", "memory", GPU)] == [[0, 0]] * 3
    assert (marked.attribute(f"devices/{GPU}"), marked.attribute("endedPods")) == ("0=2/2/0;1=2/2/0", "held")
    assert "numaplacement" in json.dumps(good)
    assert "numaplacement" not in json.dumps(node.stored)
    assert marked.per_zone("cpu", "allocatable") == [7, 8]
    node.scan_error = None
    node.reconcile()
    assert (node.stored, node.health.why_not_ready()) == (good, [])


def test_another_failure_marks_it_only_once_it_lasts_and_is_retried_less_and_less_often(node, clock):
    node.reconcile()
    good, node.scan_error = node.stored, KubeletError("rate limit")
    delays = [node.reconcile(ask_kubelet=False).requeue_after for _ in range(40)]
    assert delays[0] <= 0.1 < 1 <= delays[-1] <= 2
    assert node.stored == good
    clock.now += 0.5
    node.reconcile()
    assert Version(0, node.stored).attribute("untrusted") == "scanFailed"


def test_another_updaters_object_is_not_marked(node):
    node.publisher.observe({"metadata": {"name": "worker"}, "zones": []})
    node.scan_error = KubeletDownError("no kubelet")
    node.reconcile()
    assert node.stored is None


def test_a_refused_write_pauses_for_as_long_as_the_server_asks(node):
    node.write_error = ApiError("busy", 429, retry_after=4)
    result = node.reconcile()
    assert (result.requeue_after, result.pause >= 4, node.health.why_not_ready()) == (0, True, ["busy"])


def test_a_refusal_is_counted_once_and_not_again_after_a_restart():
    def refused(name, reason):
        status = {"phase": "Failed", "reason": reason}
        return {"metadata": {"name": name, "uid": name}, "spec": {"containers": []}, "status": status}

    reasons = []
    view = ApiView(
        AgentSettings(node_name="worker"), Triggers(), print, print, on_refusal=lambda each: reasons.append(each.reason)
    )
    pods = view.caches[0]
    pods.read_page(json.dumps({"items": [refused("before", "TopologyAffinityError")]}).encode(), first=True)
    for kind in ("ADDED", "MODIFIED", "DELETED"):
        pods.apply(kind, refused("now", "OutOfcpu"))
        pods.apply(kind, refused("evicted", "Evicted"))
        pods.apply(kind, refused("pooled", "EmptyPodSharedPoolError"))
        pods.apply(kind, refused("gated", "PodLevelResourcesNotSupported"))
    assert reasons == ["OutOf", "EmptyPodSharedPoolError", "PodLevelResourcesNotSupported"]
