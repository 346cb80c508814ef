"""A token bucket."""

import asyncio
import time
from collections.abc import Callable


class RateLimiter:
    """A limit of `per_second` in any second. Half may come at once, which is what one pod's start needs."""

    def __init__(self, per_second: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._burst = max(1, per_second // 2)
        self._interval = 1 / max(1, per_second - self._burst)
        self._clock = clock
        self._full_at = 0.0

    async def wait(self) -> None:
        if (delay := self._full_at - (self._burst - 1) * self._interval - self._clock()) > 0:
            await asyncio.sleep(delay)

    def spend(self) -> None:
        self._full_at = max(self._full_at, self._clock()) + self._interval
