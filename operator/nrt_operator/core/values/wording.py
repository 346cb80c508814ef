"""Amounts and lists as people read them."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from nrt_operator.core.values.names import CPU, is_memory
from nrt_operator.core.values.quantity import MILLI


def unit_of(resource: str) -> str:
    if resource == CPU:
        return "millicores"
    return "bytes" if is_memory(resource) or resource == "ephemeral-storage" else "units"


def format_amount(resource: str, amount: int) -> str:
    """Sizes are rounded down to a tenth, so what is shown as free is never more than there is."""
    if resource == CPU:
        cpus, millicores = divmod(amount, MILLI)
        return f"{amount}m" if millicores and cpus < 1 else f"{cpus}.{millicores:03}".rstrip("0").rstrip(".")
    power = min((amount.bit_length() - 1) // 10, 6)
    if unit_of(resource) != "bytes" or power < 1:
        return str(amount)
    whole, tenths = divmod(amount * 10 // 1024**power, 10)
    return f"{whole}{f'.{tenths}' if tenths else ''}{' KMGTPE'[power]}i"


def format_amounts(amounts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {format_amount(name, amounts[name])}" for name in sorted(amounts, key=resource_order))


@lru_cache(maxsize=1024)  # Each node of a cluster sorts the same few names, again and again.
def resource_order(resource: str) -> tuple[int, str]:
    """CPUs, memory, hugepages, the other native resources, then devices."""
    return {CPU: 0, "memory": 1}.get(resource, 2 if is_memory(resource) else 3 + ("/" in resource)), resource


def describe_policy(policy: str | None, scope: str | None) -> str:
    if policy in (None, "none"):
        return f"policy {policy or 'unknown'}"
    return f"{policy}, {scope} scope" if scope else f"{policy}, scope unknown"


def matches_any(name: str, parts: Sequence[str]) -> bool:
    """Whether the name has one of the texts in it. With none given, every name does."""
    return not parts or any(part in name for part in parts)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], limit: int = 3) -> str:
    rest = len(names) - limit
    return ", ".join(names[:limit]) + (f" and {rest:,} more" if rest > 0 else "")
