"""Sets of devices, kept small.

A plugin that offers GPU memory by the MiB has hundreds of thousands of ids, and each is in several reports. As Python
objects they would take hundreds of MiB. Sorted and compressed they take a few, and compare without being unpacked.
"""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby
from typing import NamedTuple

_CHUNK_IDS = 4096  # As many as are unpacked at a time


class Device(NamedTuple):
    """A device on one NUMA node. One on several nodes has one of these for each."""

    resource: str
    id: str
    node: int | None


class DeviceIds(NamedTuple):
    """The ids of one resource's devices on one NUMA node."""

    resource: str
    node: int | None
    size: int
    chunks: tuple[bytes, ...]

    @classmethod
    def pack(cls, resource: str, node: int | None, ids: Iterable[str]) -> "DeviceIds":
        unique = [id_ for id_, _ in groupby(sorted(ids))]
        chunks = (unique[start : start + _CHUNK_IDS] for start in range(0, len(unique), _CHUNK_IDS))
        return cls(resource, node, len(unique), tuple(zlib.compress(json.dumps(chunk).encode(), 1) for chunk in chunks))

    def unpack(self) -> Iterator[str]:
        """Yields the ids in sorted order."""
        return chain.from_iterable(json.loads(zlib.decompress(chunk)) for chunk in self.chunks)


@dataclass(frozen=True, slots=True)
class DeviceSet:
    """An immutable set of devices. Iterating unpacks every id, so use `parts` where the ids don't matter."""

    parts: tuple[DeviceIds, ...] = ()  # Sorted, none empty, and one for each resource and node

    @classmethod
    def of(cls, devices: Iterable[Device]) -> "DeviceSet":
        ids = defaultdict(list)
        for resource, id_, node in devices:
            ids[resource, node].append(id_)
        return cls.join(DeviceIds.pack(*place, members) for place, members in ids.items())

    @classmethod
    def join(cls, parts: Iterable[DeviceIds]) -> "DeviceSet":
        """The union of the parts."""
        by_place = defaultdict(set)
        for part in parts:
            if part.size:
                by_place[part.resource, part.node].add(part)
        joined = [
            alike.pop() if len(alike) == 1 else DeviceIds.pack(*place, unpack_all(alike))
            for place, alike in by_place.items()
        ]
        return cls(tuple(sorted(joined, key=lambda part: (part.resource, str(part.node))))) if joined else NO_DEVICES

    @property
    def resources(self) -> set[str]:
        return {part.resource for part in self.parts}

    @property
    def zoned_resources(self) -> set[str]:
        """The resources with a device that names a NUMA node."""
        return {part.resource for part in self.parts if part.node is not None}

    def __iter__(self) -> Iterator[Device]:
        return (Device(part.resource, id_, part.node) for part in self.parts for id_ in part.unpack())

    def __bool__(self) -> bool:
        return bool(self.parts)

    def __or__(self, other: "DeviceSet") -> "DeviceSet":
        return self.join(self.parts + other.parts) if self.parts and other.parts else self or other


NO_DEVICES = DeviceSet()


def unpack_all(parts: Iterable[DeviceIds]) -> Iterator[str]:
    return chain.from_iterable(part.unpack() for part in parts)
