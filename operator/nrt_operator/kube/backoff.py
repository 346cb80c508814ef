"""Delays between retries."""

import random

# With the request that follows it, a recovery then takes at most 30 s.
LONGEST_DELAY = 25.0


class Backoff:
    """Growing delays with jitter, so that agents that failed together don't return together."""

    def __init__(self, first: float = 0.2, longest: float = LONGEST_DELAY, factor: float = 2) -> None:
        self._first, self._longest, self._factor = first, longest, factor
        self._ceiling = first

    def next_delay(self, at_least: float = 0) -> float:
        """Seconds to wait before the next attempt. `at_least` is a server's Retry-After."""
        delay = self._ceiling * random.uniform(0.5, 1)
        self._ceiling = min(self._longest, self._ceiling * self._factor)
        # Capped before the jitter, or a long Retry-After would give every agent the same delay.
        return max(delay, min(at_least, self._longest / 1.5) * random.uniform(1, 1.5))

    def reset(self) -> None:
        self._ceiling = self._first
