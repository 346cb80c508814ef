"""The memory manager, which gives a container its memory and hugepages from one set of zones.

Follows calculateHints and Allocate in pkg/kubelet/cm/memorymanager/policy_static.go.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from nrt_operator.core.accounting.memory import split_in_order
from nrt_operator.core.admission.fit import Shortage
from nrt_operator.core.admission.masks import (
    Mask,
    MaskSet,
    all_zones,
    every_mask,
    fewest_zones,
    sum_in,
    sums_by_mask,
    zones_in,
)
from nrt_operator.core.admission.refusals import NOT_ALLOCATED, RefusedError, UndecidedError
from nrt_operator.core.admission.topology_manager import Hint, suits
from nrt_operator.core.cluster.requests import Version

_GUARDS_GROUPS_FROM = (1, 32)  # Since then the kubelet refuses to make groups overlap.
GROUP_RULE = "a zone serves either memory of its own or that of one group of zones, never both"


class Bank(NamedTuple):
    """Memory, or one size of hugepages."""

    resource: str
    allocatable: tuple[int, ...]
    free: tuple[int, ...]
    reusable: frozenset[tuple[Mask, int]] = frozenset()  # What the pod's init containers got, by set of zones
    taken: frozenset[tuple[Mask, int]] = frozenset()  # What the whole pod has got so far, by set of zones

    def reusable_in(self, mask: Mask) -> int:
        return dict(self.reusable).get(mask, 0) if self.reusable else 0

    def take(self, size: int, mask: Mask, for_init: bool) -> "Bank":
        spare, zones, free = self.reusable_in(mask), zones_in(mask), list(self.free)
        parts = split_in_order(max(0, size - spare), (free[zone] for zone in zones))
        for zone, part in zip(zones, parts, strict=True):
            free[zone] -= part
        reusable = _with(self.reusable, mask, max(spare, size) if for_init else max(0, spare - size))
        taken = _with(self.taken, mask, dict(self.taken).get(mask, 0) + sum(parts))
        return Bank(self.resource, self.allocatable, tuple(free), reusable, taken)

    def give_back(self, size: int, mask: Mask) -> "Bank":
        """Releases to a group's zones in ascending order, as RemoveContainer does."""
        zones, free = zones_in(mask), list(self.free)
        parts = split_in_order(size, (max(0, self.allocatable[zone] - free[zone]) for zone in zones))
        for zone, part in zip(zones, parts, strict=True):
            free[zone] += part
        return self._replace(free=tuple(free))


class Memory(NamedTuple):
    """A node's memory and hugepages, and the groups that its zones have formed."""

    banks: tuple[Bank, ...]
    groups: tuple[Mask, ...]  # For each zone, the zones that its memory is given out with. 0 if none is given out.

    def take(self, sizes: Mapping[str, int], mask: Mask, for_init: bool) -> "Memory":
        banks = (bank.take(sizes.get(bank.resource, 0), mask, for_init) for bank in self.banks)
        groups = (mask if mask >> zone & 1 else group for zone, group in enumerate(self.groups))
        return Memory(tuple(banks), tuple(groups))

    def settled(self) -> "Memory":
        """Returns it as the next pod finds it, which can't count on the release of an init container's memory."""
        return Memory(tuple([Bank(bank.resource, bank.allocatable, bank.free) for bank in self.banks]), self.groups)


class MemoryNeed(NamedTuple):
    """What a container, or a whole pod, wants from the memory manager."""

    memory: Memory
    sizes: Mapping[str, int]

    @property
    def resources(self) -> Sequence[str]:
        return list(self.sizes)

    @property
    def offered(self) -> Mask:
        return all_zones(len(self.memory.groups))

    @property
    def width(self) -> int:
        zone_count = len(self.memory.groups)
        if any(size > sum(bank.allocatable) for bank, size in self._wanted()):
            return zone_count
        if len(self.sizes) == 1:
            return max(fewest_zones(size, bank.allocatable) for bank, size in self._wanted())
        return next(
            mask.bit_count()
            for mask in every_mask(zone_count)
            if all(sum_in(mask, bank.allocatable) >= size for bank, size in self._wanted())
        )

    @property
    def satisfiable(self) -> bool:
        """Whether any zones suit it. If none do, the manager gives no hints, and the pod fails only later."""
        groups = self.memory.groups
        unused = sum(1 << zone for zone, group in enumerate(groups) if not group)
        return any(suits(self, mask) for mask in {unused, *groups} - {0})

    def shortages(self, mask: Mask) -> list[Shortage]:
        return [
            Shortage(bank.resource, zones_in(mask), size, usable)
            for bank, size in self._wanted()
            if (usable := sum_in(mask, bank.free) + bank.reusable_in(mask)) < size
        ]

    def objection(self, mask: Mask) -> str | None:
        return GROUP_RULE if any(self.memory.groups[zone] not in (0, mask) for zone in zones_in(mask)) else None

    def hints(self, zone_count: int) -> MaskSet:
        groups = self.memory.groups
        used = sum(1 << zone for zone, group in enumerate(groups) if group)
        masks: Sequence[Mask] = range(1, 1 << zone_count)
        for bank, size in self._wanted():
            sums = sums_by_mask(bank.free)
            masks = [mask for mask in masks if not mask & used and sums[mask] >= size]
        return sum([1 << mask for mask in {*masks, *(group for group in set(groups) - {0} if suits(self, group))}])

    def place(self, hint: Hint, who: str, version: Version) -> Mask:
        """Picks the topology manager's zones if they have enough, or else the best set that includes them."""
        mask = hint.mask or 0
        if mask and all(sum_in(mask, bank.free) >= size for bank, size in self._wanted()):
            if mask.bit_count() > 1 and self.objection(mask):
                if version < _GUARDS_GROUPS_FROM:
                    raise UndecidedError("it would make memory groups overlap, which some kubelets before 1.32 allow")
                raise RefusedError(NOT_ALLOCATED, f"{who} needs memory from several zones, and {GROUP_RULE}")
            return mask
        masks = every_mask(len(self.memory.groups)) if self.satisfiable else ()
        wider = next((other for other in masks if other & mask == mask and suits(self, other)), None)
        if wider is None or (hint.preferred and wider.bit_count() != self.width):
            raise self._refusal(who)
        return wider

    def _wanted(self) -> Iterator[tuple[Bank, int]]:
        return ((bank, self.sizes[bank.resource]) for bank in self.memory.banks if bank.resource in self.sizes)

    def _refusal(self, who: str) -> RefusedError:
        groups = self.memory.groups
        message = f"the memory manager finds no zones for {who}"
        if lacking := self.shortages(all_zones(len(groups))):
            return RefusedError(NOT_ALLOCATED, message, [shortage._replace(zones=()) for shortage in lacking])
        masks = dict.fromkeys(group or 1 << zone for zone, group in enumerate(groups))
        shortages = [shortage for mask in masks for shortage in self.shortages(mask)]
        return RefusedError(NOT_ALLOCATED, f"{message}: {GROUP_RULE}" if any(groups) else message, shortages)


def _with(sizes: frozenset[tuple[Mask, int]], mask: Mask, size: int) -> frozenset[tuple[Mask, int]]:
    return frozenset(entry for entry in (dict(sizes) | {mask: size}).items() if entry[1])
