"""The limit on the work for one answer. It is counted in steps, so that a question always gets the same answer."""

from collections.abc import Hashable, Iterable
from typing import TypeVar

from nrt_operator.core.admission.refusals import UndecidedError

STEPS_PER_ANSWER = 2500  # A step is about as much work as listing one state, which takes some 10 microseconds.

T = TypeVar("T", bound=Hashable)


class Budget:
    """The steps that are left for one answer."""

    def __init__(self, steps: int = STEPS_PER_ANSWER) -> None:
        self._left = steps

    def spend(self, steps: int) -> None:
        """Counts the steps. Raises UndecidedError once they have run out."""
        self._left -= steps
        if self._left < 0:
            raise UndecidedError("earlier containers' CPUs or devices can be spread over the zones in too many ways")

    def distinct(self, outcomes: Iterable[T]) -> list[T]:
        """Lists the different outcomes, at a step for each that it looks at."""
        found: dict[T, None] = {}
        for outcome in outcomes:
            self.spend(1)
            found[outcome] = None
        return list(found)
