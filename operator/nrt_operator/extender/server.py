"""The HTTP server that the scheduler calls."""

import logging
from collections.abc import Mapping
from http import HTTPStatus

import orjson
from aiohttp import web

from nrt_operator.core.values.errors import NrtError, ParseError
from nrt_operator.core.values.shape import decode_json, mapping
from nrt_operator.extender.metrics import Metrics
from nrt_operator.extender.settings import Address
from nrt_operator.extender.verbs import Verb
from nrt_operator.service.endpoints import serve_forever

MAX_REQUEST_BYTES = 16 * 2**20

_HAVE_AN_ERROR_FIELD = ("filter", "bind")  # The scheduler shows that text. Of another status it shows only the number.

logger = logging.getLogger(__name__)


async def serve(address: Address, verbs: Mapping[str, Verb], metrics: Metrics) -> None:
    """Serves the verbs until it is cancelled."""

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
    await serve_forever(web.AppRunner(app, access_log=None, shutdown_timeout=0.5), *address, "check --listen")


def _reply(body: object, status: int = HTTPStatus.OK) -> web.Response:
    """A reply can name every node, and `json` takes 18 times as long to write it."""
    return web.Response(body=orjson.dumps(body), status=status, content_type="application/json")
