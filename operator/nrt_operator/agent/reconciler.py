"""The agent's one loop: wait for a reason to look, scan, and publish what has changed."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from nrt_operator.agent.api_view import ApiView
from nrt_operator.agent.file_triggers import FileTriggers
from nrt_operator.agent.metrics import Metrics
from nrt_operator.agent.publisher import Publisher
from nrt_operator.agent.rate_limiter import RateLimiter
from nrt_operator.agent.scanner import Scan, Scanner
from nrt_operator.agent.settings import AgentSettings
from nrt_operator.agent.trial import Trial
from nrt_operator.agent.triggers import Triggers
from nrt_operator.core.topology.document import if_ours
from nrt_operator.core.topology.schema import Document
from nrt_operator.core.topology.untrusted import mark_untrusted
from nrt_operator.core.values import names
from nrt_operator.core.values.errors import (
    ApiError,
    KubeletDownError,
    KubeletStartingError,
    NrtError,
    OverLimitError,
    ParseError,
)
from nrt_operator.kube.backoff import Backoff
from nrt_operator.kube.client import ApiBackoff
from nrt_operator.service.health import Health

KUBELET_SCANS_PER_SECOND = 12  # Two calls each, out of the 100 a second and 10 at once that all its clients share
CONFIRM_SECONDS = 0.25  # A scan that didn't ask the kubelet is followed by one that does.
# Without the device file, only the Node's totals tell of a device's health, and one may fail as another recovers.
DEVICE_POLL_SECONDS = 5.0
STUCK_SECONDS = 120.0
PASSING_FAILURE_SECONDS = 0.5  # Any failure but those below marks the object only once it has lasted this long.

_MARKS: dict[type[NrtError], str] = {
    KubeletDownError: names.KUBELET_DOWN,
    KubeletStartingError: names.KUBELET_STARTING,
    OverLimitError: names.OVER_LIMIT,
}


class Result(NamedTuple):
    """When to come back after a reconcile, in seconds."""

    requeue_after: float | None = None  # For a full scan, even if no event comes
    pause: float = 0  # Not before this, even if events come
    asked_kubelet: bool = False  # So any full scan that was due has been made


@dataclass
class Reconciler:
    """Brings the node's object in line with the kubelet. It is level-based: an event only says "look again"."""

    settings: AgentSettings
    triggers: Triggers
    files: FileTriggers
    view: ApiView
    scanner: Scanner
    publisher: Publisher
    write_budget: RateLimiter
    health: Health
    metrics: Metrics
    on_write: Callable[[], None]
    trial: Trial | None = None  # Gets each scan in place of the publisher.
    on_reconciled: Callable[[Document | None, float], None] = lambda *_: None  # Gets the object, and the start's time.
    clock: Callable[[], float] = time.monotonic

    def __post_init__(self) -> None:
        self._kubelet_limiter = RateLimiter(KUBELET_SCANS_PER_SECOND, self.clock)
        self._scan_retries = Backoff(first=0.1, longest=2, factor=1.1)
        self._follow_ups = Backoff(first=0.02, longest=self.settings.sleep_interval or 60)
        self._write_retries = ApiBackoff()
        self._busy_since: float | None = None

    def why_stuck(self) -> str | None:
        busy = self.clock() - self._busy_since if self._busy_since else 0
        return f"one reconcile has been running for {busy:.0f} s" if busy > STUCK_SECONDS else None

    async def run(self) -> None:
        due: float | None = None  # Of the next full scan
        while not (self.settings.oneshot and self.health.started):
            if await self.triggers.wait(None if due is None else due - self.clock()):
                self._follow_ups.reset()
            await self.write_budget.wait()  # Before the scan, so that the write carries the newest figures.
            self._busy_since = now = self.clock()
            overdue = due is not None and due <= now
            result = await self.reconcile(ask_kubelet=self.triggers.take() or overdue)
            self._busy_since = None
            requeue_at = None if result.requeue_after is None else self.clock() + result.requeue_after
            due = _soonest(None if overdue or result.asked_kubelet else due, requeue_at)
            if result.pause:
                await asyncio.sleep(result.pause)

    async def reconcile(self, *, ask_kubelet: bool) -> Result:
        """One scan, and at most one write. After a failed scan the last object stays, marked as untrusted."""
        if not self.view.synced:
            return Result()
        began = self.clock()
        try:
            result = await self._scan_and_publish(ask_kubelet)
        except ApiError as error:
            self.health.report("publish", error)
            # A pause, or a busy node's events would hammer a server that is in trouble.
            return Result(0, pause=self._write_retries.next_delay(error))
        self._write_retries.reset()
        self.on_reconciled(self.publisher.published, began)
        self.health.report("publish", self.publisher.rivalry.error)
        if not self.health.why_not_ready():
            self.metrics.last_success.set_to_current_time()
        return result

    async def _scan_and_publish(self, ask_kubelet: bool) -> Result:
        try:
            scan, result = await self._scan(ask_kubelet)
        except NrtError as error:
            return await self._after_failed_scan(error)
        if scan.starting:
            return await self._after_failed_scan(scan.starting)
        self.metrics.account = scan.account
        self.health.report("config", scan.config_error)
        self.health.report("state", scan.state_error, fails_readiness=False)
        try:
            await self._publish(scan)
        finally:
            self.health.report("scan", None)  # Only now, so that the agent isn't ready while the object has the mark.
        return result._replace(
            requeue_after=_soonest(result.requeue_after, self.publisher.rivalry.seconds_to_next_look)
        )

    async def _after_failed_scan(self, error: NrtError) -> Result:
        before = self.health.problems.get("scan")
        if before is None or type(before.error) is not type(error):
            self._scan_retries.reset()
        self.health.report("scan", error)
        has_lasted = self.clock() - self.health.problems["scan"].since >= PASSING_FAILURE_SECONDS
        reason = _MARKS.get(type(error), names.SCAN_FAILED if has_lasted else None)
        last = None if self.trial else if_ours(self.publisher.published)
        if reason and last and not isinstance(error, ApiError):  # Without its Node there must be no object.
            with suppress(ParseError):  # No reader can use a damaged object either.
                await self.publisher.publish(mark_untrusted(last, self.view.node(), reason))
        return Result(self._scan_retries.next_delay())

    async def _scan(self, ask_kubelet: bool) -> tuple[Scan, Result]:
        started = self.clock()
        may_be_short = not (ask_kubelet or self.view.refusals)
        if may_be_short and (scan := self.scanner.rescan(self.view.node(), self.view.pods())):
            self.metrics.scan_duration.observe(self.clock() - started)
            return scan, Result(_soonest(CONFIRM_SECONDS, scan.recheck_after))
        await self._kubelet_limiter.wait()
        self._kubelet_limiter.spend()
        started, published = self.clock(), None if self.trial else self.publisher.published
        self.files.renew()
        scan = await self.scanner.scan(self.view.node(), self.view.pods(), published, self.view.refusals)
        self.metrics.scan_duration.observe(self.clock() - started)
        requeue_after = _soonest(
            self.files.poll_seconds or self.settings.sleep_interval or None,
            DEVICE_POLL_SECONDS if "devices" in scan.account.missing_ledgers else None,
            scan.recheck_after,
            None if scan.settled else self._follow_ups.next_delay(),
        )
        return scan, Result(requeue_after, asked_kubelet=True)

    async def _publish(self, scan: Scan) -> None:
        if self.trial:
            self.trial.observe(scan.document, self.publisher.stored.current)
        elif await self.publisher.publish(scan.document):
            self.on_write()
        self.health.started = True


def _soonest(*times: float | None) -> float | None:
    return min((moment for moment in times if moment is not None), default=None)
