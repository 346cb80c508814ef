"""What is particular to the CPU manager: the order in which it takes CPUs, and its rule of whole cores.

Follows policy_static.go, and takeByTopologyNUMAPacked in cpu_assignment.go, in pkg/kubelet/cm/cpumanager.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from nrt_operator.core.accounting.memory import split_in_order
from nrt_operator.core.admission.fit import Shortage
from nrt_operator.core.admission.masks import Mask, all_zones, sum_in, zones_in
from nrt_operator.core.admission.pools import Counts, Pool, Siblings, draw
from nrt_operator.core.admission.refusals import PARTIAL_CORE, RefusedError, UndecidedError
from nrt_operator.core.values.names import CPU
from nrt_operator.core.values.quantity import MILLI

FULL_CORES = "full-pcpus-only"


class Packing(NamedTuple):
    """The default order of CPUs across zones, on a machine whose sockets are alike and hold whole zones."""

    capacity: Counts
    sockets: tuple[Mask, ...]  # Each as the set of its zones, in the order that breaks ties
    threads: int

    def draw(self, stock: Counts, mask: Mask, amount: int) -> Iterator[Counts]:
        """Lists what can be left: whole sockets go first, then whole zones, whole cores and single threads."""
        usable = [count * (mask >> zone & 1) for zone, count in enumerate(stock)]
        for unit in (*self.sockets, *(1 << zone for zone in self._in_order(usable))):
            if sum_in(unit, usable) == sum_in(unit, self.capacity) <= amount:
                amount -= sum_in(unit, usable)
                usable = [0 if unit >> zone & 1 else count for zone, count in enumerate(usable)]
        for left, wanted in self._take_cores(usable, self._in_order(usable), amount):
            zones = self._in_order(left) if wanted else []
            for zone, taken in zip(zones, split_in_order(wanted, [left[zone] for zone in zones]), strict=True):
                left[zone] -= taken
            yield tuple(left[zone] if mask >> zone & 1 else count for zone, count in enumerate(stock))

    def _in_order(self, stock: Sequence[int]) -> list[int]:
        """Orders the zones that have CPUs left: the fullest socket first, and within it the fullest zone."""
        sockets = sorted(self.sockets, key=lambda socket: sum_in(socket, stock))
        return [zone for socket in sockets for zone in sorted(zones_in(socket), key=stock.__getitem__) if stock[zone]]

    def _take_cores(self, stock: list[int], zones: Sequence[int], amount: int) -> Iterator[tuple[list[int], int]]:
        """Lists what can be left and still be wanted. It isn't known how many free CPUs are on partly used cores."""
        if not zones or amount < self.threads:
            yield stock.copy(), amount
            return
        zone, threads = zones[0], self.threads
        most = min(stock[zone], amount) // threads
        untouched = self.capacity[zone] // threads - (self.capacity[zone] - stock[zone])
        for cores in range(max(0, min(untouched, most)), most + 1):
            left = stock.copy()
            left[zone] -= cores * threads
            yield from self._take_cores(left, zones[1:], amount - cores * threads)


def find_packing(capacity: Counts, socket_ids: Sequence[str | None], threads: int | None) -> Packing | None:
    """Gives the order for a machine, or None if the object doesn't show enough, or the machine is irregular."""
    ids = {zone: socket_ids[zone] or "" for zone, cpus in enumerate(capacity) if cpus}
    if not (threads and all(map(str.isdecimal, ids.values()))) or any(cpus % threads for cpus in capacity):
        return None
    in_order = sorted(set(ids.values()), key=lambda id_: (len(id_), id_))
    sockets = [sum(1 << zone for zone in ids if ids[zone] == id_) for id_ in in_order]
    if len({sum_in(socket, capacity) for socket in sockets}) != 1:
        return None
    # Where each zone is a socket, the zones' numbers break ties.
    return Packing(capacity, tuple(sorted(sockets) if len(sockets) == len(ids) else sockets), threads)


def split_by_zone(pool: Pool, amount: int, mask: Mask | None, packing: Packing | None) -> Iterator[Counts]:
    """Lists how many CPUs a container can get from each zone: from those in the mask first, then from the others."""
    stock = tuple(free + reusable for free, reusable in zip(pool.free, pool.reusable, strict=True))
    everywhere = all_zones(len(stock))
    source, rest = mask or everywhere, stock
    if (inside := sum_in(source, stock)) < amount:
        rest = tuple(0 if source >> zone & 1 else count for zone, count in enumerate(stock))
        source, amount = everywhere, amount - inside
    zones = [zone for zone in zones_in(source) if rest[zone]]
    for left in packing.draw(rest, source, amount) if packing and len(zones) > 1 else draw(rest, [zones], amount):
        yield tuple(had - has for had, has in zip(stock, left, strict=True))


def take_cpus(pool: Pool, taken: Counts, not_reused: int, *, for_init: bool, cores_first: bool) -> Iterator[Pool]:
    """Lists the pools that can be left once that many CPUs are taken from each zone.

    In each zone at most `not_reused` of them are free ones in place of an init container's.
    """
    choices = (
        range(max(0, count - free, min(count, reusable) - not_reused), min(count, reusable) + 1)
        for count, free, reusable in zip(taken, pool.free, pool.reusable, strict=True)
    )
    for reused in product(*choices):
        fresh = [count - old for count, old in zip(taken, reused, strict=True)]
        free = tuple(had - new for had, new in zip(pool.free, fresh, strict=True))
        change = fresh if for_init else [-old for old in reused]
        reusable = tuple(had + more for had, more in zip(pool.reusable, change, strict=True))
        yield Pool(CPU, pool.capacity, free, reusable, siblings=_siblings_left(pool.siblings, fresh, free, cores_first))


def require_whole_cores(pool: Pool, cpus: int, threads: int | None, who: str) -> None:
    """Checks a request as `full-pcpus-only` does. It counts neither reusable CPUs nor the siblings of reserved ones."""
    if threads is None:
        raise UndecidedError(f"the kubelet has {FULL_CORES}, and the object doesn't give the threads per core")
    if cpus % threads:
        message = f"{FULL_CORES} grants whole cores of {threads} CPUs, and {who} asks for {cpus}"
        raise RefusedError(PARTIAL_CORE, message)
    at_least, at_most = sum(pool.free) - pool.siblings.most_free, max(0, sum(pool.free) - pool.siblings.least_free)
    if cpus > at_most:
        shortage = Shortage(CPU, (), cpus * MILLI, (at_most - at_most % threads) * MILLI)
        raise RefusedError(PARTIAL_CORE, f"{FULL_CORES} finds too few free whole cores for {who}", [shortage])
    if cpus - threads >= at_least:
        raise UndecidedError("it needs the last free CPUs, which may share their cores with reserved ones")


def _siblings_left(siblings: Siblings, taken: Sequence[int], free: Counts, cores_first: bool) -> Siblings:
    """Bounds the free siblings of reserved CPUs. Where whole cores go first, they are the last of a zone to go."""
    if not siblings.most_free:
        return siblings
    at_risk = sum(
        min(taken[zone], max(0, siblings.most_free - free[zone])) if cores_first else taken[zone]
        for zone in zones_in(siblings.zones)
    )
    most_free = min(siblings.most_free, sum_in(siblings.zones, free))
    return siblings._replace(least_free=max(0, siblings.least_free - at_risk), most_free=most_free)
