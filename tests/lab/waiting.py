"""Waiting on conditions, because no fixed pause is right on a loaded machine."""

import http.client
import time
from collections.abc import Callable
from typing import Any

import grpc

_NOT_YET = (OSError, LookupError, http.client.HTTPException, grpc.RpcError)


def wait(what: str, probe: Callable[[], Any], seconds: float = 60, every: float = 0.05) -> Any:
    """The probe's first true result. A refused connection, an HTTP error or a missing key means "not yet"."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while True:
        try:
            if result := probe():
                return result
        except _NOT_YET as error:
            result = error
        if time.monotonic() > deadline:
            raise AssertionError(f"{what}: not within {seconds} s (last: {result!r})")
        time.sleep(every)
