"""Writes the node's object, only when it differs from what it should be."""

import json
import logging
from typing import NamedTuple

from nrt_operator.agent.metrics import Metrics
from nrt_operator.agent.rate_limiter import RateLimiter
from nrt_operator.agent.rivalry import Rivalry
from nrt_operator.core.topology.document import Document
from nrt_operator.core.topology.ownership import last_other_manager, owned_part, takeover_patch
from nrt_operator.core.values.names import AGENT_FIELD_MANAGER, FREE_CPUS_ANNOTATION, TOPOLOGIES_PATH
from nrt_operator.kube.client import APPLY, MERGE_PATCH, ApiServer

# To warn of repeated keys, the API server would parse the body a second time. It checks the schema either way.
_WRITE_OPTIONS = f"fieldManager={AGENT_FIELD_MANAGER}&fieldValidation=Ignore"

logger = logging.getLogger(__name__)


class _Agreed(NamedTuple):
    """A webhook or an older CRD can store something other than what was sent. That is no reason to send it again."""

    sent: Document
    stored: Document


class Publisher:
    def __init__(self, api: ApiServer, budget: RateLimiter, metrics: Metrics, *, dry_run: bool) -> None:
        self.rivalry = Rivalry()
        self._api, self._budget, self._metrics, self._dry_run = api, budget, metrics, dry_run
        self._current: Document | None = None
        self._agreed: _Agreed | None = None
        self._last_edit: Document | None = None
        self._last_known: Document | None = None

    @property
    def published(self) -> Document | None:
        """What was last published, even if the object has since been edited or deleted."""
        return self._last_known or self._current

    def observe(self, current: Document | None) -> bool:
        """Takes the object from the watch, and returns whether it needs a look."""
        if current and self._current and _is_older(current, self._current):
            return False  # The watch lags behind the answers to our own writes.
        self._current = current
        return not (current and self._agreed and owned_part(current) == self._agreed.stored)

    async def publish(self, desired: Document) -> bool:
        """Returns whether it wrote."""
        have = self._current and owned_part(self._current)
        want, agreed = owned_part(desired), self._agreed
        if have == want or (agreed and agreed == (want, have)):
            self._agreed, self._last_known = _Agreed(want, have or want), desired
            return False
        if self._current and agreed and have != agreed.stored:
            if have != self._last_edit:
                self._last_edit = have
                self.rivalry.note_edit(last_other_manager(self._current))
            if want == agreed.sent and not self.rivalry.may_repair:  # New figures go out even so.
                return False
            self.rivalry.note_repair()

        self._agreed = self._last_edit = None  # A write that fails may have been stored all the same.
        stored = await self._write(desired)
        self._agreed, self._last_known = _Agreed(want, owned_part(stored)), desired
        if not (self._current and _is_older(stored, self._current)):
            self._current = stored
        return True

    async def _write(self, desired: Document) -> Document:
        if self._dry_run:
            logger.info("would publish", extra={"object": json.dumps(desired)})
            return desired
        path = f"{TOPOLOGIES_PATH}/{desired['metadata']['name']}?{_WRITE_OPTIONS}"
        self._budget.spend()
        with self._metrics.publish_duration.time():
            if patch := self._current and takeover_patch(self._current, desired):
                stored = await self._api.request("PATCH", path, patch, MERGE_PATCH)
            else:
                stored = await self._api.request("PATCH", f"{path}&force=true", desired, APPLY)
        self._metrics.writes.inc()
        logger.info("published", extra={"free_cpus": desired["metadata"]["annotations"][FREE_CPUS_ANNOTATION]})
        return stored


def _is_older(one: Document, other: Document) -> bool:
    first, second = (each["metadata"].get("resourceVersion", "") for each in (one, other))
    return bool(first.isdecimal() and second.isdecimal() and int(first) < int(second))
