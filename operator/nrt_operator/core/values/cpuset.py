"""The kernel's two notations for a set of CPUs or NUMA nodes: lists (`0-3,8`) and masks (`00,0000010f`)."""

import re
from collections.abc import Iterable

from nrt_operator.core.values.errors import ParseError, quote

MAX_IDS = 65536  # Linux supports 8,192 CPUs.
MAX_IDS_IN_ALL = 500_000  # In one document

_RANGE = re.compile(r"(\d{1,20})(?:-(\d{1,20}))?", re.ASCII)
_MASK_WORD = re.compile(r"[0-9a-fA-F]{1,8}")


def parse_cpu_list(text: str) -> frozenset[int]:
    ids: list[int] = []
    for part in text.split(",", MAX_IDS) if text.strip() else ():
        match = _RANGE.fullmatch(part.strip())
        if not match or (first := int(match[1])) > (last := int(match[2] or first)):
            raise ParseError(f"{quote(text)} is not a CPU list such as 0-3,8")
        if last >= MAX_IDS or len(ids) + last - first >= MAX_IDS:
            raise ParseError(f"the CPU list {quote(text)} goes past the limit of {MAX_IDS} ids")
        ids.extend(range(first, last + 1))
    return frozenset(ids)


def check_cpu_lists(texts: Iterable[str]) -> None:
    """Refuses the lists of one document if together they are too large, before any is expanded."""
    total = 0
    for match in _RANGE.finditer(",".join(texts)):
        total += max(0, int(match[2] or match[1]) - int(match[1])) + 1
        if total > MAX_IDS_IN_ALL:
            raise ParseError(f"its CPU lists go past the limit of {MAX_IDS_IN_ALL:,} ids in all")


def parse_cpu_mask(text: str) -> frozenset[int]:
    words = text.strip().split(",")
    if len(words) * 32 > MAX_IDS or not all(map(_MASK_WORD.fullmatch, words)):
        raise ParseError(f"{quote(text)} is not a CPU mask such as 00,0000010f with at most {MAX_IDS} bits")
    masks = (int(word, 16) for word in reversed(words))
    return frozenset(32 * index + bit for index, mask in enumerate(masks) for bit in range(32) if mask >> bit & 1)


def format_cpu_list(ids: Iterable[int]) -> str:
    runs: list[list[int]] = []
    for number in sorted(ids):
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
