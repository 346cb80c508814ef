"""Leaves an Event on each pod that the kubelet refuses, with what the zones had free at that moment."""

import asyncio
import logging
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from http import HTTPStatus

from nrt_operator.agent.refusals import Refusal
from nrt_operator.core.accounting.pods import Pod
from nrt_operator.core.topology.document import published_attributes
from nrt_operator.core.topology.refusal_record import ANNOTATION, REASON, encode_record, event_name
from nrt_operator.core.topology.schema import Document
from nrt_operator.core.values.errors import ApiError
from nrt_operator.core.values.names import AGENT_FIELD_MANAGER, UNTRUSTED
from nrt_operator.core.values.quantity import parse_amount
from nrt_operator.core.values.wording import format_amount, resource_order
from nrt_operator.kube.client import JSON, MERGE_PATCH, ApiServer, Body
from nrt_operator.kube.events import event_time, events_path, warning
from nrt_operator.service.loops import reconcile_forever

# A ReplicaSet replaces each refused pod at once, and the next is often refused too.
BURST, SECONDS_PER_EVENT = 10, 300.0
LATE_SECONDS = 60.0  # The figures no longer say anything about a refusal that is seen this late.
# Events are deleted an hour after their last write, so the newest are written again for as long as their pods exist.
RENEW_SECONDS, KEEP_SECONDS, MAX_RENEWED = 1500.0, 3 * 24 * 3600.0, 20
MAX_TRIED = 200  # After a restart, only a write tells which pods have one.
RETRY_SECONDS = 10.0

logger = logging.getLogger(__name__)


class RefusalEvents:
    """A loop that writes those Events, and keeps them from expiring."""

    def __init__(
        self,
        api: ApiServer,
        node_name: str,
        refusals: Callable[[], Iterable[Refusal]],
        clock: Callable[[], float] = time.monotonic,
        wall_clock: Callable[[], float] = time.time,
    ) -> None:
        """`refusals` gives those of the node's pods that still exist."""
        self._api, self._node_name, self._refusals, self._now = api, node_name, refusals, wall_clock
        self._clock = clock
        self._awaiting_figures: deque[tuple[float, Refusal]] = deque(maxlen=BURST)  # With when each was seen
        self._unsent: deque[tuple[Pod, Body]] = deque(maxlen=BURST)
        self._without_event: set[str] = set()  # UIDs
        self._full_at = 0.0  # When the budget of Events is whole again
        self._renew_at = wall_clock() + RETRY_SECONDS
        self._changed = asyncio.Event()

    def note_refusal(self, refusal: Refusal) -> None:
        now = self._now()
        is_late = refusal.time and now - refusal.time > LATE_SECONDS
        if is_late or self._full_at - now > (BURST - 1) * SECONDS_PER_EVENT:
            self._without_event.add(refusal.pod.uid)
        else:
            self._full_at = max(self._full_at, now) + SECONDS_PER_EVENT
            self._awaiting_figures.append((self._clock(), refusal))

    def note_figures(self, document: Document | None, began: float) -> None:
        """Takes the object after each reconcile, and when that began.

        Only one that began after a refusal serves. An earlier one may lack the pod that was admitted just before, or
        count what the refused pod's first containers got.
        """
        while document and self._awaiting_figures and self._awaiting_figures[0][0] <= began:
            _, refusal = self._awaiting_figures.popleft()
            self._unsent.append((refusal.pod, self._describe(refusal, document)))
            self._changed.set()

    async def run(self) -> None:
        await reconcile_forever(self.reconcile, self._changed)

    async def reconcile(self) -> float:
        """Sends what is due, and returns the seconds until the next time."""
        try:
            while self._unsent:
                pod, event = self._unsent[0]
                await self._write("POST", events_path(pod.namespace), event)
                with suppress(ValueError):  # Newer ones may have pushed it out.
                    self._unsent.remove((pod, event))
            if self._now() >= self._renew_at:
                await self._renew()
                self._renew_at = self._now() + RENEW_SECONDS
        except ApiError as error:
            logger.warning("can't write an Event", extra={"error": str(error)})
            return RETRY_SECONDS
        return self._renew_at - self._now()

    async def _renew(self) -> None:
        recent = {each.pod.uid: each for each in self._refusals() if self._now() - each.time < KEEP_SECONDS}
        self._without_event &= recent.keys()
        candidates = (each for uid, each in recent.items() if uid not in self._without_event)
        patch, renewed = {"lastTimestamp": event_time(self._now())}, 0
        for pod, _, _ in sorted(candidates, key=lambda each: -each.time)[:MAX_TRIED]:
            if await self._write("PATCH", f"{events_path(pod.namespace)}/{event_name(pod.uid)}", patch):
                renewed += 1
            else:
                self._without_event.add(pod.uid)
            if renewed == MAX_RENEWED:
                break

    async def _write(self, method: str, path: str, body: Body) -> bool:
        """Returns False if the API server declines for good, and raises if another try may succeed."""
        try:
            await self._api.request(method, path, body, MERGE_PATCH if method == "PATCH" else JSON)
        except ApiError as error:
            if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT, HTTPStatus.FORBIDDEN):
                raise
            if error.status == HTTPStatus.FORBIDDEN:
                logger.warning("can't write an Event", extra={"error": str(error)})
            return False
        return True

    def _describe(self, refusal: Refusal, document: Document) -> Body:
        pod, mark = refusal.pod, published_attributes(document).get(UNTRUSTED)
        available = {} if mark else _available(pod, document)
        figures = "; ".join(_in_words(name, available[name]) for name in sorted(available, key=resource_order))
        then = f"The zones' figures were not known ({mark})" if mark else f"Free then: {figures or 'no figure applies'}"
        when = refusal.time or self._now()
        message = f"The kubelet of {self._node_name} refused the pod at {event_time(when)} ({refusal.reason}). {then}."
        about = {"kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid}
        metadata = {"name": event_name(pod.uid), "annotations": {ANNOTATION: encode_record(available)}}
        source = {"component": AGENT_FIELD_MANAGER, "host": self._node_name}
        return warning(about, REASON, message, source, when) | {"metadata": metadata}


def _in_words(resource: str, by_zone: dict[str, str]) -> str:
    amounts = (f"{format_amount(resource, parse_amount(resource, size))} in {zone}" for zone, size in by_zone.items())
    return f"{resource} {', '.join(amounts)}"


def _available(pod: Pod, document: Document) -> dict[str, dict[str, str]]:
    """Gives each zone's `available` of the resources that the pod requests."""
    requested = {name for container in pod.containers for name in container.requests} | set(pod.pod_level_requests)
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for zone in document.get("zones") or ():
        for entry in zone.get("resources") or ():
            if entry["name"] in requested:
                found[entry["name"]][zone["name"]] = str(entry["available"])
    return found
