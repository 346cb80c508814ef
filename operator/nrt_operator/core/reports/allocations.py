"""Adds up requests, limits and what is free, in groups within groups."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from math import ceil
from operator import attrgetter
from typing import NamedTuple

from nrt_operator.core.accounting.pods import PodName
from nrt_operator.core.cluster.nodes import ClusterNode
from nrt_operator.core.values.grouping import group_by
from nrt_operator.core.values.quantity import parse_quantity, scale_of
from nrt_operator.core.values.wording import matches_any, resource_order

LEVELS = ("resource", "node", "namespace", "pod")
FIGURES = ("requested", "limit", "used", "allocatable", "free")

Usage = Mapping[PodName, Mapping[str, Fraction | int]]


class Entry(NamedTuple):
    """One resource of one pod, or of the node itself."""

    resource: str
    node: str
    namespace: str | None
    pod: str | None  # `namespace/name`
    requested: int = 0
    limit: int = 0
    used: Fraction | int | None = None
    allocatable: int | None = None
    free: int | None = None


@dataclass(frozen=True, slots=True)
class Group:
    """Entries that are added up. A figure is None where it isn't known, or has no meaning, as a pod's allocatable."""

    keys: Mapping[str, str]  # By level, from the outermost to its own
    figures: Mapping[str, int | None]  # Empty until the keys name a resource.
    parts: Sequence["Group"]


def list_entries(
    nodes: Iterable[ClusterNode], namespaces: Collection[str], resources: Sequence[str], usage: Usage
) -> Iterator[Entry]:
    """The entries of each node and its pods. What the pods of other namespaces request is hidden, and not free."""
    wanted = cache(lambda name: matches_any(name, resources))
    for node in nodes:
        for name in filter(wanted, node.allocatable):
            free = node.free(name) if node.all_pods_known else None
            yield Entry(name, node.name, None, None, allocatable=node.allocatable[name], free=free)
        for counted in node.live_pods:
            pod, requests, limits = counted.pod, counted.requests, counted.limits
            if not namespaces or pod.namespace in namespaces:
                used, place = usage.get(pod.key, {}), (node.name, pod.namespace, counted.name)
                for name in filter(wanted, {*requests, *limits, *used}):
                    yield Entry(name, *place, requests.get(name, 0), limits.get(name, 0), used.get(name))


def group_entries(entries: Iterable[Entry], levels: Sequence[str], sort_by: str | None, zeros: bool) -> list[Group]:
    """Adds the entries up, level by level."""

    def split(members: Iterable[Entry], outer: Mapping[str, str], levels: Sequence[str]) -> list[Group]:
        level, parts = levels[0], group_by(members, attrgetter(levels[0]))
        groups = []
        for key in sorted(parts.keys() - {None}, key=resource_order if level == "resource" else str):
            keys = {**outer, level: key}
            figures = _add_up(parts[key]) if "resource" in keys else {}
            group = Group(keys, figures, split(parts[key], keys, levels[1:]) if levels[1:] else ())
            if zeros or any(figures.values()) or group.parts:
                groups.append(group)
        if sort_by and "resource" in outer:
            groups.sort(key=lambda group: -(group.figures[sort_by] or 0))
        return groups

    return split(entries, {}, nesting(levels))


def nesting(levels: Sequence[str]) -> list[str]:
    """The levels to group by. Different resources don't add up, so `resource` is the outermost unless it is given."""
    return list(dict.fromkeys(levels if "resource" in levels else ["resource", *levels]))


def _add_up(entries: Sequence[Entry]) -> dict[str, int | None]:
    figures = {}
    for name in FIGURES:
        known = [figure for entry in entries if (figure := getattr(entry, name)) is not None]
        figures[name] = ceil(sum(known)) if known else None
    if any(entry.allocatable is not None and entry.free is None for entry in entries):
        figures["free"] = None
    return figures


def add_up_usage(containers: Iterable[Mapping[str, object]]) -> dict[str, Fraction]:
    """A pod's usage, exactly. It comes in nanocores, and is rounded only in a group's sum."""
    exact: defaultdict[str, Fraction] = defaultdict(Fraction)
    for usage in containers:
        for name, quantity in usage.items():
            exact[name] += parse_quantity(quantity)
    return {name: amount * scale_of(name) for name, amount in exact.items()}
