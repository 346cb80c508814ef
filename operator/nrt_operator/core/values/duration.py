"""Durations in Go's notation, which every Kubernetes component uses."""

import re

from nrt_operator.core.values.errors import ParseError, quote

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_TERM = re.compile(rf"(\d{{1,12}}(?:\.\d{{0,12}})?|\.\d{{1,12}})({'|'.join(_SECONDS)})", re.ASCII)


def parse_duration(text: str) -> float:
    """Seconds. As in Go, only zero may go without a unit."""
    if text != "0" and (not text or _TERM.sub("", text)):
        raise ParseError(f"{quote(text)} is not a duration such as 500ms, 60s or 1m30s")
    return sum(float(number) * _SECONDS[unit] for number, unit in _TERM.findall(text))
