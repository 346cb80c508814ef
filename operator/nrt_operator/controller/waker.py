"""Wakes the scheduler while pods wait on it.

The scheduler repairs its cache on a timer, but retries a rejected pod only when some object is
updated. Agents write only on change, so on a quiet cluster this is the update that it needs.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from datetime import datetime
from http import HTTPStatus

from prometheus_client import Counter

from nrt_operator.controller.schedule import Schedule
from nrt_operator.core.values import names
from nrt_operator.core.values.errors import ApiError
from nrt_operator.kube.client import MERGE_PATCH, ApiServer, Body, format_timestamp, ignoring
from nrt_operator.service.health import Health
from nrt_operator.service.loops import reconcile_forever

STUCK_SECONDS = 120.0

logger = logging.getLogger(__name__)


class PluginWaker:
    """A loop that updates a timestamp on one of our objects, on a `Schedule`, for as long as any pod waits."""

    def __init__(
        self,
        api: ApiServer,
        health: Health,
        period: float,
        clock: Callable[[], float] = time.monotonic,
        wall_clock: Callable[[], float] = time.time,
    ) -> None:
        self._api, self._health, self._clock, self._wall_clock = api, health, clock, wall_clock
        self._schedule = Schedule(period)
        self._waiting = 0
        self._changed = asyncio.Event()
        self._own_stamp: str | None = None
        self._wakeups = Counter("nrt_controller_wakeups", "Writes that woke the scheduler.", registry=health.registry)

    def why_stuck(self) -> str | None:
        due = self._schedule.due
        return "a wake-up is long overdue" if due and self._clock() - due > STUCK_SECONDS else None

    async def run(self) -> None:
        await reconcile_forever(self.reconcile, self._changed)

    async def reconcile(self) -> float | None:
        """Wakes the scheduler if that is due. Returns the seconds until the next time, or None if no pod waits."""
        schedule = self._schedule
        if schedule.due is not None and schedule.due <= self._clock():
            interval = schedule.interval
            schedule.woken(self._clock())  # First, so that a pod that arrives during the write starts it over.
            await self._wake(interval)
        return None if schedule.due is None else schedule.due - self._clock()

    def set_waiting(self, pods: int) -> None:
        """Takes the number of pods that wait on the plugin, each time that one begins or ceases to."""
        self._waiting = pods
        if pods:
            self._schedule.start_over(self._clock())
            self._changed.set()
        else:
            self._schedule.stop()
            self._health.report("wake", None)

    async def _wake(self, interval: float) -> None:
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
        now = format_timestamp(self._wall_clock())
        patch = {"metadata": {"resourceVersion": version, "annotations": {names.WAKE_ANNOTATION: now}}}
        path = f"{names.TOPOLOGIES_PATH}/{name}?fieldManager={names.CONTROLLER_FIELD_MANAGER}"
        with ignoring(HTTPStatus.CONFLICT):  # Another write came first, and woke the scheduler just as well.
            await self._api.request("PATCH", path, patch, MERGE_PATCH)
            self._own_stamp = now
            self._wakeups.inc()
            logger.info("woke the scheduler", extra={"object": name, "waiting_pods": self._waiting})

    def _woken_by_another(self, target: Body, seconds: float) -> bool:
        try:
            stamp = target["metadata"]["annotations"][names.WAKE_ANNOTATION]
            woken = datetime.fromisoformat(stamp).timestamp()
        except (KeyError, ValueError, OverflowError, OSError):  # Anyone who may edit the object can put anything there.
            return False
        # With some slack, since a write is stamped a moment after its timer fired.
        return stamp != self._own_stamp and abs(self._wall_clock() - woken) < 0.9 * seconds
