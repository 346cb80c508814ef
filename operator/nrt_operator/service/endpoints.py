"""Serves /healthz, /readyz and /metrics. They share the event loop, so a loop that is stuck answers none."""

import os
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import generate_latest

from nrt_operator.core.values.errors import SettingError
from nrt_operator.service.health import Health


@asynccontextmanager
async def serve_endpoints(health: Health, port: int) -> AsyncIterator[None]:
    async def answer(request: web.BaseRequest) -> web.Response:
        if request.path == "/metrics":
            headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
            return web.Response(body=generate_latest(health.registry), headers=headers)
        probe = {"/healthz": health.why_not_alive, "/readyz": health.why_not_ready}.get(request.path)
        if probe is None:
            return web.Response(status=404, text="try /healthz, /readyz or /metrics\n")
        reasons = probe()
        return web.Response(status=503 if reasons else 200, text="\n".join(reasons or ["ok"]) + "\n")

    runner = web.ServerRunner(web.Server(answer, access_log=None), shutdown_timeout=0.1)
    await runner.setup()
    try:
        if port:
            await listen(runner, port, "set --port to another, or to 0")
        yield
    finally:
        await runner.cleanup()


async def listen(runner: web.BaseRunner, port: int, advice: str, tls: ssl.SSLContext | None = None) -> None:
    """Opens the port on every address. The error for one that can't be had ends with `advice`."""
    try:
        await web.TCPSite(runner, port=port, ssl_context=tls).start()
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise SettingError(f"can't listen on port {port}: {reason}; {advice}") from error
