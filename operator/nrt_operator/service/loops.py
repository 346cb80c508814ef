"""The loop around a reconcile."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress


async def reconcile_forever(reconcile: Callable[[], Awaitable[float | None]], changed: asyncio.Event) -> None:
    """Calls `reconcile` again once `changed` is set, or after the seconds that it has returned."""
    while True:
        changed.clear()
        requeue_after = await reconcile()
        with suppress(TimeoutError):
            async with asyncio.timeout(requeue_after):
                await changed.wait()
