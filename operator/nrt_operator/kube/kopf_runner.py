"""Runs an operator's kopf handlers, which keep its watch caches current."""

import asyncio
import functools
import itertools
import logging
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import kopf
from kopf._core.reactor.inventory import ResourceMemories, ResourceMemory

from nrt_operator.core.values.errors import ApiError
from nrt_operator.kube.backoff import Backoff
from nrt_operator.kube.client import TIMEOUT
from nrt_operator.kube.kopf_session import OVERDUE_SECONDS, KopfSession
from nrt_operator.kube.kopf_tasks import task_scope
from nrt_operator.kube.login import Login
from nrt_operator.kube.watch_cache import WatchCache

# HTTP/1.1 has no ping, so only the end of a watch shows that its connection is alive. Each process picks its own
# length, so that renewals spread out.
WATCH_SECONDS = (32, 37)
STUCK_SECONDS = 300
PAGE_SIZE = 500

Registry = kopf.OperatorRegistry

logger = logging.getLogger(__name__)


def new_registry() -> Registry:
    """A registry for an operator's handlers. Use only `kopf.on.event`: any other kind writes to its object."""
    registry = Registry()
    kopf.on.login(registry=registry)(_log_in)
    return registry


def relist_on_error(handler: Callable[..., Awaitable[None]]) -> Callable[..., Awaitable[None]]:
    """Makes a handler's exception lead to new lists. kopf would only log it, and the cache would miss that event."""

    @functools.wraps(handler)
    async def guarded(*, memo: kopf.Memo, **arguments: Any) -> None:
        try:
            await handler(memo=memo, **arguments)
        except Exception as error:
            logger.exception("a handler failed", extra={"handler": handler.__name__})
            if not memo.failure.done():
                memo.failure.set_exception(error)

    return guarded


class Watches:
    """kopf, started again from new lists whenever it gives up. A handler finds each cache in `memo`, by its plural."""

    def __init__(
        self,
        login: Login,
        registry: Registry,
        caches: Sequence[WatchCache[Any]],
        on_error: Callable[[ApiError | None], None],
        *,
        page_size: int | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """Reports errors to `on_error`, and None once all is well. `page_size` is for lists that can be long."""
        self._login, self._registry, self._caches = login, registry, caches
        self._page_size, self._clock = page_size, clock
        self._sessions = KopfSession(login, caches, on_error, clock)

    def why_stuck(self) -> str | None:
        silent = self._sessions.silent_for(STUCK_SECONDS)
        return f"the watch on {silent[0]} is stuck" if silent else None

    def retry_now(self) -> None:
        """Cuts the back-off short, for a caller who has just seen the API server work."""
        self._sessions.retry_now()

    async def run(self, on_started: Callable[[], None]) -> None:
        """Runs kopf until cancelled. kopf takes over SIGTERM when it starts, and `on_started` can take it back."""
        restarts = Backoff(first=1)
        while True:
            started = self._clock()
            error = await self._run_kopf(on_started)
            logger.debug("watches ended", exc_info=error)
            self._sessions.fail_all(ApiError(f"a watch failed and will restart: {error}"))
            if self._clock() - started > WATCH_SECONDS[0]:
                restarts.reset()
            await asyncio.sleep(restarts.next_delay())

    async def _run_kopf(self, on_started: Callable[[], None]) -> BaseException | None:
        """Returns why kopf gave up, as it does when a watch carries an error event.

        `kopf.run_tasks` would then idle for 5 s, cancel our tasks along with its own, and wait for
        ever on a watch that was still connecting, which swallows its one cancellation.
        """
        failure = asyncio.get_running_loop().create_future()
        async with self._sessions.open_session() as session, task_scope():
            credentials = kopf.AiohttpSession(server=self._login.server, aiohttp_session=session)
            caches = {cache.plural: cache for cache in self._caches}
            tasks = await kopf.spawn_tasks(
                registry=self._registry,
                settings=self._settings(),
                memo=kopf.Memo(caches, credentials=credentials, failure=failure),
                memories=_NoMemories(),
                identity="nrt-operator",  # type: ignore[arg-type]  # Spares a look-up of the host in DNS.
                clusterwide=True,
                standalone=True,
            )
            on_started()  # With no await in between, so that no signal reaches kopf.
            ended, _ = await asyncio.wait([failure, *tasks], return_when=asyncio.FIRST_COMPLETED)
            failure.cancel()
            return next((task.exception() for task in ended if not task.cancelled()), None)

    def _settings(self) -> kopf.OperatorSettings:
        settings = kopf.OperatorSettings()
        for cache in self._caches:
            if cache.field_selector:
                settings.watching.field_selectors[cache.api_version, cache.plural] = cache.field_selector
        settings.watching.initial_streaming = False  # The caches fill from lists.
        settings.watching.chunk_size = self._page_size
        settings.watching.server_timeout = seconds = random.randint(*WATCH_SECONDS)
        settings.watching.client_timeout = seconds + OVERDUE_SECONDS
        settings.networking.connect_timeout = TIMEOUT
        settings.networking.request_timeout = 60
        settings.networking.error_backoffs = itertools.repeat(0)  # The middleware has waited already.
        settings.persistence.finalizer = "nrt-operator/never-set"
        settings.persistence.diffbase_storage = _NoDiffs()
        settings.persistence.progress_storage = kopf.MultiProgressStorage([])
        settings.process.ultimate_exiting_timeout = None  # It would kill the process long after a restart of kopf.
        settings.queueing.exit_timeout = 0.1
        settings.queueing.idle_timeout = 1
        settings.posting.enabled = False
        settings.scanning.disabled = True
        return settings


async def _log_in(*, memo: kopf.Memo, **_: Any) -> kopf.AiohttpSession:
    credentials: kopf.AiohttpSession = memo.credentials
    return credentials


class _NoDiffs(kopf.DiffBaseStorage):
    """A storage that spares the deep copy of each object, which kopf makes for kinds of handler that aren't used."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


class _NoMemories(ResourceMemories):
    """A store that keeps nothing. kopf's own keeps a record for each object, for ever if it misses the deletion."""

    async def recall(self, *args: Any, **options: Any) -> ResourceMemory:
        options["ephemeral"] = True
        return await super().recall(*args, **options)
