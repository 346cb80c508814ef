"""The HTTP server that the scheduler calls."""

import asyncio
import logging
import os
from collections.abc import Mapping
from http import HTTPStatus

import orjson
from aiohttp import web

from nrt_operator.core.values.errors import NrtError, ParseError, SettingError
from nrt_operator.core.values.shape import decode_json, mapping
from nrt_operator.extender.metrics import Metrics
from nrt_operator.extender.settings import Address
from nrt_operator.extender.verbs import Verb

MAX_REQUEST_BYTES = 16 * 2**20

_HAVE_AN_ERROR_FIELD = ("filter", "bind")  # The scheduler shows that text. Of another status it shows only the number.

logger = logging.getLogger(__name__)


async def serve(address: Address, verbs: Mapping[str, Verb], metrics: Metrics) -> None:
    """Until cancelled."""

    async def answer(request: web.Request) -> web.Response:
        name = request.match_info["verb"]
        if name not in verbs or request.method != "POST":
            return _reply({"Error": f"POST to one of /{', /'.join(verbs)}"}, HTTPStatus.NOT_FOUND)
        with metrics.duration.labels(name).time():
            try:
                return _reply(await verbs[name](mapping(decode_json(await request.read()))))
            except web.HTTPRequestEntityTooLarge:
                status = HTTPStatus.REQUEST_ENTITY_TOO_LARGE
                message = f"the request is over the limit of {MAX_REQUEST_BYTES >> 20} MiB; set nodeCacheCapable: true"
            except ParseError as error:
                status, message = HTTPStatus.BAD_REQUEST, f"the request is malformed: {error}"
            except NrtError as error:
                status = HTTPStatus.OK if name in _HAVE_AN_ERROR_FIELD else HTTPStatus.SERVICE_UNAVAILABLE
                message = str(error)
        metrics.failures.labels(name).inc()
        logger.warning("request failed", extra={"verb": name, "error": message})
        return _reply({"Error": message}, status)

    app = web.Application(client_max_size=MAX_REQUEST_BYTES)
    app.router.add_route("*", "/{verb:.*}", answer)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        await _listen(runner, address)
        await asyncio.Event().wait()
    finally:
        await runner.cleanup()


async def _listen(runner: web.AppRunner, address: Address) -> None:
    try:
        await web.TCPSite(runner, *address, backlog=1024).start()
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise SettingError(f"can't listen on {address.host}:{address.port}: {reason}; check --listen") from error


def _reply(body: object, status: int = HTTPStatus.OK) -> web.Response:
    """A reply can name every node, and `json` takes 18 times as long to write it."""
    return web.Response(body=orjson.dumps(body), status=status, content_type="application/json")
