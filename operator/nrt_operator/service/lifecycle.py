"""Runs an operator's loops beside its watches until it is told to stop."""

import asyncio
import signal
from collections.abc import Coroutine, Sequence
from typing import Any

from nrt_operator.kube.kopf_runner import Watches
from nrt_operator.service.endpoints import serve_endpoints
from nrt_operator.service.health import Health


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
    tasks = [asyncio.create_task(loop) for loop in (stop.wait(), *loops)]
    try:
        async with serve_endpoints(health, port):
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=1)
