"""What one reconcile publishes, reports and asks for next."""

import asyncio
import json
from types import SimpleNamespace

import pytest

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
from nrt_operator.core.values.errors import ApiError, KubeletError
from nrt_operator.service.health import Health
from unit.snapshots import ledgers, snapshot


class Node:
    """A reconciler between a scanner and an API server that give what the test sets."""

    def __init__(self, clock):
        self.state, self.scan_error, self.write_error, self.stored = snapshot(ledgers=ledgers()), None, None, None
        settings, triggers, limiter = AgentSettings(node_name="worker"), Triggers(), RateLimiter(10, clock)
        self.health, self.view = Health(clock), ApiView(settings, triggers, lambda _: None)
        metrics, files = Metrics(self.health.registry), SimpleNamespace(renew=lambda: None, poll_seconds=None)
        publisher = Publisher(self, limiter, metrics, dry_run=False, clock=clock)
        parts = (files, self.view, self, publisher, limiter, self.health, metrics)
        self._reconciler = Reconciler(settings, triggers, *parts, on_write=lambda: None, clock=clock)

    def sync(self):
        for cache in self.view.caches:
            items = [{"metadata": {"name": "worker", "uid": "uid"}}] if cache.plural == "nodes" else []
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


def test_a_failed_scan_keeps_the_object_and_is_retried_less_and_less_often(node):
    node.reconcile()
    good, node.scan_error = node.stored, KubeletError("no kubelet")
    delays = [node.reconcile(ask_kubelet=False).requeue_after for _ in range(8)]
    assert delays[0] <= 0.05 < 1 <= delays[-1] <= 2
    assert (node.stored, node.health.why_not_ready()) == (good, ["no kubelet"])


def test_a_refused_write_pauses_for_as_long_as_the_server_asks(node):
    node.write_error = ApiError("busy", 429, retry_after=4)
    result = node.reconcile()
    assert (result.requeue_after, result.pause >= 4, node.health.why_not_ready()) == (0, True, ["busy"])


def test_a_refusal_is_counted_once_and_not_again_after_a_restart():
    def refused(name, reason):
        status = {"phase": "Failed", "reason": reason}
        return {"metadata": {"name": name, "uid": name}, "spec": {"containers": []}, "status": status}

    reasons = []
    view = ApiView(AgentSettings(node_name="worker"), Triggers(), print, on_refusal=reasons.append)
    pods = view.caches[0]
    pods.read_page(json.dumps({"items": [refused("before", "TopologyAffinityError")]}).encode(), first=True)
    for kind in ("ADDED", "MODIFIED", "DELETED"):
        pods.apply(kind, refused("now", "OutOfcpu"))
        pods.apply(kind, refused("evicted", "Evicted"))
    assert reasons == ["OutOf"]
