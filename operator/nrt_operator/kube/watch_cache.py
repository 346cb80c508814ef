"""A local copy of some API objects, which kopf's watches keep current."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from nrt_operator.kube.client import Body

T = TypeVar("T")


@dataclass
class WatchCache(Generic[T]):
    """The objects of one resource that match a field selector, each reduced by `parse` to what matters.

    It never compares resourceVersions, which go backwards when etcd is restored.
    """

    api_version: str
    plural: str
    field_selector: str
    parse: Callable[[Mapping[str, Any]], T]
    # Gets each object's old and new value, with none left out. Both are None after a list.
    on_change: Callable[[T | None, T | None], None]
    items: dict[str, T] = field(default_factory=dict)  # By UID, oldest first
    synced: bool = False  # A whole list has arrived.
    events: int = field(default=0, init=False)  # How many it has been given
    _listed: dict[str, T] = field(default_factory=dict, init=False)  # The pages of a list that isn't complete

    @property
    def path(self) -> str:
        return f"/{'apis' if '/' in self.api_version else 'api'}/{self.api_version}/{self.plural}"

    @property
    def newest(self) -> T | None:
        return next(reversed(self.items.values()), None)

    def read_page(self, page: bytes, *, first: bool) -> Body:
        """Returns the page without its items. The last page of a list replaces all that was here."""
        if first:
            self._listed = {}

        def take_item(value: Body) -> Body | None:
            """Reduces an object as soon as it is decoded, which keeps memory low."""
            if isinstance(metadata := value.get("metadata"), dict) and "uid" in metadata:
                new, old = self.parse(value), self.items.get(metadata["uid"])
                self._listed[metadata["uid"]] = old if old is not None and old == new else new
                return None
            return value

        rest: Body = json.loads(page, object_hook=take_item) | {"items": []}
        if not rest.get("metadata", {}).get("continue"):
            self._replace()
        return rest

    def apply(self, kind: str, body: Mapping[str, Any]) -> None:
        """Takes one event of the watch."""
        self.events += 1
        uid, value = body["metadata"]["uid"], self.parse(body)
        if kind == "DELETED":
            self._set(uid, value)  # A deletion carries the object's last state.
            self.on_change(self.items.pop(uid), None)
        else:
            self._set(uid, value)

    def _set(self, uid: str, value: T) -> None:
        if value != (before := self.items.get(uid)):
            self.items[uid] = value
            self.on_change(before, value)

    def _replace(self) -> None:
        before, self.items, self._listed = self.items, self._listed, {}
        for uid in before.keys() - self.items.keys():
            self.on_change(before[uid], None)
        for uid, value in self.items.items():
            if value is not before.get(uid):
                self.on_change(before.get(uid), value)
        self.synced = True
        self.on_change(None, None)
