"""From one scan to the next, one or two pods change. This spares the work on the others."""

from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar, TypeVarTuple

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")


class PodCache(Generic[*Arguments, Result]):
    """Wraps a pure function whose arguments can be compared but not hashed. Its results must never be changed."""

    def __init__(self, function: Callable[[*Arguments], Result]) -> None:
        self._function = function
        self._last: dict[Hashable, tuple[tuple[*Arguments], Result]] = {}

    def map(self, calls: Iterable[tuple[Hashable, tuple[*Arguments]]]) -> list[Result]:
        """Each call is a key, which finds its result of last time, and the arguments. Older results are dropped."""
        last, current, results = self._last, {}, []
        for key, arguments in calls:
            before = last.get(key)
            result = before[1] if before and before[0] == arguments else self._function(*arguments)
            current[key] = arguments, result
            results.append(result)
        self._last = current
        return results
