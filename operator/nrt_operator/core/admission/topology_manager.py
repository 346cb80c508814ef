"""The topology manager: picks the zones that suit every resource of a container or a pod.

Follows HintMerger in pkg/kubelet/cm/topologymanager/policy.go, and each policy's Merge beside it.
"""

from collections.abc import Sequence
from math import ceil, prod
from typing import NamedTuple, Protocol

from nrt_operator.core.accounting.snapshot import SINGLE_NUMA_NODE
from nrt_operator.core.admission.fit import Shortage
from nrt_operator.core.admission.masks import MAX_COMBINED_ZONES, Mask, all_zones, every_mask, masks_of_width, zones_in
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
    def width(self) -> int:
        """The fewest zones that could hold it on an empty machine. The manager prefers sets of that size."""

    def shortages(self, mask: Mask) -> list[Shortage]: ...

    def objection(self, mask: Mask) -> str | None:
        """The rule that forbids these zones, whatever is free in them."""


class Hint(NamedTuple):
    """The zones that the topology manager picked, and whether they suit every resource best."""

    mask: Mask | None = None
    preferred: bool = False


class Layout(NamedTuple):
    """The facts about a machine that policy options bring into the choice. Each is empty while its option is off."""

    distances: tuple[tuple[int, ...], ...] = ()  # For `prefer-closest-numa-nodes`
    sockets: tuple[Mask, ...] = ()  # For `align-by-socket`: each zone's socket, as the set of its zones

    def rank(self, mask: Mask) -> tuple[int, int, Mask]:
        """Lower is better: Narrowest and Closest in topologymanager/numa_info.go."""
        zones = zones_in(mask) if self.distances else ()
        return mask.bit_count(), sum(self.distances[one][other] for one in zones for other in zones), mask

    def whole_sockets(self, mask: Mask) -> Mask:
        return sum({self.sockets[zone] for zone in zones_in(mask)}) if self.sockets else mask

    def in_fewest_sockets(self, mask: Mask, width: int) -> bool:
        """isHintSocketAligned in cpumanager/policy_static.go."""
        zones_per_socket = len(self.sockets) // len(set(self.sockets))
        return len({self.sockets[zone] for zone in zones_in(mask)}) == ceil(width / zones_per_socket)


NO_OPTIONS = Layout()


def align(policy: str, needs: Sequence[Need], zone_count: int, who: str, layout: Layout = NO_OPTIONS) -> Hint:
    """Raises RefusedError if the policy accepts no set of zones."""
    if not needs:
        return Hint(None if policy == SINGLE_NUMA_NODE else all_zones(zone_count), preferred=True)
    if policy == SINGLE_NUMA_NODE:
        candidates = masks_of_width(zone_count, 1)
    else:
        _require_timely_merge(needs, zone_count, who)
        candidates = _preferred_by_all(needs, zone_count, layout)
    for mask in candidates:
        if all(suits(need, mask) for need in needs):
            return Hint(mask, preferred=True)
    if policy == "best-effort":
        return Hint(_compromise(needs, zone_count, layout))
    raise _refusal(needs, candidates, who)


def suits(need: Need, mask: Mask) -> bool:
    return not need.shortages(mask) and not need.objection(mask)


def _preferred_by_all(needs: Sequence[Need], zone_count: int, layout: Layout) -> Sequence[Mask]:
    """The sets of zones that every manager would prefer if they had room, the best first."""
    by_socket = next((need for need in needs if layout.sockets and CPU in need.resources), None)
    widths = {need.width for need in needs if need is not by_socket}
    if len(widths) > 1:
        return ()
    masks = masks_of_width(zone_count, widths.pop()) if widths else list(every_mask(zone_count))
    if by_socket:
        width = by_socket.width
        masks = [mask for mask in masks if mask.bit_count() == width or layout.in_fewest_sockets(mask, width)]
    return sorted(masks, key=layout.rank) if layout.distances else masks


def _compromise(needs: Sequence[Need], zone_count: int, layout: Layout) -> Mask:
    """Of the overlaps between the sets that suit each resource, the one nearest in size to the widest need."""
    overlaps, widest = {all_zones(zone_count)}, 0
    for need in needs:
        if suitable := [mask for mask in every_mask(zone_count) if suits(need, mask)]:
            widest = max(widest, suitable[0].bit_count())
            for _ in need.resources:
                overlaps = {one & other for one in overlaps for other in suitable} - {0}
    return min(
        overlaps,
        key=lambda mask: (mask.bit_count() > widest, abs(mask.bit_count() - widest), layout.rank(mask)),
        default=all_zones(zone_count),
    )


def _require_timely_merge(needs: Sequence[Need], zone_count: int, who: str) -> None:
    def hints(need: Need) -> int:
        if zone_count <= MAX_COMBINED_ZONES:
            return sum(suits(need, mask) for mask in every_mask(zone_count)) or 1
        return 1 << sum(not need.objection(1 << zone) or CPU not in need.resources for zone in range(zone_count))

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
