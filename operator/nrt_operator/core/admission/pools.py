"""The CPU and device managers, which hand out whole units.

Which units they pick isn't in the API: devices are picked at random or by their plugin, and CPUs by their place in the
machine (see `cpu_manager.py`). So taking from a pool gives every pool that could be left.

Follows, in pkg/kubelet/cm: generateCPUTopologyHints and allocateCPUs in cpumanager/policy_static.go,
generateDeviceTopologyHints in devicemanager/topology_hints.go, and devicesToAllocate in devicemanager/manager.go.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from itertools import compress
from operator import or_
from typing import NamedTuple

from nrt_operator.core.admission.fit import Shortage
from nrt_operator.core.admission.masks import Mask, MaskSet, all_zones, every_mask, fewest_zones, sums_by_mask, zones_in
from nrt_operator.core.admission.refusals import NOT_ALLOCATED, RefusedError
from nrt_operator.core.values.names import CPU
from nrt_operator.core.values.quantity import scale_of

Counts = tuple[int, ...]  # One for each zone, then one for each of the pool's `other_places`


class Siblings(NamedTuple):
    """The allocatable CPUs that share a core with a reserved one, and bounds on how many of them are free."""

    zones: Mask = 0  # Those that have reserved CPUs
    total: int = 0
    least_free: int = 0
    most_free: int = 0


class Pool(NamedTuple):
    """A node's CPUs, or its devices of one resource, counted by where they are."""

    resource: str
    capacity: Counts  # With reserved CPUs and unhealthy devices, which count towards the fewest zones for a request
    free: Counts
    reusable: Counts  # What the pod's init containers got, which its later containers may take over
    other_places: tuple[Mask, ...] = ()  # Of the devices that are on several zones, or on none
    siblings: Siblings = Siblings()  # Only where the kubelet may have `full-pcpus-only`

    @property
    def zone_count(self) -> int:
        return len(self.free) - len(self.other_places)

    @property
    def places(self) -> tuple[Mask, ...]:
        """The zones that each count stands for."""
        return (*(1 << zone for zone in range(self.zone_count)), *self.other_places)

    @property
    def home(self) -> Mask:
        """The zones that have any of it."""
        return reduce(or_, compress(self.places, self.capacity), 0)

    def positions_in(self, mask: Mask) -> Sequence[int]:
        """Lists the counts that a set of zones can draw on. A device serves if any of its zones is in the set."""
        if not self.other_places:
            return zones_in(mask)
        others = (position for position, place in enumerate(self.other_places, self.zone_count) if place & mask)
        return (*zones_in(mask), *others)

    def count_in(self, mask: Mask, counts: Counts) -> int:
        return sum([counts[position] for position in self.positions_in(mask)])

    def shortages(self, mask: Mask, amount: int) -> list[Shortage]:
        usable = sum([self.free[position] + self.reusable[position] for position in self.positions_in(mask)])
        return [self._shortage(zones_in(mask), amount, usable)] if usable < amount else []

    def require(self, amount: int, who: str) -> None:
        if (usable := sum(self.free) + sum(self.reusable)) < amount:
            message = f"all zones together have too little {self.resource} for {who}"
            raise RefusedError(NOT_ALLOCATED, message, [self._shortage((), amount, usable)])

    def take_devices(self, amount: int, mask: Mask | None, *, for_init: bool) -> Iterator["Pool"]:
        """Lists the pools that can be left. Reusable devices go first, then those in the mask, then any."""
        size, stock = len(self.free), self.free + self.reusable
        inside = self.positions_in(mask) if mask else range(size)
        tiers = (range(size, 2 * size), inside, [position for position in range(size) if position not in inside])
        for left in draw(stock, [[position for position in tier if stock[position]] for tier in tiers], amount):
            free, reusable = left[:size], left[size:]
            if for_init:
                reusable = tuple(self.reusable[at] + self.free[at] - free[at] for at in range(size))
            yield Pool(self.resource, self.capacity, free, reusable, self.other_places)

    def give_back(self, amount: int, place: Mask) -> "Pool":
        places = self.places
        if len(places) > 1 and place not in places:
            return self
        position = places.index(place) if len(places) > 1 else 0
        free = min(self.capacity[position], self.free[position] + amount)
        siblings = self.siblings
        if siblings.zones >> position & 1:
            siblings = siblings._replace(most_free=min(siblings.total, siblings.most_free + amount))
        return self._replace(free=(*self.free[:position], free, *self.free[position + 1 :]), siblings=siblings)

    def with_unseen_devices(self, unseen: int, amounts: Collection[int]) -> Iterator["Pool"]:
        """Gives a pool for each effect that unhealthy devices in unknown zones can have on requests of these amounts.

        They can't be granted, but lower the fewest zones for a request. At one end they are in no zone that matters,
        and at the other all in every zone.
        """
        yield self
        places = (*self.other_places, all_zones(self.zone_count))
        seen = {tuple(PoolNeed(self, amount).width for amount in amounts)}
        for helping in range(1, min(unseen, max(amounts)) + 1):
            wider = Pool(self.resource, (*self.capacity, helping), (*self.free, 0), (*self.reusable, 0), places)
            if (widths := tuple(PoolNeed(wider, amount).width for amount in amounts)) not in seen:
                seen.add(widths)
                yield wider

    def without_zones(self) -> "Pool":
        """Returns it with one count for the whole node."""
        counts = (sum(self.capacity),), (sum(self.free),), (sum(self.reusable),)
        return Pool(self.resource, *counts, siblings=self.siblings._replace(zones=min(1, self.siblings.zones)))

    def settled(self) -> "Pool":
        """Returns it as the next pod finds it: what no later container took over stays held while the pod lives."""
        return self._replace(reusable=(0,) * len(self.free)) if any(self.reusable) else self

    def _shortage(self, zones: tuple[int, ...], amount: int, usable: int) -> Shortage:
        unit = scale_of(self.resource)
        return Shortage(self.resource, zones, amount * unit, usable * unit)


