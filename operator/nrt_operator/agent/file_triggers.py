"""Turns changes to the kubelet's files into triggers."""

import asyncio
from pathlib import Path

from nrt_operator.agent.triggers import Triggers
from nrt_operator.core.values.errors import InotifyError
from nrt_operator.service.health import Health
from nrt_operator.sources.file_events import FileEvents
from nrt_operator.sources.kubelet_state import KubeletState

POLL_SECONDS = 1.0


class FileTriggers:
    def __init__(self, state: KubeletState, socket: Path, triggers: Triggers, health: Health) -> None:
        self.poll_seconds: float | None = None  # Set while inotify can't be had.
        self._triggers, self._health = triggers, health
        # These two tell the whole story. The device file also changes with a device's health, which it doesn't hold.
        self._complete = {path for path in (state.cpu.path, state.memory.path) if path}
        self._paths = {*self._complete, *filter(None, [socket, state.devices.path])}
        self._events: asyncio.Future[FileEvents] = asyncio.get_running_loop().create_future()

    def renew(self) -> None:
        """Call it before reading the files, so that no change falls in between."""
        error = None
        try:
            if not self._events.done():
                self._events.set_result(FileEvents(self._paths))
            self._events.result().watch_folders()
        except OSError as failure:
            error = InotifyError(
                f"can't use inotify, so polling every {POLL_SECONDS:g} s: {failure.strerror}; "
                "raise the node's fs.inotify.max_user_instances and max_user_watches"
            )
        self.poll_seconds = POLL_SECONDS if error else None
        self._health.report("files", error, fails_readiness=False)

    async def run(self) -> None:
        async for path in (await self._events).changes():
            self._triggers.fire(ask_kubelet=path not in self._complete)
