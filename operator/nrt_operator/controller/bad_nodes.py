"""Keeps one node's figures from stopping a loop over all nodes."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

logger = logging.getLogger(__name__)


@contextmanager
def skipping_on_error(node: str) -> Iterator[None]:
    """Logs and suppresses any exception. Whoever may write an object can put figures there that trip the model."""
    try:
        yield
    except Exception:
        logger.exception("can't judge a node", extra={"node": node})
