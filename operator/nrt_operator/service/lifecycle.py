"""Runs an operator's loops beside its watches until it is told to stop."""

import asyncio
import logging
import signal
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import aclosing, asynccontextmanager
from typing import Any

from nrt_operator import __version__
from nrt_operator.kube.client import ApiServer
from nrt_operator.kube.kopf_runner import Watches
from nrt_operator.kube.login import log_in
from nrt_operator.service.endpoints import serve_endpoints
from nrt_operator.service.health import Health

logger = logging.getLogger(__name__)


@asynccontextmanager
async def logged_in(kubeconfig: str | None, **fields: str) -> AsyncIterator[ApiServer]:
    """Gives an operator its client of the API server, and logs its start with the fields, and its end."""
    login = log_in(kubeconfig)
    logger.info("starting", extra={"version": __version__, **fields, "server": login.server})
    async with aclosing(ApiServer(login)) as api:
        yield api
    logger.info("stopped")


async def run_service(
    health: Health, port: int, watches: Watches | None, loops: Sequence[Coroutine[Any, Any, None]]
) -> None:
    """Runs them all until SIGTERM or SIGINT, or until a loop returns. A loop's exception is raised."""
    stop = asyncio.Event()

    def take_signals() -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)

    take_signals()
    if watches:
        health.liveness_checks.append(watches.why_stuck)
        loops = [*loops, watches.run(on_started=take_signals)]
    if port:
        loops = [serve_endpoints(health, port), *loops]
    tasks = [asyncio.create_task(loop) for loop in (stop.wait(), *loops)]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=1)
