"""The limits on the work for answers. It is counted in steps, so that a question always gets the same answer."""

from collections.abc import Callable, Hashable, Iterable
from contextvars import ContextVar
from typing import TypeVar

from nrt_operator.core.admission.refusals import UndecidedError

STEPS_PER_ANSWER = 2500  # A step is about as much work as listing one state, which takes some 10 microseconds.

T = TypeVar("T", bound=Hashable)
Result = TypeVar("Result")


class _SpentError(Exception):
    """An Allowance has run out. Unlike an UndecidedError it says nothing about a pod, so it must not be kept."""


class Allowance:
    """Steps that a series of answers shares, for a caller that can't wait long and has a safe way to do without."""

    def __init__(self) -> None:
        self.left = STEPS_PER_ANSWER

    def attempt(self, work: Callable[[], Result]) -> Result | None:
        """Gives what `work` returns, or None if it needs a further answer once the steps are spent."""
        token = _ALLOWANCE.set(self)
        try:
            return work()
        except _SpentError:
            return None
        finally:
            _ALLOWANCE.reset(token)


_ALLOWANCE: ContextVar[Allowance | None] = ContextVar("allowance", default=None)


class Budget:
    """The steps that are left for one answer."""

    def __init__(self, steps: int = STEPS_PER_ANSWER) -> None:
        self._left, self._shared = steps, _ALLOWANCE.get()
        if self._shared and self._shared.left <= 0:
            raise _SpentError

    def spend(self, steps: int) -> None:
        """Counts the steps. Raises UndecidedError once they have run out."""
        self._left -= steps
        if self._shared:
            self._shared.left -= steps
        if self._left < 0:
            raise UndecidedError("earlier containers' CPUs or devices can be spread over the zones in too many ways")

    def distinct(self, outcomes: Iterable[T]) -> list[T]:
        """Lists the different outcomes, at a step for each that it looks at."""
        found: dict[T, None] = {}
        for outcome in outcomes:
            self.spend(1)
            found[outcome] = None
        return list(found)