class PoolNeed(NamedTuple):
    """What a container, or a whole pod, wants from a pool."""

    pool: Pool
    amount: int
    offered: Mask = 0  # The zones that the manager makes its hints of

    @property
    def resources(self) -> Sequence[str]:
        return [self.pool.resource]

    @property
    def width(self) -> int:
        pool, sizes = self.pool, self.pool.capacity
        if pool.resource == CPU:  # The CPU manager knows only the zones that have CPUs.
            return fewest_zones(self.amount, list(filter(None, sizes)) or sizes)
        if not pool.other_places:
            return fewest_zones(self.amount, sizes)
        zone_count = self.offered.bit_length() or pool.zone_count
        wide_enough = (mask for mask in every_mask(zone_count) if pool.count_in(mask, sizes) >= self.amount)
        return next(wide_enough, all_zones(pool.zone_count)).bit_count()

    def shortages(self, mask: Mask) -> list[Shortage]:
        return self.pool.shortages(mask, self.amount)

    def objection(self, mask: Mask) -> str | None:
        pool, reusable = self.pool, self.pool.reusable
        if any(reusable) and pool.count_in(mask, reusable) < pool.count_in(all_zones(pool.zone_count), reusable):
            return f"it must stay in the zones where an init container got its {pool.resource}"
        return f"the kubelet offers no zone that has no {pool.resource}" if mask & ~self.offered else None

    def hints(self, zone_count: int) -> MaskSet:
        pool = self.pool
        stock = [free + reusable for free, reusable in zip(pool.free, pool.reusable, strict=True)]
        sums = sums_by_mask(stock[:zone_count])
        for place, count in zip(pool.other_places, stock[pool.zone_count :], strict=True):
            sums = [usable + count if mask & place else usable for mask, usable in enumerate(sums)]
        amount, barred = self.amount, ~self.offered
        masks = [mask for mask, usable in enumerate(sums) if usable >= amount and mask and not mask & barred]
        for place in filter(None, compress(pool.places, pool.reusable)):
            masks = [mask for mask in masks if mask & place]
        return sum([1 << mask for mask in masks])


def draw(stock: Counts, tiers: Sequence[Sequence[int]], amount: int) -> Iterator[Counts]:
    """Lists every stock that can be left. Tiers of positions are emptied in turn, and split in any way within."""
    if not amount:
        yield stock
    elif not tiers[0]:
        yield from draw(stock, tiers[1:], amount)
    else:
        first, *others = tiers[0]
        most = min(amount, stock[first])
        least = min(most, max(0, amount - sum(stock[position] for position in others)))
        for part in range(most, least - 1, -1):
            left = (*stock[:first], stock[first] - part, *stock[first + 1 :])
            yield from draw(left, [others, *tiers[1:]], amount - part)
