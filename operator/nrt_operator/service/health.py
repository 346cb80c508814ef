"""What is wrong right now. Readiness, the log and the error metrics all come from here."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector

from nrt_operator.core.values.errors import NrtError

logger = logging.getLogger(__name__)


class Problem(NamedTuple):
    """An error that has not been cleared yet."""

    error: NrtError
    since: float
    fails_readiness: bool


class Health:
    """The current problems of one operator, and the registry of its metrics."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self.problems: dict[str, Problem] = {}  # By the part of the program that has it
        self.started = False
        self._new_problem = asyncio.Event()
        self.liveness_checks: list[Callable[[], str | None]] = []  # Each says what is stuck, if anything.
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._errors = Counter("nrt_errors", "Failed attempts, by cause.", ["cause"], registry=self.registry)
        ready = Gauge("nrt_ready", "1 while /readyz passes.", registry=self.registry)
        ready.set_function(lambda: not self.why_not_ready())

    def report(self, part: str, error: NrtError | None, *, fails_readiness: bool = True) -> None:
        """Sets or clears a part's problem. One that lasts is logged once."""
        before = self.problems.get(part)
        if error is None:
            if self.problems.pop(part, None):
                logger.info("recovered", extra={"part": part})
            return
        self._errors.labels(error.cause).inc()
        same_cause = before is not None and before.error.cause == error.cause
        self.problems[part] = Problem(error, before.since if before and same_cause else self._clock(), fails_readiness)
        self._new_problem.set()
        if before is None or (str(before.error), before.error.pod) != (str(error), error.pod):
            fields = {"part": part, "cause": error.cause, "error": str(error)}
            logger.warning("problem", extra=fields | ({"pod": error.pod} if error.pod else {}))

    def note_started(self) -> None:
        self.started = True

    async def wait_for_problem(self) -> None:
        while not self.problems:
            self._new_problem.clear()
            await self._new_problem.wait()

    def why_not_ready(self) -> list[str]:
        reasons = [str(problem.error) for problem in self.problems.values() if problem.fails_readiness]
        return list(dict.fromkeys(reasons)) or ([] if self.started else ["starting"])

    def why_not_alive(self) -> list[str]:
        return [reason for check in self.liveness_checks if (reason := check())]
