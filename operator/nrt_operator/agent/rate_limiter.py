"""A token bucket."""

import asyncio
import time


class RateLimiter:
    """Allows at most `per_second` in any second. Half may come at once, which is what one pod's start needs."""

    def __init__(self, per_second: int) -> None:
        self._burst = max(1, per_second // 2)
        self._interval = 1 / max(1, per_second - self._burst)
        self._full_at = 0.0

    async def wait(self) -> None:
        if (delay := self._full_at - (self._burst - 1) * self._interval - time.monotonic()) > 0:
            await asyncio.sleep(delay)

    def spend(self) -> None:
        self._full_at = max(self._full_at, time.monotonic()) + self._interval
