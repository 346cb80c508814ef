"""Turns changes to the kubelet's files into triggers."""

import asyncio
from pathlib import Path

from nrt_operator.agent.triggers import Triggers
from nrt_operator.core.values.errors import InotifyError
from nrt_operator.service.health import Health
from nrt_operator.sources.file_events import FileEvents
from nrt_operator.sources.kubelet_state import KubeletState
from nrt_operator.sources.reader_client import ReaderError
from nrt_operator.sources.sysfs import read_online_cpus

POLL_SECONDS = 1.0
CPU_POLL_SECONDS = 5.0  # inotify tells nothing of sysfs.


class FileTriggers:
    """Fires when a state file or a socket is replaced or removed, and when a CPU goes offline or comes back."""

    def __init__(self, state: KubeletState, socket: Path, triggers: Triggers, health: Health, sysfs: Path) -> None:
        self.poll_seconds: float | None = None  # Set while inotify can't be had.
        self._files, self._triggers, self._health, self._sysfs = state.files, triggers, health, sysfs
        # A change in these two files can be accounted for without asking the kubelet. The device manager's
        # is also written when a device's health changes, which only the kubelet can tell.
        self._complete = {path for path in (state.cpu.path, state.memory.path) if path}
        self._paths = {*self._complete, *filter(None, [socket, state.devices.path])}
        self._events: asyncio.Future[FileEvents] = asyncio.get_running_loop().create_future()

    def renew(self) -> None:
        """Call it before reading the files, so that no change falls in between."""
        error = None
        try:
            if not self._events.done():
                self._events.set_result(FileEvents(self._paths, self._files))
            self._events.result().watch_folders()
        except OSError as failure:
            remedy = (
                "see that container's log"
                if isinstance(failure, ReaderError)
                else "raise the node's fs.inotify.max_user_instances and max_user_watches"
            )
            error = InotifyError(
                f"can't use inotify, so polling every {POLL_SECONDS:g} s: {failure.strerror}; {remedy}"
            )
        self.poll_seconds = POLL_SECONDS if error else None
        self._health.report("files", error, fails_readiness=False)

    async def run(self) -> None:
        await asyncio.gather(self._follow_files(), self._follow_cpus())

    async def _follow_cpus(self) -> None:
        online = read_online_cpus(self._sysfs)
        while True:
            await asyncio.sleep(CPU_POLL_SECONDS)
            before, online = online, read_online_cpus(self._sysfs)
            if online != before:
                self._triggers.fire(ask_kubelet=True)

    async def _follow_files(self) -> None:
        async for path in (await self._events).changes():
            self._triggers.fire(ask_kubelet=path not in self._complete)
