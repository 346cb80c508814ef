"""`nrt reader`: hands the agent the kubelet's files that are named on its command line, and no others.

The kubelet replaces its state files by rename, so whoever follows them must mount their whole folder, with the
credentials in it. That is this program's container, which has no token and no port. sources/reader_client.py has the
protocol. It runs on every node, so it imports neither click nor asyncio, which would double its memory.
"""

import argparse
import json
import os
import signal
import socket
import sys
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, NoReturn

from nrt_operator.sources.node_files import LOCAL_FILES
from nrt_operator.sources.reader_client import MAX_MESSAGE_BYTES, MAX_PATHS, TIMEOUT


class Reader:
    """Answers requests about the listed files, and about the `*.conf` files in the listed folders of drop-ins."""

    def __init__(self, files: Collection[Path], drop_in_folders: Collection[Path]) -> None:
        self._files, self._drop_in_folders = set(files), set(drop_in_folders)

    def serve(self, listener: socket.socket) -> NoReturn:
        while True:
            connection, _ = listener.accept()
            try:
                with connection, ExitStack() as cleanup:
                    self._serve_one(connection, cleanup)
            except (OSError, ValueError, TypeError, RecursionError) as error:
                print(f"dropped a request: {error!r}", file=sys.stderr, flush=True)

    def _serve_one(self, connection: socket.socket, cleanup: ExitStack) -> None:
        connection.settimeout(TIMEOUT / 2)  # A client that says nothing must not make the next one give up.
        message, received, _, _ = socket.recv_fds(connection, MAX_MESSAGE_BYTES, 1)
        for descriptor in received:
            cleanup.callback(os.close, descriptor)
        method, *names = json.loads(message)
        opened: list[BinaryIO] = []
        cleanup.callback(lambda: [file.close() for file in opened])
        replies = [self._answer(method, Path(name), received, opened) for name in names[:MAX_PATHS]]
        socket.send_fds(connection, [json.dumps(replies).encode()], [file.fileno() for file in opened])

    def _answer(self, method: str, path: Path, received: Sequence[int], opened: list[BinaryIO]) -> dict[str, object]:
        """The reply about one path. A file that is to go with it is added to `opened`."""
        result: object = None
        try:
            if method == "open" and self._is_listed(path):
                opened.append(LOCAL_FILES.open(path))
            elif method == "status" and (self._is_listed(path) or path in self._drop_in_folders):
                result = LOCAL_FILES.status(path)
            elif method == "drop_ins" and path in self._drop_in_folders:
                result = list(map(str, LOCAL_FILES.drop_ins(path)))
            elif method == "watch" and any(path == file.parent for file in self._files):
                LOCAL_FILES.watch(path, *received)
            else:
                return {"unlisted": True}
        except OSError as error:
            return {"errno": error.errno}
        return {"result": result}

    def _is_listed(self, path: Path) -> bool:
        """Compares with what is really in the folders, so that no `..` leads out of them."""
        return path in self._files or any(path in LOCAL_FILES.drop_ins(folder) for folder in self._drop_in_folders)


def main(arguments: Sequence[str]) -> NoReturn:
    parser = argparse.ArgumentParser("nrt reader", description="Hand the agent the named files, and no others.")
    parser.add_argument("--socket", type=Path, required=True, metavar="PATH", help="Listen on this Unix socket.")
    parser.add_argument("--file", type=Path, action="append", default=[], metavar="PATH", help="A file to hand over.")
    parser.add_argument(
        "--drop-ins", type=Path, action="append", default=[], metavar="PATH", help="A folder whose *.conf to hand over."
    )
    options = parser.parse_args(arguments)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        try:
            if options.socket.is_socket():  # From before the container restarted
                options.socket.unlink()
            listener.bind(str(options.socket))
            options.socket.chmod(0o600)
        except OSError as error:
            parser.exit(2, f"Error: can't listen on {options.socket}: {error.strerror or error}\n")
        listener.listen()
        Reader(options.file, options.drop_ins).serve(listener)
