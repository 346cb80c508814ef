"""Blocking calls to the API server for the commands, which read a long list page by page."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from http import HTTPStatus
from typing import Any, TypeVar

import aiohttp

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


class BlockingClient:
    """A client of the API server for code that has no event loop."""

    def __init__(self, login: Login, progress: Progress = lambda *_: None) -> None:
        self.login = login
        self._progress = progress
        self._timeout = aiohttp.ClientTimeout(total=login.request_timeout) if login.request_timeout else _TIMEOUT
        self._runner = asyncio.Runner()
        self._api = self._runner.run(_connect(login))

    def close(self) -> None:
        self._runner.run(self._api.aclose())
        self._runner.close()

    def get(self, path: str) -> Body | None:
        """None if there is no such object."""
        try:
            return self._request("GET", path)
        except ApiError as error:
            if type(error) is ApiError and error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    def delete(self, path: str, options: Body) -> None:
        self._request("DELETE", path, body=options)

    def items(self, path: str, query: Query | None = None, *, metadata_only: bool = False) -> Iterator[Body]:
        """Only one page is in memory at a time. If the list expires halfway, a new one gives the rest."""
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
        """Each object by name, then every change, until the server ends the watch. None stands for a deletion.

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
        while (event := self._run(anext(events, None))) and event["type"] != "ERROR":
            yield event["type"], event["object"]

    def _pages(self, path: str, query: Query, headers: Mapping[str, str]) -> Iterator[Body]:
        token, seen = None, 0
        while True:
            params = _given({**query, "limit": str(PAGE_SIZE), "continue": token})
            page = self._request("GET", path, params=params, headers=headers)
            self._progress(path, None)
            yield page
            if not (token := page.get("metadata", {}).get("continue")):
                return
            seen += len(page.get("items") or ())
            self._progress(path, seen)

    def _request(self, method: str, path: str, **options: Any) -> Body:
        retries = _BUSY_RETRIES
        while True:
            try:
                return self._run(self._api.request(method, path, timeout=self._timeout, **options))
            except ApiError as error:
                if not (retries and (error.retry_after or error.status == HTTPStatus.TOO_MANY_REQUESTS)):
                    raise
                retries -= 1
                time.sleep(min(error.retry_after or 1, _LONGEST_WAIT))

    def _run(self, call: Awaitable[T]) -> T:
        async def advised() -> T:
            try:
                return await call
            except UnreachableError as error:
                raise ApiError(f"{error}; check the cluster with `kubectl version`") from error

        return self._runner.run(advised())


async def _connect(login: Login) -> ApiServer:
    """aiohttp wants a running loop."""
    return ApiServer(login)


def _given(query: Query) -> dict[str, str]:
    return {name: value for name, value in query.items() if value}


def _note(present: set[str], name: str, body: Body | None) -> tuple[str, Body | None]:
    if body:
        present.add(name)
    else:
        present.discard(name)
    return name, body
