"""From one scan to the next, one or two pods change. These caches spare the work on the others."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar, TypeVarTuple

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")


class PodCaches:
    """The last results of pure functions whose arguments can be compared but not hashed. Never change a result.

    Whoever scans again and again keeps one of these, and passes it in.
    """

    def __init__(self) -> None:
        self._last: dict[object, dict[Hashable, tuple[object, Any]]] = {}  # By function and key

    def map(
        self, function: Callable[[*Arguments], Result], calls: Iterable[tuple[Hashable, tuple[*Arguments]]]
    ) -> list[Result]:
        """Each call is a key, which finds its result of last time, and the arguments. Older results are dropped."""
        last, results = self._last.get(function, {}), []
        current = self._last[function] = {}
        for key, arguments in calls:
            before = last.get(key)
            result = before[1] if before and before[0] == arguments else function(*arguments)
            current[key] = arguments, result
            results.append(result)
        return results
