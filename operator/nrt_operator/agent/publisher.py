"""Writes the node's object, only when it differs from what it should be."""

import json
import logging
import time
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple, cast

from nrt_operator.agent.metrics import Metrics
from nrt_operator.agent.rate_limiter import RateLimiter
from nrt_operator.agent.rivalry import Rivalry
from nrt_operator.agent.stored_object import StoredObject
from nrt_operator.core.topology.ownership import last_other_manager, owned_part, takeover_patch
from nrt_operator.core.topology.schema import Document, OwnedPart
from nrt_operator.core.values.names import AGENT_FIELD_MANAGER, FREE_CPUS_ANNOTATION, TOPOLOGIES_PATH
from nrt_operator.kube.client import APPLY, MERGE_PATCH, ApiServer

# To warn of repeated keys, the API server would parse the body a second time. It checks the schema either way.
_WRITE_OPTIONS = f"fieldManager={AGENT_FIELD_MANAGER}&fieldValidation=Ignore"

logger = logging.getLogger(__name__)


class LastWrite(NamedTuple):
    """What we last sent, and what the server made of it: a webhook or an older CRD can store something else."""

    sent: OwnedPart
    stored: OwnedPart


class Action(Enum):
    """What to do about the object."""

    KEEP = auto()
    WRITE = auto()
    REPAIR = auto()  # Write over someone else's edit.
    POSTPONE_REPAIR = auto()


def decide(have: OwnedPart | None, want: OwnedPart, last: LastWrite | None, *, may_repair: bool) -> Action:
    if have == want or last == (want, have):
        return Action.KEEP
    if have is None or last is None or have == last.stored:
        return Action.WRITE
    return Action.REPAIR if may_repair or want != last.sent else Action.POSTPONE_REPAIR  # New figures never wait.


class Publisher:
    """The writer of the node's object. It acts on `decide`, and keeps what that needs to know."""

    def __init__(
        self,
        api: ApiServer,
        budget: RateLimiter,
        metrics: Metrics,
        *,
        dry_run: bool,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.rivalry, self.stored = Rivalry(clock), StoredObject()
        self._api, self._limiter, self._metrics, self._dry_run = api, budget, metrics, dry_run
        self._last_write: LastWrite | None = None
        self._last_edit: OwnedPart | None = None
        self._last_published: Document | None = None

    @property
    def published(self) -> Document | None:
        """What was last published, even if the object has since been edited or deleted."""
        return self._last_published or self.stored.current

    def observe(self, current: Document | None) -> bool:
        """Takes the object from the watch, and returns whether it needs a look."""
        self.stored.watched(current)
        stored, last = self.stored.current, self._last_write
        return not (stored and last and owned_part(stored) == last.stored)

    async def publish(self, desired: Document) -> bool:
        """Returns whether it wrote."""
        current = self.stored.current
        have, want = owned_part(current) if current else None, owned_part(desired)
        action = decide(have, want, self._last_write, may_repair=self.rivalry.may_repair)
        if current and action in (Action.REPAIR, Action.POSTPONE_REPAIR) and have != self._last_edit:
            self._last_edit = have
            self.rivalry.note_edit(last_other_manager(current))
        if action is Action.POSTPONE_REPAIR:
            return False
        if action is Action.REPAIR:
            self.rivalry.note_repair()
        if action is not Action.KEEP:
            self._last_write = self._last_edit = None  # A write that fails may have been stored all the same.
            have = owned_part(await self._write(desired))
        self._last_write, self._last_published = LastWrite(want, have or want), desired
        return action is not Action.KEEP

    async def _write(self, desired: Document) -> Document:
        if self._dry_run:
            logger.info("would publish", extra={"object": json.dumps(desired)})
            self.stored.watched(desired)
            return desired
        path = f"{TOPOLOGIES_PATH}/{desired['metadata']['name']}?{_WRITE_OPTIONS}"
        current, answer = self.stored.current, None
        self._limiter.spend()
        self.stored.begin_write()
        try:
            with self._metrics.publish_duration.time():
                if patch := current and takeover_patch(current, desired):
                    answer = cast(Document, await self._api.request("PATCH", path, patch, MERGE_PATCH))
                else:
                    answer = cast(Document, await self._api.request("PATCH", f"{path}&force=true", desired, APPLY))
        finally:
            self.stored.end_write(answer)
        self._metrics.writes.inc()
        logger.info("published", extra={"free_cpus": desired["metadata"]["annotations"][FREE_CPUS_ANNOTATION]})
        return answer
