"""How much one manifest may ask. Each pod template is judged on its own, so its bytes alone don't bound the time."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from nrt_operator.core.values.errors import ParseError

# Above what `kubectl get pods -o yaml` fits into a file of the largest size.
MAX_TEMPLATES = 5_000
MAX_CONTAINERS = 10_000
MAX_AMOUNTS = 40_000
# Of resources, and of the fields of pods and containers. Kubernetes has fewer than a hundred such fields.
MAX_NAMES = 1_000


def require_within_limits(specs: Sequence[Mapping[str, Any]]) -> None:
    """Counts what the pod specs ask, and raises ParseError if it is too much. It passes over what is malformed."""
    lists = [spec.get(key) for spec in specs for key in ("initContainers", "containers")]
    containers = _mappings(item for items in lists if isinstance(items, list) for item in items)
    resources = _mappings(owner.get("resources") for owner in (*specs, *containers))
    amounts = _mappings(value for each in resources for value in each.values())
    amounts += _mappings(spec.get("overhead") for spec in specs)
    names = {name for owner in (*specs, *containers, *amounts) for name in owner}
    for what, found, limit in (
        ("pods and pod templates", len(specs), MAX_TEMPLATES),
        ("containers", len(containers), MAX_CONTAINERS),
        ("requests and limits", sum(map(len, amounts)), MAX_AMOUNTS),
        ("different names of resources and fields", len(names), MAX_NAMES),
    ):
        if found > limit:
            raise ParseError(f"it has {found:,} {what}, more than the limit of {limit:,}; split it")


def _mappings(values: Iterable[object]) -> list[Mapping[str, Any]]:
    return [value for value in values if isinstance(value, dict)]
