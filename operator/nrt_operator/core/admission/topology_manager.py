"""The topology manager: picks the zones that suit every resource of a container or a pod.

Follows HintMerger in pkg/kubelet/cm/topologymanager/policy.go, and each policy's Merge beside it.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce
from itertools import takewhile
from math import ceil, prod
from operator import and_
from typing import NamedTuple, Protocol

from nrt_operator.core.accounting.snapshot import SINGLE_NUMA_NODE
from nrt_operator.core.admission.fit import Shortage
from nrt_operator.core.admission.masks import (
    MAX_COMBINED_ZONES,
    Mask,
    MaskSet,
    all_zones,
    every_mask,
    intersections,
    masks_of_width,
    zones_in,
)
from nrt_operator.core.admission.refusals import MISALIGNED, RefusedError, UndecidedError
from nrt_operator.core.values.names import CPU
from nrt_operator.core.values.wording import count

# The kubelet tries every combination of one hint for each resource, and admits no other pod meanwhile.
MAX_MERGED_HINTS = 10**9


class Need(Protocol):
    """What one of the kubelet's managers tells the topology manager."""

    @property
    def resources(self) -> Sequence[str]: ...

    @property
    def offered(self) -> Mask:
        """The zones that the manager makes its hints of."""

    @property
    def width(self) -> int:
        """The fewest zones that could hold it on an empty machine. The manager prefers sets of that size."""

    def shortages(self, mask: Mask) -> list[Shortage]: ...

    def objection(self, mask: Mask) -> str | None:
        """Names the rule that forbids these zones, whatever is free in them."""

    def hints(self, zone_count: int) -> MaskSet:
        """Gives every set of the first so many zones that has no shortage and no objection."""


class Hint(NamedTuple):
    """The zones that the topology manager picked, and whether they suit every resource best."""

    mask: Mask | None = None
    preferred: bool = False


class Layout(NamedTuple):
    """The facts about a machine that policy options bring into the choice. Each is empty while its option is off."""

    distances: tuple[tuple[int, ...], ...] = ()  # For `prefer-closest-numa-nodes`
    sockets: tuple[Mask, ...] = ()  # For `align-by-socket`: each zone's socket, as the set of its zones
    any_tie: bool = False  # For `numa-allocation-strategy`, which picks among equally good sets by how full they are

    def rank(self, mask: Mask) -> tuple[int, int, Mask]:
        """Ranks a set as Narrowest and Closest in topologymanager/numa_info.go do. Lower is better."""
        zones = zones_in(mask) if self.distances else ()
        return mask.bit_count(), sum(self.distances[one][other] for one in zones for other in zones), mask

    def best(self, in_order: Iterable[Mask]) -> list[Mask]:
        """Gives the first of the ranked sets, and those that may win a tie with it."""
        masks = iter(in_order)
        if (first := next(masks, None)) is None:
            return []
        ties = takewhile(lambda mask: self.rank(mask)[:2] == self.rank(first)[:2], masks)
        return [first, *ties] if self.any_tie else [first]

    def whole_sockets(self, mask: Mask) -> Mask:
        return sum({self.sockets[zone] for zone in zones_in(mask)}) if self.sockets else mask

    def in_fewest_sockets(self, mask: Mask, width: int) -> bool:
        """Whether the set spans no more sockets than it must: isHintSocketAligned in cpumanager/policy_static.go."""
        zones_per_socket = len(self.sockets) // len(set(self.sockets))
        return len({self.sockets[zone] for zone in zones_in(mask)}) == ceil(width / zones_per_socket)


