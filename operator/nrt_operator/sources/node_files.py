"""The ways in which the agent looks at the kubelet's files.

`nrt reader` imports this module, and must stay small, so it uses only light parts of the standard library.
"""

import ctypes
import os
import stat
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

# IN_ATTRIB, IN_CLOSE_WRITE, IN_MOVED_FROM, IN_MOVED_TO, IN_CREATE and IN_DELETE, from <sys/inotify.h>
_CHANGES = 0x4 | 0x8 | 0x40 | 0x80 | 0x100 | 0x200


class FileStatus(NamedTuple):
    """What a path is, and when it last changed. Times are on the wall clock."""

    is_folder: bool
    changed: float  # For a folder, when an entry last came or went, in it or in a folder below it
    replaced: float | None = None  # When the node replaced a file that is mounted alone, which keeps its old content


class NodeFiles:
    """The files that this process can see itself. A failure is an OSError."""

    def open(self, path: Path) -> BinaryIO:
        return path.open("rb")

    def open_each(self, paths: Sequence[Path]) -> list[BinaryIO | OSError]:
        """Opens the files in that order. One that can't be opened has its error in its place."""
        return [opened_or_error(self.open, path) for path in paths]

    def status(self, path: Path) -> FileStatus | None:
        """What is at the path, or None if nothing is."""
        try:
            target = path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        is_folder = stat.S_ISDIR(target.st_mode)
        stats = [target, path.lstat(), *(folder.stat() for folder in (path.glob("**/") if is_folder else ()))]
        # A copy or a rename can keep an old mtime, but not the ctime. Unlinking sets the ctime too.
        changed = max(each.st_ctime if each.st_nlink else each.st_mtime for each in stats)
        return FileStatus(is_folder, changed, None if target.st_nlink else target.st_ctime)

    def drop_ins(self, folder: Path) -> list[Path]:
        """The `*.conf` files in and below a folder, in the order in which the kubelet applies them."""
        return sorted(file for file in folder.rglob("*.conf") if file.is_file())

    def watch(self, folder: Path, inotify: int) -> None:
        """Has the kernel report changes to a folder's entries on the file descriptor `inotify`."""
        if ctypes.CDLL(None, use_errno=True).inotify_add_watch(inotify, bytes(folder), _CHANGES) < 0:
            number = ctypes.get_errno()
            raise OSError(number, os.strerror(number), str(folder))


def opened_or_error(open_file: Callable[[Path], BinaryIO], path: Path) -> BinaryIO | OSError:
    try:
        return open_file(path)
    except OSError as error:
        return error.with_traceback(None)


LOCAL_FILES = NodeFiles()
