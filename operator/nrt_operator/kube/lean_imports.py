"""Keeps two libraries from loading, when they are imported, what no agent uses."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lean_imports() -> Iterator[None]:
    """Makes the imports of kopf and aiohttp inside the block skip what no agent uses.

    kopf imports `kubernetes` whenever it is installed, to offer a login (17 MiB). aiohttp loads the
    system's CA certificates twice for its default contexts, and every request here has its own (2 MiB).
    """
    certificates = os.environ.get("SSL_CERT_FILE")
    os.environ["SSL_CERT_FILE"] = os.devnull
    hidden = sys.modules.setdefault("kubernetes", None) is None  # type: ignore[arg-type]  # None fails the import.
    try:
        yield
    finally:
        if hidden:
            del sys.modules["kubernetes"]
        if certificates is None:
            del os.environ["SSL_CERT_FILE"]
        else:
            os.environ["SSL_CERT_FILE"] = certificates
