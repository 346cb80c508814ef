"""A small asynchronous client of the API server. The `kubernetes` package's would cost each agent 17 MiB."""

import json
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any

import aiohttp
from aiohttp import ClientHandlerType, ClientMiddlewareType, ClientRequest, ClientResponse

from nrt_operator import __version__
from nrt_operator.core.values.errors import ApiError
from nrt_operator.core.values.names import GROUP, PLURAL
from nrt_operator.kube.backoff import Backoff
from nrt_operator.kube.login import Login

Body = dict[str, Any]  # Any object as the API server sends it, before a parser has cut it down

JSON = "application/json"
APPLY = "application/apply-patch+yaml"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_MERGE = "application/strategic-merge-patch+json"
OVERTAKEN = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT)  # The object of a write has gone, or another write came first.
TIMEOUT = 10.0


class UnreachableError(ApiError):
    """A request that got no usable reply."""


class MissingCrdError(ApiError):
    """The API server doesn't serve NodeResourceTopology objects."""

    cause = "crd"

    def __init__(self) -> None:
        super().__init__(f"the CRD {PLURAL}.{GROUP} is not installed; install the chart, or apply crds/", 404)


class ApiBackoff:
    """The delays between retries of one request, which grow so that an API server in trouble is left alone.

    A missing CRD is no sign of trouble, and asking costs the server little, so that delay grows slowly.
    """

    def __init__(self) -> None:
        self._trouble = Backoff()
        self._missing_crd = Backoff(first=0.5, factor=1.03)

    def next_delay(self, error: ApiError) -> float:
        backoff = self._missing_crd if isinstance(error, MissingCrdError) else self._trouble
        return backoff.next_delay(error.retry_after)

    def reset(self) -> None:
        self._trouble.reset()
        self._missing_crd.reset()


class ApiServer:
    """A client that sends and receives JSON, and turns every failure into an ApiError."""

    def __init__(self, login: Login, decode: Callable[[bytes], Body] = json.loads) -> None:
        self.login, self._decode = login, decode
        self._session = open_session(login)

    async def aclose(self) -> None:
        await self._session.close()

    async def request(self, method: str, path: str, body: object = None, kind: str = JSON, **options: Any) -> Body:
        """Sends one request and decodes its reply. `options` are aiohttp's."""
        data = None if body is None else json.dumps(body, separators=(",", ":")).encode()
        headers = {"Content-Type": kind, **options.pop("headers", {})}
        async with self._send(method, path, data=data, headers=headers, **options) as reply:
            return self._decode(await reply.read())

    async def events(self, path: str, **options: Any) -> AsyncGenerator[Body]:
        """Yields the events of one watch, until the server ends it."""
        async with self._send("GET", path, **options) as reply:
            unfinished = b""
            async for chunk in reply.content.iter_any():  # A line can be longer than aiohttp allows.
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                for line in lines:
                    yield json.loads(line)

    @asynccontextmanager
    async def _send(self, method: str, path: str, **options: Any) -> AsyncIterator[ClientResponse]:
        with reaching(self.login):
            async with self._session.request(method, self.login.server + path, **options) as reply:
                await check(reply)
                yield reply


def open_session(
    login: Login, middlewares: Sequence[ClientMiddlewareType] = (), reply_class: type[ClientResponse] = ClientResponse
) -> aiohttp.ClientSession:
    class Request(ClientRequest):
        def __init__(self, *args: Any, **options: Any) -> None:
            options.update(ssl=login.tls(), server_hostname=login.tls_server_name)
            super().__init__(*args, **options)

    async def authorize(request: ClientRequest, send: ClientHandlerType) -> ClientResponse:
        if authorization := login.authorization():
            request.headers["Authorization"] = authorization
        request.headers.extend(login.impersonation)
        reply = await send(request)
        if reply.status == HTTPStatus.UNAUTHORIZED and login.on_unauthorized:
            login.on_unauthorized()
        return reply

    return aiohttp.ClientSession(
        # A connection that is still open spares the next write a TLS handshake. The server closes it after 90 s.
        connector=aiohttp.TCPConnector(keepalive_timeout=80),
        headers={"User-Agent": f"nrt-operator/{__version__}"},
        timeout=aiohttp.ClientTimeout(total=TIMEOUT),
        middlewares=(*middlewares, authorize),
        proxy=login.proxy,
        request_class=Request,
        response_class=reply_class,
        cookie_jar=aiohttp.DummyCookieJar(),
    )


@contextmanager
def reaching(login: Login) -> Iterator[None]:
    """Turns each way of getting no usable reply into one error."""
    try:
        yield
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        raise UnreachableError(f"can't reach the API server at {login.server}: {str(error) or 'no answer'}") from error


@contextmanager
def ignoring(*statuses: int) -> Iterator[None]:
    """Suppresses an ApiError that has one of the statuses, so that the code after the block runs."""
    try:
        yield
    except ApiError as error:
        if error.status not in statuses:
            raise


async def check(reply: ClientResponse) -> None:
    if reply.ok:
        return
    status: Body = {}
    with suppress(ValueError, TypeError):
        status = dict(json.loads(await reply.read()))
    reply.release()
    code, path = reply.status, reply.url.path
    # A missing object has its name in the details. While a CRD is being deleted, creation is not allowed.
    if GROUP in path and (code == 405 or (code == 404 and not (status.get("details") or {}).get("name"))):
        raise MissingCrdError
    fix = {401: "; check the token or kubeconfig", 403: "; check the RBAC rules"}.get(code, "")
    message = f"the API server answered {code} to {reply.method} {path}: {status.get('message') or reply.reason}{fix}"
    retry_after = reply.headers.get("Retry-After", "")
    raise ApiError(message, code, float(retry_after) if retry_after.isdecimal() else 0)


def format_timestamp(seconds: float) -> str:
    """Writes a time as Kubernetes does, with milliseconds."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
