"""Runs chosen pytest items in a sandbox, while pytest itself stays outside and keeps the network."""

import multiprocessing
import os
import signal
from multiprocessing.connection import Connection

import pytest
from _pytest.runner import runtestprotocol

from . import sandbox


class SandboxedRunner:
    """A fork of pytest, made after collection, that runs an item when it is sent the item's position."""

    def __init__(self, items: list[pytest.Item]) -> None:
        self._items = items
        self._connection, theirs = multiprocessing.Pipe()
        with theirs:
            self._pid = sandbox.start(lambda: self._serve(theirs))

    def run(self, item: pytest.Item, following: pytest.Item | None) -> None:
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        self._connection.send([self._items.index(each) if each else None for each in (item, following)])
        for data in self._connection.recv():
            report = item.ihook.pytest_report_from_serializable(config=item.config, data=data)
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)

    def close(self) -> None:
        os.kill(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)

    def _serve(self, connection: Connection) -> None:
        while True:
            item, following = (None if index is None else self._items[index] for index in connection.recv())
            reports = runtestprotocol(item, log=False, nextitem=following)
            connection.send([item.ihook.pytest_report_to_serializable(config=item.config, report=r) for r in reports])
