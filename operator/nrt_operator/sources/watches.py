"""Keeps local copies of API objects current, with kopf.

kopf is used for its watches alone, and a middleware on its session makes up for what they lack:

- It can only read. Left alone, kopf strips other kopf operators' finalizers from the pods it sees.
- Every list replaces the copy, because kopf reports no deletions that it missed during a gap.
- Every failure is reported and retried for ever, with jitter.
"""

import asyncio
import itertools
import logging
import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import Any, cast

import aiohttp
import kopf
from aiohttp import ClientHandlerType, ClientRequest, ClientResponse

from nrt_operator.core.errors import ApiError
from nrt_operator.core.names import API_VERSION, GROUP
from nrt_operator.sources.apiserver import TIMEOUT, ApiBackoff, Body, MissingCrdError, check, open_session, unreachable
from nrt_operator.sources.backoff import Backoff
from nrt_operator.sources.login import Login
from nrt_operator.sources.mirror import Mirror

WATCH_SECONDS = (300, 600)  # Each process picks its own length, so that renewals spread out.
SHORT_WATCH_SECONDS = 1.0
STUCK_AFTER = WATCH_SECONDS[1] + 120

logger = logging.getLogger(__name__)


class Watches:
    def __init__(
        self, login: Login, mirrors: Sequence[Mirror[Any]], on_error: Callable[[ApiError | None], None]
    ) -> None:
        """`on_error` gets None once every watch works again."""
        self._login, self._on_error = login, on_error
        self._mirrors = {mirror.path: mirror for mirror in mirrors}
        self._errors: dict[str, ApiError] = {}
        self._backoffs: dict[str, ApiBackoff] = {}
        self._renewals = {path: _Renewals() for path in self._mirrors}
        self._last_request = dict.fromkeys(self._mirrors, time.monotonic())
        self._retry_now = asyncio.Event()

    @property
    def stuck(self) -> list[str]:
        """The resources whose watch was not renewed in time, with no error to explain it."""
        overdue = [path for path, last in self._last_request.items() if time.monotonic() - last > STUCK_AFTER]
        return [] if self._errors else [self._mirrors[path].plural for path in overdue]

    def retry_now(self) -> None:
        """Cuts the back-off short, for a caller who has just seen the API server work."""
        self._retry_now.set()
        self._retry_now.clear()

    async def run(self, on_started: Callable[[], None]) -> None:
        """Until cancelled. kopf takes over SIGTERM when it starts, and `on_started` can take it back."""
        restarts = Backoff(first=1)
        while True:
            started = time.monotonic()
            try:
                async with open_session(self._login, [self._intercept], _Reply) as session:
                    not_kopfs = asyncio.all_tasks()
                    tasks = await kopf.spawn_tasks(
                        registry=self._registry(session),
                        settings=self._settings(),
                        identity="nrt-operator",  # type: ignore[arg-type]  # Spares a look-up of the host in DNS.
                        clusterwide=True,
                        standalone=True,
                    )
                    on_started()  # With no await in between, so that no signal reaches kopf's slower shutdown.
                    await kopf.run_tasks(tasks, ignored=not_kopfs)
                return
            except Exception as error:  # kopf gives up when a watch carries an error event.
                logger.debug("watches ended", exc_info=True)
                self._errors |= dict.fromkeys(self._mirrors, ApiError(f"a watch failed and will restart: {error}"))
                self._report()
            if time.monotonic() - started > WATCH_SECONDS[0]:
                restarts.reset()
            await asyncio.sleep(restarts.next_delay())

    def _registry(self, session: aiohttp.ClientSession) -> kopf.OperatorRegistry:
        registry = kopf.OperatorRegistry()

        @kopf.on.login(registry=registry)
        async def log_in(**_: Any) -> kopf.AiohttpSession:
            return kopf.AiohttpSession(server=self._login.server, aiohttp_session=session)

        for mirror in self._mirrors.values():
            # Any other kind of handler, or a returned value, would make kopf write to the object.
            @kopf.on.event(*_selector(mirror), id=mirror.plural, param=mirror, registry=registry)
            async def on_event(*, event: kopf.RawEvent, param: Any = None, **_: Any) -> None:
                param.apply(event["type"], event["object"])

        return registry

    def _settings(self) -> kopf.OperatorSettings:
        settings = kopf.OperatorSettings()
        for mirror in self._mirrors.values():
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

    async def _intercept(self, request: ClientRequest, send: ClientHandlerType) -> ClientResponse:
        if request.method != "GET":
            raise RuntimeError(f"kopf tried to {request.method} {request.url.path}")
        path = request.url.path.removeprefix(_base_path(self._login))
        backoff = self._backoffs.setdefault(path, ApiBackoff())
        if path in self._mirrors:
            self._last_request[path] = time.monotonic()
            await self._renewals[path].wait()
        try:
            reply = await self._get(path, request, send)
        except ApiError as error:
            if error.status == HTTPStatus.GONE:
                raise  # Only a new list helps, and kopf would ask for the same resourceVersion for ever.
            self._errors[path] = error
            self._report()
            with suppress(TimeoutError):
                async with asyncio.timeout(backoff.next_delay(error)):
                    await self._retry_now.wait()
            raise aiohttp.ClientConnectionError(str(error)) from error  # kopf tries again on this one.
        backoff.reset()
        if "watch" in request.url.query:
            self._renewals[path].note_watch()
        if self._errors.pop(path, None):
            self._report()
        return reply

    async def _get(self, path: str, request: ClientRequest, send: ClientHandlerType) -> ClientResponse:
        mirror = None if "watch" in request.url.query else self._mirrors.get(path)
        if mirror:
            # From the API server's cache. Without this, listing one node's pods reads every pod in etcd.
            request.url = request.url.update_query(resourceVersion="0")
        try:
            reply = await send(request)
            await check(reply)
            if mirror:
                cast(_Reply, reply).substitute = mirror.replace_all(await reply.read())
            elif path == "/apis" and self._needs_crd() and f'"{API_VERSION}"'.encode() not in await reply.read():
                raise MissingCrdError  # kopf looks for it only once, so hold it here.
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise unreachable(self._login, error) from error
        return reply

    def _needs_crd(self) -> bool:
        return any(GROUP in path for path in self._mirrors)

    def _report(self) -> None:
        self._on_error(next(iter(self._errors.values()), None))


class _Renewals:
    """A watch that is accepted and then ends at once is a failure too, but kopf renews it with no delay."""

    def __init__(self) -> None:
        self._backoff = Backoff()
        self._began: float | None = None

    def note_watch(self) -> None:
        self._began = time.monotonic()

    async def wait(self) -> None:
        began, self._began = self._began, None
        if began is None:
            return
        if time.monotonic() - began < SHORT_WATCH_SECONDS:
            await asyncio.sleep(self._backoff.next_delay())
        else:
            self._backoff.reset()


class _Reply(ClientResponse):
    """Lets kopf have a list's resourceVersion without its items, for each of which it would start a worker."""

    substitute: Body | None = None

    async def json(self, **options: Any) -> Any:
        return self.substitute or await super().json(**options)


class _NoDiffs(kopf.DiffBaseStorage):
    """Spares a deep copy of each object, which kopf makes for kinds of handler that aren't used here."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


def _selector(mirror: Mirror[Any]) -> tuple[str, str]:
    return mirror.api_version, mirror.plural


def _base_path(login: Login) -> str:
    """Some proxies serve a cluster under a path of their own."""
    return "/".join(["", *login.server.split("/")[3:]])
