"""Blocking calls to the API server for the commands, which read a long list page by page."""

import asyncio
import json
from collections.abc import Callable, Coroutine, Iterator, Mapping
from typing import Any, TypeVar

import aiohttp

from nrt_operator.core.errors import ApiError
from nrt_operator.sources.apiserver import Body, check, open_session, unreachable
from nrt_operator.sources.login import Login

T = TypeVar("T")
Query = Mapping[str, str | None]
Progress = Callable[[str, int | None], None]  # Told the path and how many items have come, then None.

PAGE_SIZE = 500

_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1, application/json"
_WATCH_SECONDS = 300
_TIMEOUT = aiohttp.ClientTimeout(connect=10, sock_read=60)
_WATCH_TIMEOUT = aiohttp.ClientTimeout(connect=10, sock_read=_WATCH_SECONDS + 30)
_BUSY_RETRIES = 5


class Rest:
    def __init__(self, login: Login, progress: Progress = lambda *_: None) -> None:
        self.login = login
        self._progress = progress
        self._runner = asyncio.Runner()
        self._session = self._runner.run(self._open())

    def close(self) -> None:
        self._runner.run(self._session.close())
        self._runner.close()

    def get(self, path: str) -> Body | None:
        """None if there is no such object."""
        try:
            return self._run(self._call("GET", path, {}))
        except ApiError as error:
            if type(error) is ApiError and error.status == 404:
                return None
            raise

    def delete(self, path: str, options: Body) -> None:
        self._run(self._call("DELETE", path, {}, json=options))

    def items(self, path: str, query: Query | None = None, *, metadata_only: bool = False) -> Iterator[Body]:
        """Only one page is in memory at a time."""
        for page in self._pages(path, query or {}, {"Accept": _METADATA_ONLY} if metadata_only else {}):
            yield from page.get("items") or ()

    def watch(self, path: str, query: Query) -> Iterator[tuple[str, Body]]:
        """Each object as it is now, then every change, until the server ends the watch."""
        version = None
        for page in self._pages(path, query, {}):  # A watch that names no version can stay silent on 1.34.
            version = page["metadata"]["resourceVersion"]
            yield from (("ADDED", each) for each in page.get("items") or ())
        query = {**query, "watch": "1", "resourceVersion": version, "timeoutSeconds": str(_WATCH_SECONDS)}
        reply, rest = self._run(self._send("GET", path, query, timeout=_WATCH_TIMEOUT)), b""
        try:
            while chunk := self._run(reply.content.readany()):
                *lines, rest = (rest + chunk).split(b"\n")
                for event in map(json.loads, lines):
                    if event["type"] == "ERROR":
                        return
                    yield event["type"], event["object"]
        finally:
            reply.close()

    def _pages(self, path: str, query: Query, headers: Mapping[str, str]) -> Iterator[Body]:
        token, seen = None, 0
        while True:
            paged = {**query, "limit": str(PAGE_SIZE), "continue": token}
            page = self._run(self._call("GET", path, paged, headers=headers))
            self._progress(path, None)
            yield page
            if not (token := page.get("metadata", {}).get("continue")):
                return
            seen += len(page.get("items") or ())
            self._progress(path, seen)

    async def _open(self) -> aiohttp.ClientSession:
        return open_session(self.login)

    def _run(self, call: Coroutine[Any, Any, T]) -> T:
        try:
            return self._runner.run(call)
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise ApiError(f"{unreachable(self.login, error)}; check the cluster with `kubectl version`") from error

    async def _call(self, method: str, path: str, query: Query, **options: Any) -> Body:
        async with await self._send(method, path, query, timeout=_TIMEOUT, **options) as reply:
            return dict(json.loads(await reply.read()))

    async def _send(self, method: str, path: str, query: Query, **options: Any) -> aiohttp.ClientResponse:
        params, retries = {name: value for name, value in query.items() if value}, _BUSY_RETRIES
        while True:
            reply = await self._session.request(method, self.login.server + path, params=params, **options)
            try:
                await check(reply)
            except ApiError as error:
                if error.status != 429 or not retries:
                    raise
                retries -= 1
                await asyncio.sleep(min(error.retry_after or 1, 10))
            else:
                return reply
