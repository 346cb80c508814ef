"""Keeps long loops from holding up the event loop, which also answers probes and follows the watches."""

import asyncio
import time
from collections.abc import Awaitable, Callable

SLICE_SECONDS = 0.02
REST_FACTOR = 4


async def repeat_with_rests(work: Callable[[], Awaitable[None]], shortest_rest: float) -> None:
    """Does the work again and again, and rests for long enough that it uses at most a fifth of a core."""
    while True:
        began = time.process_time()
        await work()
        await asyncio.sleep(max(shortest_rest, REST_FACTOR * (time.process_time() - began)))


class Pacer:
    """Tells a loop when it has worked for long enough without a pause."""

    def __init__(self) -> None:
        self._due = time.perf_counter() + SLICE_SECONDS

    async def pause_if_due(self) -> None:
        if self.is_due():
            await self.pause()

    def is_due(self) -> bool:
        return time.perf_counter() >= self._due

    async def pause(self) -> None:
        await asyncio.sleep(0.001)  # Not 0: a request takes several turns of the event loop, and should get them all.
        self._due = time.perf_counter() + SLICE_SECONDS
