"""A middleware on kopf's session, which makes up for what its watches lack.

- It can only read. Left alone, kopf strips other kopf operators' finalizers from the pods it sees.
- Every list replaces the copy, because kopf reports no deletions that it missed during a gap.
- Every failure is reported and retried for ever, with jitter.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import Any, cast

import aiohttp
from aiohttp import ClientHandlerType, ClientRequest, ClientResponse

from nrt_operator.core.values.errors import ApiError
from nrt_operator.core.values.names import API_VERSION
from nrt_operator.kube.backoff import Backoff
from nrt_operator.kube.client import ApiBackoff, Body, MissingCrdError, check, open_session, reaching
from nrt_operator.kube.login import Login
from nrt_operator.kube.watch_cache import WatchCache

SHORT_WATCH_SECONDS = 1.0


class WatchRequests:
    def __init__(
        self, login: Login, mirrors: Sequence[WatchCache[Any]], on_error: Callable[[ApiError | None], None]
    ) -> None:
        self._login, self._on_error = login, on_error
        self._base_path = "/".join(["", *login.server.split("/")[3:]])  # Some proxies serve a cluster under one.
        self._mirrors = {mirror.path: mirror for mirror in mirrors}
        self._needs_crd = any(mirror.api_version == API_VERSION for mirror in mirrors)
        self._histories = defaultdict(_History, {path: _History() for path in self._mirrors})  # Discovery adds more.
        self._retry_now = asyncio.Event()

    def open_session(self) -> aiohttp.ClientSession:
        return open_session(self._login, [self._intercept], _Reply)

    def silent_for(self, seconds: float) -> list[str]:
        """The resources that were not asked for in that time, with no error to explain it."""
        since = time.monotonic() - seconds
        silent = [each.plural for path, each in self._mirrors.items() if self._histories[path].last_request < since]
        return [] if self._first_error() else silent

    def retry_now(self) -> None:
        self._retry_now.set()
        self._retry_now.clear()

    def fail_all(self, error: ApiError) -> None:
        """Each resource counts as failing until a request for it works."""
        for path in self._mirrors:
            self._note(self._histories[path], error)

    async def _intercept(self, request: ClientRequest, send: ClientHandlerType) -> ClientResponse:
        if request.method != "GET":
            raise RuntimeError(f"kopf tried to {request.method} {request.url.path}")
        path = request.url.path.removeprefix(self._base_path)
        history = self._histories[path]
        await history.begin_request()
        try:
            reply = await self._get(path, request, send)
        except ApiError as error:
            if error.status == HTTPStatus.GONE:
                raise  # Only a new list helps, and kopf would ask for the same resourceVersion for ever.
            self._note(history, error)
            with suppress(TimeoutError):
                async with asyncio.timeout(history.retries.next_delay(error)):
                    await self._retry_now.wait()
            raise aiohttp.ClientConnectionError(str(error)) from error  # kopf tries again on this one.
        history.retries.reset()
        if "watch" in request.url.query:
            history.watch_began = time.monotonic()
        self._note(history, None)
        return reply

    async def _get(self, path: str, request: ClientRequest, send: ClientHandlerType) -> ClientResponse:
        mirror = None if "watch" in request.url.query else self._mirrors.get(path)
        if mirror:
            # From the API server's cache. Without this, listing one node's pods reads every pod in etcd.
            request.url = request.url.update_query(resourceVersion="0")
        with reaching(self._login):
            reply = await send(request)
            await check(reply)
            if mirror:
                cast(_Reply, reply).substitute = mirror.replace_all(await reply.read())
            elif path == "/apis" and self._needs_crd and f'"{API_VERSION}"'.encode() not in await reply.read():
                raise MissingCrdError  # kopf looks for it only once, so hold it here.
        return reply

    def _note(self, history: "_History", error: ApiError | None) -> None:
        if error or history.error:
            history.error = error
            self._on_error(self._first_error())

    def _first_error(self) -> ApiError | None:
        return next((history.error for history in self._histories.values() if history.error), None)


class _History:
    """How the requests for one path have gone."""

    def __init__(self) -> None:
        self.error: ApiError | None = None
        self.retries = ApiBackoff()
        self.last_request = time.monotonic()
        self.watch_began: float | None = None
        self._renewals = Backoff()

    async def begin_request(self) -> None:
        """A watch that is accepted and then ends at once is a failure too, but kopf renews it with no delay."""
        self.last_request = time.monotonic()
        began, self.watch_began = self.watch_began, None
        if began is None:
            return
        if self.last_request - began < SHORT_WATCH_SECONDS:
            await asyncio.sleep(self._renewals.next_delay())
        else:
            self._renewals.reset()


class _Reply(ClientResponse):
    """Lets kopf have a list's resourceVersion without its items, for each of which it would start a worker."""

    substitute: Body | None = None

    async def json(self, **options: Any) -> Any:
        return self.substitute or await super().json(**options)
