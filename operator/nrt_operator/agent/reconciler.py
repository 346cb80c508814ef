"""The agent's one loop: wait for a reason to look, scan, and publish what has changed."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from nrt_operator.agent.api_view import ApiView
from nrt_operator.agent.file_triggers import FileTriggers
from nrt_operator.agent.metrics import Metrics
from nrt_operator.agent.publisher import Publisher
from nrt_operator.agent.rate_limiter import RateLimiter
from nrt_operator.agent.scanner import Scan, Scanner
from nrt_operator.agent.settings import AgentSettings
from nrt_operator.agent.triggers import Triggers
from nrt_operator.core.values.errors import ApiError, NrtError
from nrt_operator.kube.backoff import Backoff
from nrt_operator.kube.client import ApiBackoff
from nrt_operator.service.health import Health

KUBELET_SCANS_PER_SECOND = 12  # Two calls each, out of the 100 a second and 10 at once that all its clients share
CONFIRM_SECONDS = 0.25  # A scan that didn't ask the kubelet is followed by one that does.
# Without the device file, only the Node's totals tell of a device's health, and one may fail as another recovers.
DEVICE_POLL_SECONDS = 5.0
STUCK_SECONDS = 120.0


@dataclass
class Reconciler:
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

    def __post_init__(self) -> None:
        self._kubelet_budget = RateLimiter(KUBELET_SCANS_PER_SECOND)
        self._scan_retries = Backoff(first=0.05, longest=2)
        self._follow_ups = Backoff(first=0.02, longest=self.settings.sleep_interval or 60)
        self._write_retries = ApiBackoff()
        self._next_full_scan: float | None = None
        self._busy_since: float | None = None

    def why_stuck(self) -> str | None:
        busy = time.monotonic() - self._busy_since if self._busy_since else 0
        return f"one reconcile has been running for {busy:.0f} s" if busy > STUCK_SECONDS else None

    async def run(self) -> None:
        while not (self.settings.oneshot and self.health.started):
            if await self.triggers.wait(self._next_full_scan):
                self._follow_ups.reset()
            await self.write_budget.wait()  # Before the scan, so that the write carries the newest figures.
            self._busy_since = time.monotonic()
            await self._reconcile()
            self._busy_since = None

    async def _reconcile(self) -> None:
        due = self._next_full_scan is not None and self._next_full_scan <= time.monotonic()
        ask_kubelet = self.triggers.take() or due
        if not self.view.synced:
            return
        try:
            scan = await self._scan(ask_kubelet)
        except NrtError as error:  # The last good object stays.
            self.health.report("scan", error)
            self._scan_within(self._scan_retries.next_delay())
            return
        self._scan_retries.reset()
        self.metrics.account = scan.account
        self.health.report("scan", None)
        self.health.report("config", scan.config_error)
        self.health.report("state", scan.state_error, fails_readiness=False)
        await self._publish(scan)

    async def _scan(self, ask_kubelet: bool) -> Scan:
        started = time.perf_counter()
        scan = None if ask_kubelet else self.scanner.rescan(self.view.node(), self.view.pods())
        if scan:
            self._scan_within(CONFIRM_SECONDS)
        else:
            await self._kubelet_budget.wait()
            self._kubelet_budget.spend()
            started, self._next_full_scan = time.perf_counter(), None
            self.files.renew()
            scan = await self.scanner.scan(self.view.node(), self.view.pods(), self.publisher.published)
            self._scan_within(self.files.poll_seconds or self.settings.sleep_interval or None)
            if "devices" in scan.account.missing_ledgers:
                self._scan_within(DEVICE_POLL_SECONDS)
            if not scan.settled:
                self._scan_within(self._follow_ups.next_delay())
        self.metrics.scan_duration.observe(time.perf_counter() - started)
        return scan

    async def _publish(self, scan: Scan) -> None:
        try:
            if await self.publisher.publish(scan.document):
                self.on_write()
        except ApiError as error:
            self.health.report("publish", error)
            # Events must not cut this short, or a busy node would hammer a server that is in trouble.
            await asyncio.sleep(self._write_retries.next_delay(error))
            self._scan_within(0)
            return
        self._write_retries.reset()
        rivalry = self.publisher.rivalry
        self._scan_within(rivalry.seconds_to_next_look)
        self.health.report("publish", rivalry.error)
        self.health.started = True
        if not self.health.why_not_ready():
            self.metrics.last_success.set_to_current_time()

    def _scan_within(self, seconds: float | None) -> None:
        if seconds is not None:
            moment = time.monotonic() + seconds
            self._next_full_scan = min(moment, self._next_full_scan or moment)
