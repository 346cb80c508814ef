"""Sets of zones as bit masks, in the kubelet's order of preference: fewest zones, then the lowest number."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import combinations

from nrt_operator.core.admission.refusals import UndecidedError

Mask = int
MaskSet = int  # Bit m is set if the mask m is a member.

MAX_COMBINED_ZONES = 8  # The kubelet's own default limit, since n zones make 2^n sets.


def all_zones(zone_count: int) -> Mask:
    return (1 << zone_count) - 1


def mask_of(zones: Iterable[int]) -> Mask:
    return sum(1 << zone for zone in zones)


@cache
def zones_in(mask: Mask) -> tuple[int, ...]:
    return tuple(zone for zone in range(mask.bit_length()) if mask >> zone & 1)


def sum_in(mask: Mask, amounts: Sequence[int]) -> int:
    return sum(amounts[zone] for zone in zones_in(mask))


@cache
def masks_of_width(zone_count: int, width: int) -> Sequence[Mask]:
    if width > 1:
        _require_few(zone_count)
    return sorted(sum(1 << zone for zone in zones) for zones in combinations(range(zone_count), width))


def every_mask(zone_count: int) -> Iterator[Mask]:
    for width in range(1, zone_count + 1):
        yield from masks_of_width(zone_count, width)


def fewest_zones(amount: int, sizes: Sequence[int]) -> int:
    """Counts the zones that it takes to hold the amount, or all of them if they can't."""
    for width, size in enumerate(sorted(sizes, reverse=True), 1):
        amount -= size
        if amount <= 0:
            return width
    return len(sizes)


def sums_by_mask(amounts: Sequence[int]) -> list[int]:
    """Gives `sum_in` for every mask at once, with the mask as the index."""
    _require_few(len(amounts))
    sums = [0]
    for amount in amounts:
        sums += [other + amount for other in sums]
    return sums


@lru_cache(maxsize=16384)
def intersections(one: MaskSet, other: MaskSet, zone_count: int) -> MaskSet:
    """Gives every `a & b` of a mask from each set. It splits both by the last zone, as trying all pairs is slow."""
    if not (one and other and zone_count):
        return one & other
    fewer = zone_count - 1
    half = 1 << fewer
    (one_with, one_without), (other_with, other_without) = divmod(one, 1 << half), divmod(other, 1 << half)
    return (
        intersections(one_with, other_with, fewer) << half
        | intersections(one_with, other_without, fewer)
        | intersections(one_without, other_with | other_without, fewer)
    )


def _require_few(zone_count: int) -> None:
    if zone_count > MAX_COMBINED_ZONES:
        raise UndecidedError(f"it needs several zones on a machine with more than {MAX_COMBINED_ZONES}")
