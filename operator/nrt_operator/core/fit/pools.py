"""The CPU and device managers, which hand out whole units.

Which units they pick isn't in the API: devices are picked at random, and CPUs by their place in the
machine. So taking from a pool gives every pool that could be left.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nrt_operator.core.fit.masks import Mask, all_zones, fewest_zones, sum_in, zones_in
from nrt_operator.core.fit.outcomes import NOT_ALLOCATED, RefusedError, Shortage
from nrt_operator.core.values.names import CPU
from nrt_operator.core.values.quantity import MILLI

Counts = tuple[int, ...]  # By zone


class Pool(NamedTuple):
    resource: str
    capacity: Counts
    free: Counts
    reusable: Counts  # What the pod's init containers got, which its later containers may take over

    def shortages(self, mask: Mask, amount: int) -> list[Shortage]:
        usable, unit = sum_in(mask, self.free) + sum_in(mask, self.reusable), MILLI if self.resource == CPU else 1
        return [Shortage(self.resource, zones_in(mask), amount * unit, usable * unit)] if usable < amount else []

    def require(self, amount: int, who: str) -> None:
        if lacking := self.shortages(all_zones(len(self.free)), amount):
            message = f"all zones together have too little {self.resource} for {who}"
            raise RefusedError(NOT_ALLOCATED, message, [lacking[0]._replace(zones=())])

    def take(self, amount: int, mask: Mask | None, *, reuse_first: bool, for_init: bool) -> Iterator["Pool"]:
        zones = range(len(self.free))
        inside = zones_in(mask) if mask else zones
        outside = [zone for zone in zones if zone not in inside]
        # Positions in `free + reusable`, in groups that the manager empties one after the other.
        reusable_inside, reusable_outside = ([len(zones) + zone for zone in part] for part in (inside, outside))
        if self.resource != CPU:
            tiers = [reusable_inside + reusable_outside, inside, outside]
        elif reuse_first:
            tiers = [reusable_inside, inside, reusable_outside + outside]
        else:
            tiers = [[*reusable_inside, *inside], reusable_outside + outside]
        for left in _draw(self.free + self.reusable, tiers, amount):
            free, reusable = left[: len(zones)], left[len(zones) :]
            if for_init:
                reusable = tuple(self.reusable[zone] + self.free[zone] - free[zone] for zone in zones)
            yield Pool(self.resource, self.capacity, free, reusable)

    def settled(self) -> "Pool":
        """What no later container took over stays held for as long as the pod lives."""
        return Pool(self.resource, self.capacity, self.free, (0,) * len(self.free))


class PoolNeed(NamedTuple):
    pool: Pool
    amount: int

    @property
    def resources(self) -> Sequence[str]:
        return [self.pool.resource]

    @property
    def width(self) -> int:
        sizes = self.pool.capacity
        return fewest_zones(self.amount, list(filter(None, sizes)) or sizes if self.pool.resource == CPU else sizes)

    def shortages(self, mask: Mask) -> list[Shortage]:
        return self.pool.shortages(mask, self.amount)

    def objection(self, mask: Mask) -> str | None:
        pool = self.pool
        if sum_in(mask, pool.reusable) < sum(pool.reusable):
            return f"it must stay in the zones where an init container got its {pool.resource}"
        if pool.resource == CPU and not all(pool.capacity[zone] for zone in zones_in(mask)):
            return "the CPU manager offers no zone that has no CPUs"
        return None


def _draw(stock: Counts, tiers: Sequence[Sequence[int]], amount: int) -> Iterator[Counts]:
    """Every stock that can be left. Within a tier, the amount may be split in any way."""
    if not amount:
        yield stock
    elif not tiers[0]:
        yield from _draw(stock, tiers[1:], amount)
    else:
        first, *others = tiers[0]
        most = min(amount, stock[first])
        least = min(most, max(0, amount - sum(stock[each] for each in others)))
        for part in range(most, least - 1, -1):
            left = (*stock[:first], stock[first] - part, *stock[first + 1 :])
            yield from _draw(left, [others, *tiers[1:]], amount - part)
