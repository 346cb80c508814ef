"""Sorts items into groups by a key."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeVar

Item = TypeVar("Item")
Key = TypeVar("Key")


def group_by(items: Iterable[Item], key: Callable[[Item], Key]) -> defaultdict[Key, list[Item]]:
    """Lists the items of each key, in their order. Unlike `itertools.groupby`, it needs them in no order."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups
