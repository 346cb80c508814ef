"""When the controller wakes the scheduler."""

import asyncio
import json
import subprocess
import sys
import time

import pytest

from nrt_operator.controller.schedule import Schedule
from nrt_operator.controller.waiting import Queue, watch_unbound_pods
from nrt_operator.controller.waker import PluginWaker
from nrt_operator.core.values.names import WAKE_ANNOTATION
from nrt_operator.service.health import Health

REJECTED = {"type": "PodScheduled", "status": "False", "message": "1 cannot align container"}


class OneObject:
    """An API server that has one of our objects."""

    def __init__(self, clock, **annotations):
        self.metadata = {"name": "worker", "resourceVersion": "1", "annotations": annotations}
        self.clock, self.writes = clock, []

    async def request(self, method, path, body=None, kind=None):
        if method == "PATCH":
            self.metadata["annotations"] |= body["metadata"]["annotations"]
            self.writes.append(self.clock())
        return {"items": [{"metadata": self.metadata}]}


def assemble(api, clock):
    health = Health()
    waker = PluginWaker(api, health, 5, clock, clock)
    return waker, watch_unbound_pods(Queue(health, waker.set_waiting), health)


def waiting(name):
    return {"metadata": {"uid": name}, "spec": {}, "status": {"conditions": [REJECTED]}}


def next_wakeup(waker, clock):
    clock.now += asyncio.run(waker.reconcile())
    asyncio.run(waker.reconcile())


def test_wake_ups_double_up_to_a_minute_and_start_over_with_a_new_pod():
    schedule, times = Schedule(5), []
    schedule.start_over(0)
    for _ in range(6):
        times.append(schedule.due)
        schedule.woken(schedule.due)
    assert times == [5, 15, 35, 75, 135, 195]
    schedule.start_over(196)
    schedule.start_over(200)  # A stream of new pods doesn't put it off.
    assert schedule.due == 201


def test_a_queue_that_drains_one_pod_a_wakeup_is_woken_every_period(clock):
    api = OneObject(clock)
    waker, pods = assemble(api, clock)
    for name in "abcde":
        pods.apply("ADDED", waiting(name))
    for name in "abcde":
        next_wakeup(waker, clock)
        pods.apply("DELETED", waiting(name))
    assert api.writes == [1005, 1010, 1015, 1020, 1025]
    assert asyncio.run(waker.reconcile()) is None


@pytest.mark.parametrize(
    "stamp", ["0001-01-01T00:00:00", "9999-12-31T23:59:59-23:59", "0001-01-01T00:00:00+23:59", "", "soon", "\ud800"]
)
def test_no_timestamp_in_the_object_stops_a_wakeup(clock, stamp):
    api = OneObject(clock, **{WAKE_ANNOTATION: stamp})
    waker, pods = assemble(api, clock)
    pods.apply("ADDED", waiting("a"))
    next_wakeup(waker, clock)
    assert api.metadata["annotations"] == {WAKE_ANNOTATION: "1970-01-01T00:16:45.000Z"}


def test_the_work_grows_in_proportion_to_the_pending_pods():
    def cpu_seconds(count):
        """With the one waiting pod last, where a search for it takes longest."""
        pods = [{"metadata": {"uid": str(number)}, "spec": {}} for number in range(count)] + [waiting("last")]
        page, health = json.dumps({"items": pods}).encode(), Health()
        cache, start = watch_unbound_pods(Queue(health, lambda _: None), health), time.process_time()
        cache.read_page(page, first=True)
        assert health.registry.get_sample_value("nrt_controller_waiting_pods") == 1
        return time.process_time() - start

    assert min(cpu_seconds(30_000) for _ in range(3)) < 40 * cpu_seconds(3_000)


def test_with_default_settings_the_controller_loads_neither_the_node_model_nor_the_watched_cluster():
    script = "import sys, nrt_operator.cli.controller, nrt_operator.controller.run; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not [name for name in modules if name.startswith(("nrt_operator.live", "nrt_operator.core.planning"))]
