"""How many more pods of one shape fit, beside what node-wide arithmetic promises."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nrt_operator.core.cluster.manifests import Template, find_templates
from nrt_operator.core.cluster.pod_specs import checked_quantities
from nrt_operator.core.cluster.requests import PODS, Amounts
from nrt_operator.core.planning.node_wide import free_for_pods
from nrt_operator.core.reports.explanation import Explanation
from nrt_operator.core.reports.verdict import Verdict
from nrt_operator.core.values.errors import ParseError
from nrt_operator.core.values.names import CPU, MEMORY, is_memory
from nrt_operator.core.values.wording import resource_order

# A pod is pinned only if it has both. These are too small to change a count.
_TOKEN_AMOUNTS: dict[str, object] = {CPU: "1m", MEMORY: "1Mi"}


class Leftover(NamedTuple):
    """One resource that the shape asks for."""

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


@dataclass(frozen=True)
class Capacity:
    """The room for one shape on the nodes that it may go to."""

    explanation: Explanation
    nodes: Sequence[Headroom]  # The roomiest first

    @property
    def total(self) -> Headroom:
        return _add_up(None, self.nodes)

    @property
    def excluded(self) -> int:
        """How many nodes the shape may not go to. They are in no figure."""
        return len(self.explanation.verdicts) - len(self.nodes)

    @property
    def all_pods_known(self) -> bool:
        """If not, what is free and what node-wide arithmetic promises are upper bounds."""
        return all(verdict.node.all_pods_known for verdict in self.explanation.verdicts if not verdict.excluded)

    def by_label(self, label: str) -> list[Headroom]:
        """One for each value of the nodes' label."""
        values = {verdict.node.name: verdict.node.labels.get(label) for verdict in self.explanation.verdicts}
        pools = defaultdict(list)
        for node in self.nodes:
            pools[values[node.name or ""]].append(node)
        return [_add_up(value, pools[value]) for value in sorted(pools, key=lambda value: (value is None, value))]


def shape_of(resources: Mapping[str, object]) -> Template:
    """A pod of one container with these limits. It is Guaranteed unless it asks only for devices."""
    if not (resources := checked_quantities(dict(resources), "shape")):
        raise ParseError("the shape names no resource")
    pinned = any(name == CPU or is_memory(name) for name in resources)
    limits = (_TOKEN_AMOUNTS if pinned else {}) | resources
    spec = {"containers": [{"name": "app", "resources": {"limits": limits}}]}
    (template,) = find_templates([{"spec": spec}], "shape")
    return template._replace(title="Shape")


def measure(explanation: Explanation, resources: Collection[str] = ()) -> Capacity:
    """Tells what is stranded of those resources, or else of all that the pod requests."""
    requests = explanation.counted.requests
    names = sorted(resources or requests.keys() - {PODS}, key=resource_order)
    wanted = {name: requests[name] for name in names if requests[name]}
    nodes = (_headroom(verdict, wanted) for verdict in explanation.verdicts if not verdict.excluded)
    return Capacity(explanation, sorted(nodes, key=lambda node: (-node.copies, -node.node_wide_copies, node.name)))


def _headroom(verdict: Verdict, wanted: Amounts) -> Headroom:
    free = {name: free_for_pods(name, verdict.node) for name in wanted}
    resources = {name: Leftover(free[name], free[name] - verdict.copies * amount) for name, amount in wanted.items()}
    return Headroom(verdict.node.name, 1, verdict.copies, verdict.copies_exact, verdict.node_wide_copies, resources)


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
    )
