"""Looks at the kubelet's files through `nrt reader`, which runs in the container that has them mounted.

Each request takes one connection. It is a JSON list of a method of NodeFiles and a path, and the reply is a JSON
object with `result`, `errno` or `unlisted`. An open file, or the inotify instance that is to watch a folder, travels
with the message as a file descriptor. So nothing is copied or cached, and events come straight from the kernel.
"""

import errno
import json
import os
import socket
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from nrt_operator.sources.node_files import FileStatus, NodeFiles

MAX_MESSAGE_BYTES = 2**17
TIMEOUT = 2.0


class ReaderError(OSError):
    """The reader gave no answer. Unlike a missing file, that tells nothing about the node."""


class _Reply(NamedTuple):
    result: Any
    descriptors: list[int]


class ReaderClient(NodeFiles):
    """A path that isn't on the reader's list is looked for in this container, where users can mount their own files."""

    def __init__(self, address: Path) -> None:
        self._address = address
        self._hung_until = 0.0

    def open(self, path: Path) -> BinaryIO:
        reply = self._ask("open", path)
        return os.fdopen(reply.descriptors[0], "rb") if reply else super().open(path)

    def status(self, path: Path) -> FileStatus | None:
        if reply := self._ask("status", path):
            return FileStatus(*reply.result) if reply.result else None
        return super().status(path)

    def drop_ins(self, folder: Path) -> list[Path]:
        reply = self._ask("drop_ins", folder)
        return list(map(Path, reply.result)) if reply else super().drop_ins(folder)

    def watch(self, folder: Path, inotify: int) -> None:
        if not self._ask("watch", folder, [inotify]):
            super().watch(folder, inotify)

    def _ask(self, method: str, path: Path, descriptors: Sequence[int] = ()) -> _Reply | None:
        """The reader's reply, or None if the path isn't on its list."""
        try:
            message, received = self._exchange(json.dumps([method, str(path)]).encode(), descriptors)
        except OSError as error:
            reason = f"no answer from the container `reader` at {self._address} ({error.strerror or error})"
            raise ReaderError(errno.EIO, reason, str(path)) from error
        reply = json.loads(message)
        if "errno" in reply:
            raise OSError(reply["errno"], os.strerror(reply["errno"]), str(path))
        return None if "unlisted" in reply else _Reply(reply["result"], received)

    def _exchange(self, request: bytes, descriptors: Sequence[int]) -> tuple[bytes, list[int]]:
        if time.monotonic() < self._hung_until:  # This call blocks the event loop, so a scan waits only once.
            raise TimeoutError("timed out")
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
            connection.settimeout(TIMEOUT)
            connection.connect(str(self._address))
            socket.send_fds(connection, [request], descriptors)
            try:
                message, received, _, _ = socket.recv_fds(connection, MAX_MESSAGE_BYTES, 1)
            except TimeoutError:
                self._hung_until = time.monotonic() + TIMEOUT
                raise
        if not message:
            raise ConnectionError("it hung up")
        return message, received
