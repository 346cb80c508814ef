"""What pods request from each node."""

from dataclasses import dataclass

from nrt_operator.core.reports.allocations import FIGURES, LEVELS, Group


@dataclass(frozen=True, slots=True)
class Allocation:
    """The sums of one group, in millicores, bytes or units.

    A level is None if the group spans it. A figure is None if it isn't known or has no meaning, like a pod's
    allocatable, or any figure of a group that spans resources.
    """

    resource: str | None
    node: str | None
    namespace: str | None
    pod: str | None  # `namespace/name`
    requested: int | None
    limit: int | None
    used: int | None
    allocatable: int | None
    free: int | None
    parts: tuple["Allocation", ...]  # The groups of the next level


def present_group(group: Group) -> Allocation:
    keys, figures = {name: group.keys.get(name) for name in LEVELS}, {name: group.figures.get(name) for name in FIGURES}
    return Allocation(**keys, **figures, parts=tuple(map(present_group, group.parts)))  # type: ignore[arg-type]
