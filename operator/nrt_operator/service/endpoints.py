"""The operators' HTTP servers. They share the event loop, so a loop that is stuck answers no probe."""

import asyncio
import os
import ssl

from aiohttp import web
from prometheus_client import generate_latest

from nrt_operator.core.values.errors import SettingError
from nrt_operator.service.health import Health


async def serve_endpoints(health: Health, port: int) -> None:
    """Serves /healthz, /readyz and /metrics until it is cancelled."""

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
    await serve_forever(runner, None, port, "set --port to another, or to 0")


async def serve_forever(
    runner: web.BaseRunner, host: str | None, port: int, advice: str, tls: ssl.SSLContext | None = None
) -> None:
    """Serves on the host's port, or on every address. The error for a port that can't be had ends with `advice`."""
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, ssl_context=tls, backlog=1024).start()
        await asyncio.Event().wait()
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise SettingError(f"can't listen on {f'{host}:' if host else 'port '}{port}: {reason}; {advice}") from error
    finally:
        await runner.cleanup()
