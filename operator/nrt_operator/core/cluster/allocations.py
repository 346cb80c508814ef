"""Adds up requests, limits and what is free, in groups within groups."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nrt_operator.core.accounting.pods import PodName
from nrt_operator.core.cluster.nodes import ClusterNode
from nrt_operator.core.cluster.requests import Amounts
from nrt_operator.core.cluster.wording import resource_order

LEVELS = ("resource", "node", "namespace", "pod")
FIGURES = ("requested", "limit", "used", "allocatable", "free")

Usage = Mapping[PodName, Amounts]


class Entry(NamedTuple):
    """One resource of one pod, or of the node itself."""

    resource: str
    node: str
    namespace: str | None
    pod: str | None  # `namespace/name`
    requested: int = 0
    limit: int = 0
    used: int | None = None
    allocatable: int | None = None
    free: int | None = None


@dataclass(frozen=True, slots=True)
class Group:
    """A figure is None where it has no meaning: a pod has nothing allocatable."""

    keys: Mapping[str, str]  # By level, from the outermost to its own
    figures: Mapping[str, int | None]  # Empty until the keys name a resource.
    parts: Sequence["Group"]


def list_entries(
    nodes: Iterable[ClusterNode], namespaces: Collection[str], wanted: Callable[[str], bool], usage: Usage
) -> Iterator[Entry]:
    """Choosing namespaces hides the others' pods, but what they request is still not free."""
    for node in nodes:
        for name in filter(wanted, node.allocatable):
            yield Entry(name, node.name, None, None, allocatable=node.allocatable[name], free=node.free(name))
        for each in node.live_pods:
            if not namespaces or each.pod.namespace in namespaces:
                used, place = usage.get(each.pod.key, {}), (node.name, each.pod.namespace, each.name)
                for name in filter(wanted, {*each.requests, *each.limits, *used}):
                    yield Entry(name, *place, each.requests.get(name, 0), each.limits.get(name, 0), used.get(name))


def group_entries(entries: Iterable[Entry], levels: Sequence[str], sort_by: str | None, zeros: bool) -> list[Group]:
    """Amounts of different resources don't add up, so `resource` is the outermost level unless it has a place."""

    def split(members: Iterable[Entry], outer: Mapping[str, str], levels: Sequence[str]) -> list[Group]:
        level, parts = levels[0], defaultdict(list)
        for entry in members:
            if (key := getattr(entry, level)) is not None:
                parts[key].append(entry)
        groups = []
        for key in sorted(parts, key=resource_order if level == "resource" else str):
            keys = {**outer, level: key}
            figures = _add_up(parts[key]) if "resource" in keys else {}
            group = Group(keys, figures, split(parts[key], keys, levels[1:]) if levels[1:] else ())
            if zeros or any(figures.values()) or group.parts:
                groups.append(group)
        if sort_by and "resource" in outer:
            groups.sort(key=lambda group: -(group.figures[sort_by] or 0))
        return groups

    return split(entries, {}, list(dict.fromkeys(levels if "resource" in levels else ["resource", *levels])))


def _add_up(entries: Sequence[Entry]) -> dict[str, int | None]:
    figures = {}
    for name in FIGURES:
        known = [figure for entry in entries if (figure := getattr(entry, name)) is not None]
        figures[name] = sum(known) if known else None
    return figures