def align(policy: str, needs: Sequence[Need], zone_count: int, who: str, layout: Layout) -> list[Hint]:
    """Lists the hints that the topology manager may pick. Raises RefusedError if the policy accepts no set of zones."""
    if not needs:
        return [Hint(None if policy == SINGLE_NUMA_NODE else all_zones(zone_count), preferred=True)]
    reach = max(need.offered for need in needs).bit_length() or zone_count  # No hint has a later zone.
    if policy == SINGLE_NUMA_NODE:
        candidates = masks_of_width(zone_count, 1)
    else:
        _require_timely_merge(needs, reach, who)
        candidates = _preferred_by_all(needs, reach, layout)
    if candidates and candidates[-1].bit_count() > 1:
        common = reduce(and_, (need.hints(reach) for need in needs))
        preferred = layout.best(mask for mask in candidates if common >> mask & 1)
    else:
        preferred = layout.best(mask for mask in candidates if all(suits(need, mask) for need in needs))
    if preferred:
        return [Hint(mask, preferred=True) for mask in preferred]
    if policy == "best-effort":
        return [Hint(mask) for mask in _compromise(needs, reach, layout) or [all_zones(zone_count)]]
    raise _refusal(needs, candidates, who)


def suits(need: Need, mask: Mask) -> bool:
    return not need.shortages(mask) and not need.objection(mask)


def _preferred_by_all(needs: Sequence[Need], zone_count: int, layout: Layout) -> Sequence[Mask]:
    """Lists the sets of zones that every manager would prefer if they had room, the best first."""
    by_socket = next((need for need in needs if layout.sockets and CPU in need.resources), None)
    widths = {need.width for need in needs if need is not by_socket}
    if len(widths) > 1:
        return ()
    masks = _ranked(zone_count, widths.pop() if widths else None, layout)
    if by_socket is None:
        return masks
    width = by_socket.width
    return [mask for mask in masks if mask.bit_count() == width or layout.in_fewest_sockets(mask, width)]


@lru_cache(maxsize=256)
def _ranked(zone_count: int, width: int | None, layout: Layout) -> Sequence[Mask]:
    return sorted(masks_of_width(zone_count, width) if width else every_mask(zone_count), key=layout.rank)


def _compromise(needs: Sequence[Need], zone_count: int, layout: Layout) -> list[Mask]:
    """Picks an overlap of the sets that suit each resource: as wide as the widest need, or narrower, or else wider."""
    overlaps, widest = 1 << all_zones(zone_count), 0
    for need in needs:
        if hints := need.hints(zone_count):
            widest = max(widest, next(mask for mask in every_mask(zone_count) if hints >> mask & 1).bit_count())
            for _ in need.resources:
                overlaps = intersections(overlaps, hints, zone_count)
    widths = (*range(widest, 0, -1), *range(widest + 1, zone_count + 1)) if widest else ()
    return layout.best(mask for width in widths for mask in _ranked(zone_count, width, layout) if overlaps >> mask & 1)


def _require_timely_merge(needs: Sequence[Need], zone_count: int, who: str) -> None:
    def hints(need: Need) -> int:
        if zone_count <= MAX_COMBINED_ZONES:
            return need.hints(zone_count).bit_count() or 1
        return 1 << need.offered.bit_count()

    if 1 << zone_count * sum(len(need.resources) for need in needs) <= MAX_MERGED_HINTS:
        return
    if prod(hints(need) ** len(need.resources) for need in needs) > MAX_MERGED_HINTS:
        raise UndecidedError(
            f"the kubelet would try over a billion combinations of {zone_count} zones for {who}, and may never finish"
        )


def _refusal(needs: Sequence[Need], candidates: Sequence[Mask], who: str) -> RefusedError:
    if not candidates:
        sizes = ", ".join(f"{need.resources[0]} takes {count(need.width, 'zone')}" for need in needs)
        return RefusedError(MISALIGNED, f"`restricted` wants all of {who} on the same, fewest zones, but its {sizes}")
    shortages = [[shortage for need in needs for shortage in need.shortages(mask)] for mask in candidates]
    width = candidates[-1].bit_count()
    message = f"no zone has all that {who} needs" if width == 1 else f"no {width} zones have all that {who} needs"
    for mask, lacking in zip(candidates, shortages, strict=True):
        if not lacking:
            message += f", and {next(filter(None, (need.objection(mask) for need in needs)))}"
            break
    if width > 1:  # There can be 70 such sets, so only the nearest miss is told.
        shortages = [min(shortages, key=lambda found: sum(1 - lack.available / lack.requested for lack in found))]
    return RefusedError(MISALIGNED, message, [shortage for found in shortages for shortage in found])
