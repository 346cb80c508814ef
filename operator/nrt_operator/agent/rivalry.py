"""Keeps two updaters on one node from overwriting each other as fast as they can."""

import time
from collections import deque
from collections.abc import Callable

from nrt_operator.core.values.errors import RivalError

EDITS = 3
WINDOW_SECONDS = 600.0
REPAIR_SECONDS = 60.0


class Rivalry:
    """A record of other writers' edits to the object. Several in a short time mean a rival, and slow our repairs."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._edits: deque[float] = deque(maxlen=EDITS)
        self._manager: str | None = None
        self._next_repair = 0.0

    @property
    def error(self) -> RivalError | None:
        if len(self._edits) < EDITS or self._clock() - self._edits[0] > WINDOW_SECONDS:
            return None
        rival = f"the field manager {self._manager!r}" if self._manager else "a second agent or an unnamed writer"
        return RivalError(f"{rival} keeps editing this node's object; stop the other updater on this node")

    @property
    def may_repair(self) -> bool:
        return self._clock() >= self._next_repair

    @property
    def seconds_to_next_look(self) -> float | None:
        """While there is a rival: until a repair is allowed, or until the rival may have gone."""
        now = self._clock()
        if now < self._next_repair:
            return self._next_repair - now
        return self._edits[0] + WINDOW_SECONDS - now if self.error else None

    def note_edit(self, manager: str | None) -> None:
        self._edits.append(self._clock())
        self._manager = manager

    def note_repair(self) -> None:
        self._next_repair = self._clock() + REPAIR_SECONDS if self.error else 0
