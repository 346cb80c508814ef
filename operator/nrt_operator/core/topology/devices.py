"""The `devices/<resource>` attributes, such as `0=4/3/2;0+1=2/2/1;?=1/0/0`. `docs/accounting.md` has the format."""

import re
from collections.abc import Iterable

from nrt_operator.core.accounting.devices import DeviceGroup
from nrt_operator.core.values.errors import ParseError, quote

_NO_TOPOLOGY, _NEVER_SEEN = "-", "?"
_GROUP = re.compile(r"(-|\?|\d{1,4}(?:\+\d{1,4})*)=(\d{1,9})/(\d{1,9})/(\d{1,9})", re.ASCII)


def encode_devices(groups: Iterable[DeviceGroup]) -> str:
    return ";".join(f"{_encode_zones(zones)}={known}/{healthy}/{free}" for zones, known, healthy, free in groups)


def decode_devices(text: str) -> tuple[DeviceGroup, ...]:
    """The text is empty for a resource that has no device at all."""
    return tuple(map(_decode_group, text.split(";"))) if text else ()


def _encode_zones(zones: tuple[int, ...] | None) -> str:
    return _NEVER_SEEN if zones is None else "+".join(map(str, zones)) or _NO_TOPOLOGY


def _decode_group(text: str) -> DeviceGroup:
    match = _GROUP.fullmatch(text)
    if not match or not int(match[2]) >= int(match[3]) >= int(match[4]):
        raise ParseError(f"{quote(text)} is not a group of devices such as 0+1=4/3/2")
    zones = None if match[1] == _NEVER_SEEN else tuple(map(int, re.findall(r"\d+", match[1])))
    return DeviceGroup(zones, int(match[2]), int(match[3]), int(match[4]))
