"""How many more pods of one shape fit, beside what node-wide arithmetic promises."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nrt_operator.api.verdicts import distrust_of
from nrt_operator.core.reports.capacity import Stranding, find_stranded
from nrt_operator.core.reports.explanation import Explanation
from nrt_operator.core.reports.verdict import Verdict
from nrt_operator.core.values.grouping import group_by


class Leftover(NamedTuple):
    """One resource that the shape asks for, in millicores, bytes or units."""

    free: int  # Node-wide
    stranded: int  # What is still free once no more of the shape fit


class Headroom(NamedTuple):
    """The room for a shape on one node, in a pool or in the cluster."""

    name: str | None  # Of the node, or the pool's label value. None for the cluster, and for nodes without the label.
    nodes: int
    copies: int
    exact: bool  # False if more may fit, and less be stranded.
    node_wide_copies: int  # As many as the requests alone leave room for
    resources: Mapping[str, Leftover]
    untrusted: str | None  # Why the node's object, or that of one of the nodes, can't be relied on now


@dataclass(frozen=True, slots=True)
class Capacity:
    """The room for one shape on the nodes that it may go to."""

    title: str
    requests: Mapping[str, int]
    notes: tuple[str, ...]
    nodes: tuple[Headroom, ...]  # The roomiest first
    labels: Mapping[str, Mapping[str, str]]  # Those of each of these nodes
    undecided: Mapping[str, int]  # On how many of them it can't be told, by cause
    excluded: Mapping[str, int]  # How many other nodes the shape may not go to, by cause
    all_pods_known: bool  # If not, what is free and what node-wide arithmetic promises are upper bounds.

    @property
    def total(self) -> Headroom:
        return _add_up(None, self.nodes)

    def by_label(self, label: str) -> list[Headroom]:
        """The room in each pool: the nodes with one value of the label."""
        pools = group_by(self.nodes, lambda node: self.labels[node.name or ""].get(label))
        return [_add_up(value, pools[value]) for value in sorted(pools, key=lambda value: (value is None, value))]


def measure(explanation: Explanation, resources: Collection[str]) -> Capacity:
    """Counts the room, and what is stranded of those resources, or else of all that the pod requests."""
    requests, verdicts = explanation.counted.requests, explanation.verdicts
    allowed = [verdict for verdict in verdicts if not verdict.excluded]
    nodes = (_headroom(verdict, find_stranded(explanation.counted, verdict, resources)) for verdict in allowed)
    return Capacity(
        title=explanation.template.title,
        requests=dict(requests),
        notes=tuple(explanation.notes),
        nodes=tuple(sorted(nodes, key=lambda node: (-node.copies, -node.node_wide_copies, node.name))),
        labels={verdict.node.name: verdict.node.labels for verdict in allowed},
        undecided=dict(Counter(str(verdict.cause) for verdict in allowed if verdict.fits == "unknown")),
        excluded=dict(Counter(str(verdict.cause) for verdict in verdicts if verdict.excluded)),
        all_pods_known=all(verdict.node.all_pods_known for verdict in allowed),
    )


def _headroom(verdict: Verdict, stranded: Mapping[str, Stranding]) -> Headroom:
    return Headroom(
        name=verdict.node.name,
        nodes=1,
        copies=verdict.copies,
        exact=verdict.copies_exact,
        node_wide_copies=verdict.node_wide_copies,
        resources={name: Leftover(*figures) for name, figures in stranded.items()},
        untrusted=distrust_of(verdict.model),
    )


def _add_up(name: str | None, parts: Sequence[Headroom]) -> Headroom:
    return Headroom(
        name=name,
        nodes=len(parts),
        copies=sum(part.copies for part in parts),
        exact=all(part.exact for part in parts),
        node_wide_copies=sum(part.node_wide_copies for part in parts),
        resources={
            resource: Leftover(*map(sum, zip(*(part.resources[resource] for part in parts), strict=True)))
            for resource in (parts[0].resources if parts else ())
        },
        untrusted=next((part.untrusted for part in parts if part.untrusted), None),
    )
