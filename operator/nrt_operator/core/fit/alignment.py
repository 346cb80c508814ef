"""The topology manager: picks the zones that suit every resource of a container or a pod."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from nrt_operator.core.accounting.snapshot import SINGLE_NUMA_NODE
from nrt_operator.core.cluster.wording import count
from nrt_operator.core.fit.masks import Mask, all_zones, every_mask, masks_of_width
from nrt_operator.core.fit.outcomes import MISALIGNED, RefusedError, Shortage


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
    mask: Mask | None = None
    preferred: bool = False


def align(policy: str, needs: Sequence[Need], zone_count: int, who: str) -> Hint:
    """Raises RefusedError if the policy accepts no set of zones."""
    single = policy == SINGLE_NUMA_NODE
    if not needs:
        return Hint(None if single else all_zones(zone_count), preferred=True)
    widths = {1} if single else {need.width for need in needs}
    candidates = masks_of_width(zone_count, min(widths)) if len(widths) == 1 else ()
    for mask in candidates:
        if all(suits(need, mask) for need in needs):
            return Hint(mask, preferred=True)
    if policy == "best-effort":
        return Hint(_compromise(needs, zone_count))
    raise _refusal(needs, candidates, who)


def suits(need: Need, mask: Mask) -> bool:
    return not need.objection(mask) and not need.shortages(mask)


def _compromise(needs: Sequence[Need], zone_count: int) -> Mask:
    """Of the overlaps between the sets that suit each resource, the one nearest in size to the widest need."""
    overlaps, widest = {all_zones(zone_count)}, 0
    for need in needs:
        if suitable := [mask for mask in every_mask(zone_count) if suits(need, mask)]:
            widest = max(widest, suitable[0].bit_count())
            for _ in need.resources:
                overlaps = {one & other for one in overlaps for other in suitable} - {0}
    return min(
        overlaps,
        key=lambda mask: (mask.bit_count() > widest, abs(mask.bit_count() - widest), mask),
        default=all_zones(zone_count),
    )


def _refusal(needs: Sequence[Need], candidates: Sequence[Mask], who: str) -> RefusedError:
    if not candidates:
        sizes = ", ".join(f"{need.resources[0]} takes {count(need.width, 'zone')}" for need in needs)
        return RefusedError(MISALIGNED, f"`restricted` wants all of {who} on the same, fewest zones, but its {sizes}")
    shortages = [[each for need in needs for each in need.shortages(mask)] for mask in candidates]
    width = candidates[0].bit_count()
    message = f"no zone has all that {who} needs" if width == 1 else f"no {width} zones have all that {who} needs"
    for mask, lacking in zip(candidates, shortages, strict=True):
        if not lacking:
            message += f", and {next(filter(None, (need.objection(mask) for need in needs)))}"
            break
    if width > 1:  # There can be 70 such sets, so only the nearest miss is told.
        shortages = [min(shortages, key=lambda found: sum(1 - each.available / each.requested for each in found))]
    return RefusedError(MISALIGNED, message, [each for found in shortages for each in found])
