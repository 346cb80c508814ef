"""The HTTP session that kopf watches through. Its middleware makes up for what kopf's watches lack.

- It can only read. Left alone, kopf strips other kopf operators' finalizers from the pods that it sees.
- Every list replaces the cache, because kopf reports no deletions that it missed during a gap.
- A watch that broke off is followed by a list. kopf would resume it from a resourceVersion that a restored etcd
  has yet to reach, and the server would stay silent until then.
- A watch that outlives its timeout is on a dead connection, and ends the session.
- Every failure is reported and retried for ever, with jitter.
"""

import asyncio
import json
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import Any, cast

import aiohttp
from aiohttp import ClientHandlerType, ClientRequest, ClientResponse
from aiohttp.streams import EmptyStreamReader

from nrt_operator.core.values.errors import ApiError
from nrt_operator.kube.backoff import Backoff
from nrt_operator.kube.client import TIMEOUT, ApiBackoff, Body, MissingCrdError, check, open_session, reaching
from nrt_operator.kube.login import Login
from nrt_operator.kube.watch_cache import WatchCache

SHORT_WATCH_SECONDS = 1.0
OVERDUE_SECONDS = 5  # How long after its timeout the end of a watch may arrive

_DRAIN_SECONDS = 0.02


class KopfSession:
    """Opens kopf's sessions, and follows how the requests for each cache go across all of them."""

    def __init__(
        self,
        login: Login,
        caches: Sequence[WatchCache[Any]],
        on_error: Callable[[ApiError | None], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._login, self._on_error, self._clock = login, on_error, clock
        self._base_path = "/".join(["", *login.server.split("/")[3:]])  # Some proxies serve a cluster under one.
        self._caches = {cache.path: cache for cache in caches}
        self._histories: dict[str, _History] = defaultdict(lambda: _History(clock()))
        self._histories.update({path: _History(clock()) for path in self._caches})
        self._retry_now = asyncio.Event()

    def open_session(self) -> aiohttp.ClientSession:
        return open_session(self._login, [self._intercept], _Reply)

    def silent_for(self, seconds: float) -> list[str]:
        """The resources that were not asked for in that time, with no error to explain it."""
        since = self._clock() - seconds
        silent = [cache.plural for path, cache in self._caches.items() if self._histories[path].last_request < since]
        return [] if self._first_error() else silent

    def retry_now(self) -> None:
        self._retry_now.set()
        self._retry_now.clear()

    def fail_all(self, error: ApiError) -> None:
        """Each resource counts as failing until it has been listed again."""
        for path in self._caches:
            self._note(self._histories[path], error)

    async def _intercept(self, request: ClientRequest, send: ClientHandlerType) -> ClientResponse:
        if request.method != "GET":
            raise RuntimeError(f"kopf tried to {request.method} {request.url.path}")
        path = request.url.path.removeprefix(self._base_path)
        history, watch = self._histories[path], "watch" in request.url.query
        await self._close_last_watch(history, resuming=watch)
        try:
            with reaching(self._login):
                reply = await (self._watch(history, request, send) if watch else self._get(path, request, send))
        except ApiError as error:
            if error.status == HTTPStatus.GONE:
                raise  # Only a new list helps, and kopf would ask for the same resourceVersion for ever.
            history.needs_list = True
            self._note(history, error)
            with suppress(TimeoutError):
                async with asyncio.timeout(history.retries.next_delay(error)):
                    await self._retry_now.wait()
            raise aiohttp.ClientConnectionError(str(error)) from error  # kopf tries again on this one.
        if not history.needs_list:
            history.retries.reset()
            self._note(history, None)
        return reply

    async def _close_last_watch(self, history: "_History", *, resuming: bool) -> None:
        """Judges the path's last watch by how long it lasted, since kopf doesn't say why one ended."""
        history.last_request, (began, timeout) = self._clock(), history.watch or (None, 0)
        history.watch = None
        if began is None:
            return
        lasted = history.last_request - began
        if resuming and lasted >= timeout + OVERDUE_SECONDS - 1:
            raise ApiError(f"the connection to {self._login.server} went silent")
        history.needs_list |= lasted < timeout - 1
        if lasted < SHORT_WATCH_SECONDS:  # kopf would renew it in a tight loop.
            await asyncio.sleep(history.renewals.next_delay())
        else:
            history.renewals.reset()

    async def _watch(self, history: "_History", request: ClientRequest, send: ClientHandlerType) -> ClientResponse:
        began = self._clock()
        async with asyncio.timeout(TIMEOUT):
            reply = await send(request)
            await check(reply)
        if history.needs_list:  # Asked for only now, so that a server in trouble gets no lists.
            reply.close()
            reply.content = _ExpiredWatch()
        history.watch = began, int(request.url.query["timeoutSeconds"])
        return reply

    async def _get(self, path: str, request: ClientRequest, send: ClientHandlerType) -> ClientResponse:
        cache, query = self._caches.get(path), request.url.query
        if cache and cache.synced:
            await _let_kopf_drain(cache)
        elif cache and "limit" not in query:
            # From the server's cache, which spares etcd. Only the first time, since a cache can be behind ours.
            request.url = request.url.update_query(resourceVersion="0")
        reply = cast(_Reply, await send(request))
        await check(reply)
        more_pages = False
        if cache:
            reply.substitute = _read_page(cache, await reply.read(), first="continue" not in query)
            more_pages = bool(reply.substitute["metadata"].get("continue"))
        elif path == "/apis":
            reply.substitute = self._watched_groups(json.loads(await reply.read()))
        self._histories[path].needs_list = more_pages
        return reply

    def _watched_groups(self, discovery: Body) -> Body:
        """kopf then neither explores the other groups nor watches a resource that has no cache."""
        wanted = {cache.api_version for cache in self._caches.values()} - {"v1"}
        served = {version["groupVersion"]: group for group in discovery["groups"] for version in group["versions"]}
        if not wanted <= served.keys():
            raise MissingCrdError  # kopf looks for it only once, so hold it here.
        return discovery | {"groups": [served[version] for version in wanted]}

    def _note(self, history: "_History", error: ApiError | None) -> None:
        if error or history.error:
            history.error = error
            self._on_error(self._first_error())

    def _first_error(self) -> ApiError | None:
        return next((history.error for history in self._histories.values() if history.error), None)


def _read_page(cache: WatchCache[Any], page: bytes, *, first: bool) -> Body:
    try:
        return cache.read_page(page, first=first)
    except Exception as error:  # Whatever a parser raises, the cache stays as it was and the list is tried again.
        raise ApiError(f"can't read the list of {cache.plural}: {error!r}") from error


async def _let_kopf_drain(cache: WatchCache[Any]) -> None:
    """kopf queues events by object. One of the old watch must not land on top of the new list."""
    applied = None
    while applied != cache.events:
        applied = cache.events
        await asyncio.sleep(_DRAIN_SECONDS)


class _History:
    """How the requests for one path have gone."""

    def __init__(self, now: float) -> None:
        self.error: ApiError | None = None
        self.retries, self.renewals = ApiBackoff(), Backoff()
        self.last_request = now
        self.watch: tuple[float, int] | None = None  # When the open one began, and its timeout
        self.needs_list = False


class _Reply(ClientResponse):
    """A reply whose JSON can be replaced. kopf gets a list without its items, as it would start a task for each."""

    substitute: Body | None = None

    async def json(self, **options: Any) -> Any:
        return self.substitute or await super().json(**options)


class _ExpiredWatch(EmptyStreamReader):
    """The body of a watch whose resourceVersion is too old: the one thing that makes kopf list again."""

    async def iter_chunked(self, _: int) -> AsyncIterator[bytes]:  # type: ignore[override]
        yield b'{"type": "ERROR", "object": {"code": 410}}\n'
