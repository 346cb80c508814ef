"""The loop around a reconcile, and the wait in it."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress


async def reconcile_forever(reconcile: Callable[[], Awaitable[float | None]], changed: asyncio.Event) -> None:
    """Calls `reconcile` again once `changed` is set, or after the seconds that it has returned."""
    while True:
        changed.clear()
        await wait_for(changed, await reconcile())


async def wait_for(event: asyncio.Event, seconds: float | None) -> bool:
    """Waits for the event, for at most that long. Returns whether it came."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
