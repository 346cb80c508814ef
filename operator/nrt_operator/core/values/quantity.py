"""Kubernetes quantities, such as `500m`, `2Gi` and `1e3`."""

import math
import re
from collections.abc import Mapping
from decimal import ROUND_DOWN, Context
from fractions import Fraction
from functools import lru_cache

from nrt_operator.core.values.errors import ParseError, quote
from nrt_operator.core.values.names import CPU

MILLI = 1000

_BINARY = {f"{prefix}i": 1024**power for power, prefix in enumerate("KMGTPE", 1)}
_DECIMAL = {prefix: Fraction(1000) ** power for power, prefix in enumerate(["n", "u", "m", "", *"kMGTPE"], -3)}
_UNITS = _BINARY | _DECIMAL
_QUANTITY = re.compile(r"([+-]?(?:\d+(?:\.\d*)?|\.\d+))(?:([eE][+-]?\d{1,10})|([a-zA-Z]{0,2}))", re.ASCII)
# The API server stores `1e1000`, so one pod's must neither be an error nor become a huge integer.
_LARGEST = 2**63 - 1
_DIGITS = Context(prec=40, Emin=-40, Emax=40, rounding=ROUND_DOWN, traps=[])


def parse_quantity(value: object) -> Fraction:
    match = _QUANTITY.fullmatch(str(value).strip()) if isinstance(value, str | int | float) else None
    if not match or (match[3] or "") not in _UNITS:
        raise ParseError(f"{quote(value)} is not a quantity such as 2, 500m or 4Gi")
    return Fraction(_DIGITS.create_decimal(match[1] + (match[2] or ""))) * _UNITS[match[3] or ""]


def scale_of(resource: str) -> int:
    """Gives the amount that stands for one whole CPU, byte or device."""
    return MILLI if resource == CPU else 1


def parse_amount(resource: str, value: object) -> int:
    """Millicores for cpu and whole units for the rest, rounded up and capped as Kubernetes does."""
    return _amount(str(value), scale_of(resource))


@lru_cache(maxsize=1024)  # A cluster repeats a few quantities, and exact arithmetic is slow.
def _amount(text: str, scale: int) -> int:
    return min(_LARGEST, math.ceil(parse_quantity(text) * scale))


def parse_amounts(resources: Mapping[str, object] | None) -> dict[str, int]:
    return {name: parse_amount(name, value) for name, value in (resources or {}).items()}


def is_fractional(value: object) -> bool:
    """Whether a quantity is no whole number once the API server has rounded it up to thousandths."""
    return _amount(str(value), MILLI) % MILLI != 0 and _amount(str(value), MILLI) != _LARGEST


def format_bytes(size: int) -> str:
    """The shortest exact quantity."""
    for unit, factor in reversed(_BINARY.items()):
        if size and size % factor == 0:
            return f"{size // factor}{unit}"
    return str(size)
