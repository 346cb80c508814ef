"""PodDisruptionBudgets, as far as they stand in the way of an eviction."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from nrt_operator.core.cluster.selection import Requirement, parse_label_selector
from nrt_operator.core.values.grouping import group_by


class DisruptionBudget(NamedTuple):
    """A PodDisruptionBudget."""

    namespace: str
    name: str
    allowed: int  # How many of its pods may be evicted now
    selector: Sequence[Requirement] | None  # None selects no pod, and an empty one all.
    disrupted: frozenset[str] = frozenset()  # The names of pods that `allowed` counts as evicted already

    def covers(self, labels: Mapping[str, str]) -> bool:
        """Whether it protects a pod of its namespace that has these labels."""
        return self.selector is not None and all(requirement.matches(labels) for requirement in self.selector)


NamespaceBudgets = Mapping[str, Sequence[DisruptionBudget]]


def by_namespace(budgets: Iterable[DisruptionBudget]) -> NamespaceBudgets:
    return dict(group_by(budgets, lambda budget: budget.namespace))


def budgets_of(
    namespace: str, name: str, labels: Mapping[str, str], listed: NamespaceBudgets
) -> list[DisruptionBudget]:
    """Lists the budgets that a pod's eviction would count against."""
    return [budget for budget in listed.get(namespace, ()) if budget.covers(labels) and name not in budget.disrupted]


def parse_budget(body: Mapping[str, Any]) -> DisruptionBudget:
    metadata, selector = body["metadata"], body["spec"].get("selector")
    status = body.get("status") or {}
    return DisruptionBudget(
        metadata["namespace"],
        metadata["name"],
        status.get("disruptionsAllowed", 0),
        None if selector is None else parse_label_selector(selector),
        frozenset(status.get("disruptedPods") or ()),
    )
