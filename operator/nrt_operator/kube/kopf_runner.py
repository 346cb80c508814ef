"""Keeps local copies of API objects current, with kopf, which is used for its watches alone."""

import asyncio
import itertools
import logging
import random
import time
from collections.abc import Callable, Sequence
from typing import Any

import aiohttp
import kopf

from nrt_operator.core.values.errors import ApiError
from nrt_operator.kube.backoff import Backoff
from nrt_operator.kube.client import TIMEOUT
from nrt_operator.kube.kopf_session import WatchRequests
from nrt_operator.kube.kopf_tasks import task_scope
from nrt_operator.kube.login import Login
from nrt_operator.kube.watch_cache import WatchCache

WATCH_SECONDS = (300, 600)  # Each process picks its own length, so that renewals spread out.
STUCK_SECONDS = WATCH_SECONDS[1] + 120

logger = logging.getLogger(__name__)


class Watches:
    def __init__(
        self, login: Login, mirrors: Sequence[WatchCache[Any]], on_error: Callable[[ApiError | None], None]
    ) -> None:
        """`on_error` gets None once every watch works again."""
        self._login, self._mirrors = login, mirrors
        self._requests = WatchRequests(login, mirrors, on_error)

    def why_stuck(self) -> str | None:
        silent = self._requests.silent_for(STUCK_SECONDS)
        return f"the watch on {silent[0]} is stuck" if silent else None

    def retry_now(self) -> None:
        """Cuts the back-off short, for a caller who has just seen the API server work."""
        self._requests.retry_now()

    async def run(self, on_started: Callable[[], None]) -> None:
        """Until cancelled. kopf takes over SIGTERM when it starts, and `on_started` can take it back."""
        restarts = Backoff(first=1)
        while True:
            started = time.monotonic()
            error = await self._run_kopf(on_started)
            logger.debug("watches ended", exc_info=error)
            self._requests.fail_all(ApiError(f"a watch failed and will restart: {error}"))
            if time.monotonic() - started > WATCH_SECONDS[0]:
                restarts.reset()
            await asyncio.sleep(restarts.next_delay())

    async def _run_kopf(self, on_started: Callable[[], None]) -> BaseException | None:
        """Returns why kopf gave up, as it does when a watch carries an error event.

        `kopf.run_tasks` would then idle for 5 s, cancel our tasks along with its own, and wait for
        ever on a watch that was still connecting, which swallows its one cancellation.
        """
        async with self._requests.open_session() as session, task_scope():
            tasks = await kopf.spawn_tasks(
                registry=self._registry(session),
                settings=self._settings(),
                identity="nrt-operator",  # type: ignore[arg-type]  # Spares a look-up of the host in DNS.
                clusterwide=True,
                standalone=True,
            )
            on_started()  # With no await in between, so that no signal reaches kopf.
            ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            return next((task.exception() for task in ended if not task.cancelled()), None)

    def _registry(self, session: aiohttp.ClientSession) -> kopf.OperatorRegistry:
        registry = kopf.OperatorRegistry()

        @kopf.on.login(registry=registry)
        async def log_in(**_: Any) -> kopf.AiohttpSession:
            return kopf.AiohttpSession(server=self._login.server, aiohttp_session=session)

        for mirror in self._mirrors:
            # Any other kind of handler, or a returned value, would make kopf write to the object.
            @kopf.on.event(*_selector(mirror), id=mirror.plural, param=mirror, registry=registry)
            async def on_event(*, event: kopf.RawEvent, param: Any = None, **_: Any) -> None:
                param.apply(event["type"], event["object"])

        return registry

    def _settings(self) -> kopf.OperatorSettings:
        settings = kopf.OperatorSettings()
        for mirror in self._mirrors:
            settings.watching.field_selectors[_selector(mirror)] = mirror.field_selector
        settings.watching.server_timeout = random.randint(*WATCH_SECONDS)
        settings.networking.connect_timeout = TIMEOUT
        settings.networking.request_timeout = 60
        settings.networking.error_backoffs = itertools.repeat(0)  # The middleware has waited already.
        settings.persistence.finalizer = "nrt-operator/never-set"
        settings.persistence.diffbase_storage = _NoDiffs()
        settings.process.ultimate_exiting_timeout = None  # It would kill the process long after a restart of kopf.
        settings.queueing.exit_timeout = 0.1
        settings.queueing.idle_timeout = 1
        settings.posting.enabled = False
        settings.scanning.disabled = True
        return settings


class _NoDiffs(kopf.DiffBaseStorage):
    """Spares a deep copy of each object, which kopf makes for kinds of handler that aren't used here."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


def _selector(mirror: WatchCache[Any]) -> tuple[str, str]:
    return mirror.api_version, mirror.plural
