"""A local copy of some API objects, which `watches.py` keeps current."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from nrt_operator.kube.client import Body

T = TypeVar("T")


@dataclass
class WatchCache(Generic[T]):
    """The objects of one resource that match a field selector, each reduced by `parse` to what matters."""

    api_version: str
    plural: str
    field_selector: str
    parse: Callable[[Mapping[str, Any]], T]
    on_change: Callable[[T | None, T | None], None]  # Gets the old and the new value. Both are None after a list.
    items: dict[str, T] = field(default_factory=dict)  # By UID, oldest first
    synced: bool = False

    @property
    def path(self) -> str:
        return f"/{'apis' if '/' in self.api_version else 'api'}/{self.api_version}/{self.plural}"

    @property
    def newest(self) -> T | None:
        return next(reversed(self.items.values()), None)

    def replace_all(self, listing: bytes) -> Body:
        """Returns the list without its items. Each is reduced as soon as it is decoded, which keeps memory low."""
        items = {}

        def take_item(value: Body) -> Body | None:
            if isinstance(metadata := value.get("metadata"), dict) and "uid" in metadata:
                items[metadata["uid"]] = self.parse(value)
                return None
            return value

        rest: Body = json.loads(listing, object_hook=take_item) | {"items": []}
        before, self.items, self.synced = self.items, items, True
        for uid in before.keys() | self.items.keys():
            if before.get(uid) != self.items.get(uid):
                self.on_change(before.get(uid), self.items.get(uid))
        self.on_change(None, None)
        return rest

    def apply(self, kind: str, body: Mapping[str, Any]) -> None:
        uid, value = body["metadata"]["uid"], self.parse(body)
        before = self.items.get(uid)
        if kind == "DELETED":
            self.items.pop(uid, None)
            self.on_change(value, None)  # A deletion carries the object's last state.
        elif value != before:
            self.items[uid] = value
            self.on_change(before, value)
