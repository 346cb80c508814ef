"""Looks at the kubelet's files through `nrt reader`, which runs in the container that has them mounted.

Each request takes one connection. It is a JSON list of a method's name and some paths. The reply has an object for each
path, with `result`, `errno` or `unlisted`. An open file, or the inotify instance that is to watch a folder, travels
with the message as a file descriptor. So nothing is copied or cached, and events come straight from the kernel.
"""

import errno
import json
import os
import socket
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

from nrt_operator.sources.node_files import FileStatus, NodeFiles, opened_or_error

MAX_MESSAGE_BYTES = 2**17
MAX_PATHS = 8
TIMEOUT = 2.0

_Reply = dict[str, Any]


class ReaderError(OSError):
    """The reader gave no answer. Unlike a missing file, that tells nothing about the node."""


class ReaderClient(NodeFiles):
    """A path that isn't on the reader's list is looked for in this container, where users can mount their own files."""

    def __init__(self, address: Path) -> None:
        self._address = address
        self._hung_until = 0.0

    def open(self, path: Path) -> BinaryIO:
        (opened,) = self.open_each([path])
        if isinstance(opened, OSError):
            raise opened
        return opened

    def open_each(self, paths: Sequence[Path]) -> list[BinaryIO | OSError]:
        """With one request, since on a busy node each waits for the reader to get a CPU."""
        try:
            replies, descriptors = self._ask("open", paths)
        except ReaderError as error:
            return [error for _ in paths]
        opened: list[BinaryIO | OSError] = []
        for path, reply in zip(paths, replies, strict=True):
            if "unlisted" in reply:
                opened.append(opened_or_error(super().open, path))
            else:
                opened.append(_error_in(reply, path) or os.fdopen(descriptors.pop(0), "rb"))
        return opened

    def status(self, path: Path) -> FileStatus | None:
        if reply := self._ask_about(path, "status"):
            return FileStatus(*reply["result"]) if reply["result"] else None
        return super().status(path)

    def drop_ins(self, folder: Path) -> list[Path]:
        reply = self._ask_about(folder, "drop_ins")
        return list(map(Path, reply["result"])) if reply else super().drop_ins(folder)

    def watch(self, folder: Path, inotify: int) -> None:
        if not self._ask_about(folder, "watch", [inotify]):
            super().watch(folder, inotify)

    def _ask_about(self, path: Path, method: str, descriptors: Sequence[int] = ()) -> _Reply | None:
        """The reader's reply, or None if the path isn't on its list."""
        (reply,), _ = self._ask(method, [path], descriptors)
        if error := _error_in(reply, path):
            raise error
        return None if "unlisted" in reply else reply

    def _ask(
        self, method: str, paths: Sequence[Path], descriptors: Sequence[int] = ()
    ) -> tuple[list[_Reply], list[int]]:
        try:
            message, received = self._exchange(json.dumps([method, *map(str, paths)]).encode(), descriptors)
        except OSError as error:
            reason = f"no answer from the container `reader` at {self._address} ({error.strerror or error})"
            raise ReaderError(errno.EIO, reason, ", ".join(map(str, paths))) from error
        return json.loads(message), received

    def _exchange(self, request: bytes, descriptors: Sequence[int]) -> tuple[bytes, list[int]]:
        if time.monotonic() < self._hung_until:  # This call blocks the event loop, so a scan waits only once.
            raise TimeoutError("timed out")
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
            connection.settimeout(TIMEOUT)
            connection.connect(str(self._address))
            socket.send_fds(connection, [request], descriptors)
            try:
                message, received, _, _ = socket.recv_fds(connection, MAX_MESSAGE_BYTES, MAX_PATHS)
            except TimeoutError:
                self._hung_until = time.monotonic() + TIMEOUT
                raise
        if not message:
            raise ConnectionError("it hung up")
        return message, received


def _error_in(reply: _Reply, path: Path) -> OSError | None:
    return OSError(reply["errno"], os.strerror(reply["errno"]), str(path)) if "errno" in reply else None
