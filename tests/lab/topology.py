"""Records every version of the node's NodeResourceTopology, and makes assertions about them."""

import contextlib
import http.client
import re
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal

from .api import TOPOLOGIES, Api
from .kubelet import NODE

TOPOLOGY = f"{TOPOLOGIES}/{NODE}"
PATIENCE = 20  # Seconds that an update may take on a loaded machine, in a test that is not about speed.

_UNITS = {"": 1} | {unit: 1000**power for power, unit in enumerate("kMGTP", 1)}
_UNITS |= {f"{unit}i": 1024**power for power, unit in enumerate("KMGTP", 1)}


def quantity(value: int | str) -> int:
    """Parsed here, so that a mistake in the agent's own parser cannot hide."""
    number, unit = re.fullmatch(r"(-?[\d.]+)(\D*)", str(value)).groups()
    amount = Decimal(number) * _UNITS[unit]
    assert amount == int(amount), f"{value} is not a whole number"
    return int(amount)


@dataclass(frozen=True)
class Version:
    """One version of the object, and when it reached a watcher."""

    seen: float  # As time.time() gives it.
    body: dict

    def per_zone(self, resource: str, field: str = "available") -> list[int]:
        """The figure in each zone. A zone without the resource has none of it."""
        return [
            sum(quantity(entry[field]) for entry in zone.get("resources", []) if entry["name"] == resource)
            for zone in self.body["zones"]
        ]

    def resources(self) -> set[str]:
        return {entry["name"] for zone in self.body["zones"] for entry in zone.get("resources", [])}

    def attribute(self, name: str, zone: int | None = None) -> str | None:
        owner = self.body if zone is None else self.body["zones"][zone]
        return next((entry["value"] for entry in owner.get("attributes", []) if entry["name"] == name), None)


class Recorder:
    def __init__(self, api: Api) -> None:
        self.versions: list[Version] = []
        self.deletions = 0
        self._api = api
        self._closed = threading.Event()
        threading.Thread(target=self._follow, daemon=True).start()

    @property
    def latest(self) -> Version:
        return self.versions[-1]

    def mark(self) -> int:
        """The position of the next version, for `never_above` and for slicing `versions`."""
        return len(self.versions)

    def expect(self, resource: str, wanted: Sequence[int], field: str = "available", within: float = PATIENCE) -> None:
        __tracebackhide__ = True
        self.until(f"{resource} {field}", lambda version: version.per_zone(resource, field), list(wanted), within)

    def expect_attribute(self, name: str, wanted: str | None, within: float = PATIENCE) -> None:
        __tracebackhide__ = True
        self.until(name, lambda version: version.attribute(name), wanted, within)

    def until(self, what: str, read: Callable[[Version], object], wanted: object, within: float = PATIENCE) -> None:
        """The newest version must show `wanted` in time, and still show it 0.3 s later."""
        __tracebackhide__ = True
        deadline, since = time.monotonic() + within, None
        while since is None or time.monotonic() - since < 0.3:
            found = read(self.latest) if self.versions else "no object"
            since = (since or time.monotonic()) if found == wanted else None
            if since is None and time.monotonic() > deadline:
                raise AssertionError(f"{what}: after {within} s the object has {found}, and right is {wanted}")
            time.sleep(0.02)

    def never_above(self, resource: str, limits: Sequence[int], since: int) -> None:
        __tracebackhide__ = True
        for version in self.versions[since:]:
            found = version.per_zone(resource)
            if any(figure > limit for figure, limit in zip(found, limits, strict=True)):
                raise AssertionError(f"{resource}: for a time the object had {found}, and right is at most {limits}")

    def close(self) -> None:
        self._closed.set()

    def _follow(self) -> None:
        path = f"{TOPOLOGIES}?fieldSelector=metadata.name={NODE}"
        while not self._closed.is_set():
            # The API server may be down, or the CRD gone.
            with contextlib.suppress(OSError, ValueError, http.client.HTTPException):
                for event in self._api.watch(path):
                    if self._closed.is_set():
                        return
                    self._record(event["type"], event["object"])
            time.sleep(0.1)

    def _record(self, kind: str, body: dict) -> None:
        if kind == "DELETED":
            self.deletions += 1
        elif kind in ("ADDED", "MODIFIED") and not (self.versions and self.latest.body == body):
            self.versions.append(Version(time.time(), body))
