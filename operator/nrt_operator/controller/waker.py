"""Wakes the scheduler while pods wait on it.

The scheduler repairs its cache on a timer, but retries a rejected pod only when some object is
updated. Agents write only on change, so on a quiet cluster this is the update that it needs.
"""

import asyncio
import logging
import time
from contextlib import suppress
from datetime import UTC, datetime

from prometheus_client import Counter, Gauge

from nrt_operator.controller.schedule import Schedule
from nrt_operator.controller.waiting import waits_on_topology
from nrt_operator.core.values import names
from nrt_operator.core.values.errors import ApiError
from nrt_operator.kube.client import MERGE_PATCH, ApiServer, Body
from nrt_operator.kube.watch_cache import WatchCache
from nrt_operator.service.health import Health

STUCK_SECONDS = 120.0

logger = logging.getLogger(__name__)


class Waker:
    def __init__(self, api: ApiServer, health: Health, period: float) -> None:
        self.pods = WatchCache("v1", "pods", "spec.nodeName=,status.phase=Pending", waits_on_topology, self._on_pod)
        self._api, self._health = api, health
        self._schedule = Schedule(period)
        self._changed = asyncio.Event()
        self._own_stamp: str | None = None
        self._wakeups = Counter("nrt_controller_wakeups", "Writes that woke the scheduler.", registry=health.registry)
        waiting = Gauge("nrt_controller_waiting_pods", "Pods that wait on the plugin.", registry=health.registry)
        waiting.set_function(lambda: sum(self.pods.items.values()))

    def why_stuck(self) -> str | None:
        due = self._schedule.due
        return "a wake-up is long overdue" if due and time.monotonic() - due > STUCK_SECONDS else None

    async def run(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(self._schedule.due):
                    await self._changed.wait()
            self._changed.clear()
            if self._schedule.due is not None and self._schedule.due <= time.monotonic():
                await self._wake()

    def _on_pod(self, waited: bool | None, waits: bool | None) -> None:
        self._health.started = True
        if waits and not waited:
            self._schedule.start_over(time.monotonic())
            self._changed.set()
        elif not any(self.pods.items.values()):
            self._schedule.stop()
            self._health.report("wake", None)

    async def _wake(self) -> None:
        interval = self._schedule.interval
        self._schedule.woken(time.monotonic())  # First, so that a pod that arrives during the write starts it over.
        try:
            target = await self._find_target()
            if target and not self._woken_by_another(target, interval):
                await self._touch(target)
        except ApiError as error:
            self._health.report("wake", error)
        else:
            self._health.report("wake", None)

    async def _find_target(self) -> Body | None:
        """Our first object by name, so that two controllers choose the same and see each other's timestamp."""
        query = f"labelSelector={names.MANAGED_BY_LABEL}={names.MANAGED_BY}&limit=1"
        page = await self._api.request("GET", f"{names.TOPOLOGIES_PATH}?{query}")
        return next(iter(page["items"]), None)

    async def _touch(self, target: Body) -> None:
        name, version = target["metadata"]["name"], target["metadata"]["resourceVersion"]
        now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        patch = {"metadata": {"resourceVersion": version, "annotations": {names.WAKE_ANNOTATION: now}}}
        path = f"{names.TOPOLOGIES_PATH}/{name}?fieldManager={names.CONTROLLER_FIELD_MANAGER}"
        try:
            await self._api.request("PATCH", path, patch, MERGE_PATCH)
        except ApiError as error:
            if error.status != 409:  # Another write came first, and woke the scheduler just as well.
                raise
        else:
            self._own_stamp = now
            self._wakeups.inc()
            logger.info("woke the scheduler", extra={"object": name, "waiting_pods": sum(self.pods.items.values())})

    def _woken_by_another(self, target: Body, seconds: float) -> bool:
        try:
            stamp = target["metadata"]["annotations"][names.WAKE_ANNOTATION]
            woken = datetime.fromisoformat(stamp)
        except (KeyError, ValueError):
            return False
        # With some slack, since a write is stamped a moment after its timer fired.
        return stamp != self._own_stamp and abs(time.time() - woken.timestamp()) < 0.9 * seconds
