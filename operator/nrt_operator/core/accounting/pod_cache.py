"""From one scan to the next, one or two pods change. These caches spare the work on the others."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, Generic, TypeVar, TypeVarTuple

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")


class PodCache(Generic[*Arguments, Result]):
    """The last results of a pure function whose arguments can be compared but not hashed. Never change a result."""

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


class PodCaches:
    """One PodCache for each function. Whoever scans again and again keeps one of these, and passes it in."""

    def __init__(self) -> None:
        self._caches: dict[object, Any] = {}

    def map(
        self, function: Callable[[*Arguments], Result], calls: Iterable[tuple[Hashable, tuple[*Arguments]]]
    ) -> list[Result]:
        cache: PodCache[*Arguments, Result] = self._caches.setdefault(function, PodCache(function))
        return cache.map(calls)
