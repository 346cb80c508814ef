"""Blocking calls to the API server for the commands, which read a long list page by page."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping
from concurrent.futures import CancelledError, Future
from http import HTTPStatus
from typing import Any, TypeVar

import aiohttp
import orjson

from nrt_operator.core.values.errors import ApiError
from nrt_operator.kube.client import ApiServer, Body, UnreachableError
from nrt_operator.kube.login import Login

T = TypeVar("T")
Query = Mapping[str, str | None]
Progress = Callable[[str, int | None], None]  # Told the path and how many items have come, then None.

PAGE_SIZE = 500

_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1, application/json"
_WATCH_SECONDS = 300
_TIMEOUT = aiohttp.ClientTimeout(connect=10, sock_read=60)
_WATCH_TIMEOUT = aiohttp.ClientTimeout(connect=10, sock_read=_WATCH_SECONDS + 30)
_BUSY_RETRIES = 10  # As in client-go
_LONGEST_WAIT = 60
_RELISTS = 3
_CLOSED = "the connection to the cluster has been closed"


class BlockingClient:
    """A client of the API server whose calls block.

    Its event loop has a thread of its own, so any thread can call it, even one that runs another loop.
    """

    def __init__(self, login: Login, progress: Progress | None = None) -> None:
        self.login = login
        self._progress = progress or (lambda *_: None)
        self._timeout = aiohttp.ClientTimeout(total=login.request_timeout) if login.request_timeout else _TIMEOUT
        self._loop = asyncio.new_event_loop()
        self._open, self._lock = True, threading.Lock()  # No request may start once `close` has begun.
        self._thread = threading.Thread(target=self._loop.run_forever, name="nrt-api-client", daemon=True)
        self._thread.start()
        self._api = self._result(self._start(_connect(login)))

    def close(self) -> None:
        """Ends the connection. A call that is still under way in another thread gets an ApiError."""
        with self._lock:
            self._open = False
        asyncio.run_coroutine_threadsafe(self._disconnect(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def get(self, path: str) -> Body | None:
        """The object at the path, or None if there is none."""
        try:
            return self._result(self._start(self._request("GET", path)))
        except ApiError as error:
            if type(error) is ApiError and error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    def delete(self, path: str, options: Body) -> None:
        self._result(self._start(self._request("DELETE", path, body=options)))

    def items(self, path: str, query: Query | None = None, *, metadata_only: bool = False) -> Iterator[Body]:
        """Yields a list's objects, page by page. If the list expires halfway, a new one gives the rest."""
        given: set[str] = set()
        for relists_left in reversed(range(_RELISTS + 1)):
            try:
                for page in self._pages(path, query or {}, {"Accept": _METADATA_ONLY} if metadata_only else {}):
                    for body in page.get("items") or ():
                        if (key := f"{body['metadata'].get('namespace')}/{body['metadata']['name']}") not in given:
                            given.add(key)
                            yield body
                return
            except ApiError as error:
                if error.status != HTTPStatus.GONE or not relists_left:
                    raise

    def follow(self, path: str, query: Query, present: set[str]) -> Iterator[tuple[str, Body | None]]:
        """Yields each object by name, then every change, until the server ends the watch. None stands for a deletion.

        `present` is kept up to date. Passed in again, it reveals what was deleted between two watches.
        """
        missing, version = set(present), None
        try:
            for page in self._pages(path, query, {}):  # A watch that names no version can stay silent on 1.34.
                version = page["metadata"]["resourceVersion"]
                for body in page.get("items") or ():
                    missing.discard(body["metadata"]["name"])
                    yield _note(present, body["metadata"]["name"], body)
            yield from (_note(present, name, None) for name in sorted(missing))
            for kind, body in self._changes(path, {**query, "resourceVersion": version}):
                yield _note(present, body["metadata"]["name"], None if kind == "DELETED" else body)
        except ApiError as error:
            if error.status not in (HTTPStatus.GONE, HTTPStatus.TOO_MANY_REQUESTS):  # The next watch may do.
                raise

    def _changes(self, path: str, query: Query) -> Iterator[tuple[str, Body]]:
        params = _given({**query, "watch": "1", "timeoutSeconds": str(_WATCH_SECONDS)})
        events = self._api.events(path, params=params, timeout=_WATCH_TIMEOUT)
        while (event := self._result(self._start(_next(events)))) and event["type"] != "ERROR":
            yield event["type"], event["object"]

    def _pages(self, path: str, query: Query, headers: Mapping[str, str]) -> Iterator[Body]:
        """Yields a list's pages. The server prepares the next while the caller works on this one."""

        def ask(token: str | None) -> Future[Body]:
            later_page = {"continue": token, "resourceVersion": None} if token else {}  # The token has the version.
            params = _given({**query, "limit": str(PAGE_SIZE), **later_page})
            return self._start(self._request("GET", path, params=params, headers=headers))

        asked: Future[Body] | None = ask(None)
        seen = 0
        while asked:
            page = self._result(asked)
            self._progress(path, None)
            token = page.get("metadata", {}).get("continue")
            asked = ask(token) if token else None
            yield page
            if asked:
                seen += len(page.get("items") or ())
                self._progress(path, seen)

    async def _request(self, method: str, path: str, **options: Any) -> Body:
        retries = _BUSY_RETRIES
        while True:
            try:
                return await self._api.request(method, path, timeout=self._timeout, **options)
            except ApiError as error:
                if not (retries and (error.retry_after or error.status == HTTPStatus.TOO_MANY_REQUESTS)):
                    raise
                retries -= 1
                await asyncio.sleep(min(error.retry_after or 1, _LONGEST_WAIT))

    async def _disconnect(self) -> None:
        under_way = asyncio.all_tasks() - {asyncio.current_task()}
        for task in under_way:
            task.cancel()
        await asyncio.gather(*under_way, return_exceptions=True)
        await self._loop.shutdown_asyncgens()
        await self._api.aclose()

    def _start(self, call: Coroutine[None, None, T]) -> Future[T]:
        with self._lock:
            if self._open:
                return asyncio.run_coroutine_threadsafe(call, self._loop)
        call.close()
        raise ApiError(_CLOSED)

    @staticmethod
    def _result(started: Future[T]) -> T:
        try:
            return started.result()
        except UnreachableError as error:
            raise ApiError(f"{error}; check the cluster with `kubectl version`") from error
        except CancelledError as error:
            raise ApiError(_CLOSED) from error


async def _connect(login: Login) -> ApiServer:
    """Makes the client inside its loop, as aiohttp requires."""
    return ApiServer(login, orjson.loads)


async def _next(events: AsyncIterator[Body]) -> Body | None:
    return await anext(events, None)


def _given(query: Query) -> dict[str, str]:
    return {name: value for name, value in query.items() if value}


def _note(present: set[str], name: str, body: Body | None) -> tuple[str, Body | None]:
    if body:
        present.add(name)
    else:
        present.discard(name)
    return name, body
