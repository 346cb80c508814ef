"""Keeps long loops from holding up the event loop, which also answers probes and follows the watches."""

import asyncio
import time

SLICE_SECONDS = 0.02
REST_FACTOR = 4


def rest_after(began: float, *, at_least: float) -> float:
    """Gives the seconds to wait after a round that began at that `process_time`, so rounds use a fifth of a core."""
    return max(at_least, REST_FACTOR * (time.process_time() - began))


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
