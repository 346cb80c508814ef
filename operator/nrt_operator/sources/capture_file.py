"""Reads a file made by `nrt capture`."""

from pathlib import Path

from nrt_operator.core.accounting.capture import decode_capture
from nrt_operator.core.accounting.snapshot import Snapshot
from nrt_operator.core.values.errors import ParseError
from nrt_operator.core.values.shape import decode_json
from nrt_operator.sources.files import MIB, read_bytes

MAX_CAPTURE_BYTES = 64 * MIB


def read_capture(path: Path) -> Snapshot:
    data = read_bytes(path, MAX_CAPTURE_BYTES)
    try:
        return decode_capture(decode_json(data))
    except ParseError as error:
        raise ParseError(f"{path}: {error}") from error
