"""Tells whether the scheduler beside the webhook works.

The Service leaves out a pod that isn't ready, but the API server goes on using a connection that it already has.
"""

import asyncio
from collections.abc import Sequence

import aiohttp

from nrt_operator.core.values.errors import NrtError
from nrt_operator.service.health import Health

PERIOD = 0.5
TIMEOUT = 10.0  # As long as the scheduler waits for its extender


class SchedulerDownError(NrtError):
    """The scheduler or its extender fails its probe."""

    cause = "scheduler"


class SchedulerProbes:
    """A loop that keeps `passing` current."""

    def __init__(self, urls: Sequence[str], health: Health) -> None:
        self.passing = False
        self._urls, self._health = urls, health

    async def run(self) -> None:
        # kube-scheduler makes up its own certificate. No credential is sent.
        connector = aiohttp.TCPConnector(ssl=False)
        async with aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(TIMEOUT)) as session:
            while True:
                error = await self._first_failure(session)
                self.passing = error is None
                # Those containers have readiness probes of their own.
                self._health.report("scheduler", error, fails_readiness=False)
                await asyncio.sleep(PERIOD)

    async def _first_failure(self, session: aiohttp.ClientSession) -> SchedulerDownError | None:
        for url in self._urls:
            try:
                async with session.get(url, raise_for_status=True) as reply:
                    await reply.read()
            except (aiohttp.ClientError, TimeoutError) as error:
                reason = str(error) or "no answer"
                return SchedulerDownError(f"leaving new pods to the default scheduler, since {url} fails: {reason}")
        return None
