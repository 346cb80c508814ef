"""Ends all the tasks that a library has started, and no others."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any

_CANCEL_AGAIN_SECONDS = 0.05

# A task inherits its creator's context, so this reaches every descendant. A dict keeps them oldest first.
_members: ContextVar[dict[asyncio.Task[Any], None] | None] = ContextVar("members", default=None)


@asynccontextmanager
async def task_scope() -> AsyncIterator[None]:
    """On the way out, cancels each task that began inside, at any depth, again and again until it has ended."""
    asyncio.get_running_loop().set_task_factory(_create_task)
    members: dict[asyncio.Task[Any], None] = {}
    token = _members.set(members)
    try:
        yield
    finally:
        _members.reset(token)
        while tasks := list(members):
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=_CANCEL_AGAIN_SECONDS)


def _create_task(loop: asyncio.AbstractEventLoop, coroutine: Any, /, **options: Any) -> asyncio.Task[Any]:
    task: asyncio.Task[Any] = asyncio.Task(coroutine, loop=loop, **options)
    if (members := _members.get()) is not None:
        members[task] = None
        task.add_done_callback(members.pop)
    return task
