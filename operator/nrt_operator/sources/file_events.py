"""Tells when the kubelet replaces one of its files, through inotify."""

from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from pathlib import Path

from asyncinotify import Inotify, Mask

from nrt_operator.sources.node_files import NodeFiles


class FileEvents:
    """Watches the files' folders, since a file that is replaced by rename is a new file."""

    def __init__(self, paths: Collection[Path], files: NodeFiles) -> None:
        self._files = files
        self._paths = {path.name: path for path in paths}
        self._inotify = Inotify()

    def watch_folders(self) -> None:
        """Call it often: a folder may not exist yet, or may have been replaced."""
        for folder in {path.parent for path in self._paths.values()}:
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):  # Reading it will tell why.
                self._files.watch(folder, self._inotify.fd)

    async def changes(self) -> AsyncIterator[Path | None]:
        """Yields the file that changed. None means that events were dropped, or that a plugin's socket has gone."""
        async for event in self._inotify:
            if Mask.Q_OVERFLOW in event.mask or (Mask.DELETE in event.mask and str(event.name).endswith(".sock")):
                yield None
            elif path := self._paths.get(str(event.name)):
                yield path
