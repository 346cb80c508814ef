"""Which nodes a pod may go to, whatever is free on them.

Follows kube-scheduler's filters NodeName, NodeUnschedulable, TaintToleration and NodeAffinity, and
k8s.io/component-helpers/scheduling/corev1/nodeaffinity/nodeaffinity.go.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nrt_operator.core.cluster.nodes import ClusterNode, Taint
from nrt_operator.core.values import shape
from nrt_operator.core.values.errors import ParseError, quote

CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")
SOFT_TAINT = "PreferNoSchedule"

_READINESS = {
    "False": Taint("node.kubernetes.io/not-ready", "", "NoSchedule"),
    "Unknown": Taint("node.kubernetes.io/unreachable", "", "NoSchedule"),
}
_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_NODE_NAME_FIELD = "metadata.name"
_INTEGER = re.compile(r"[+-]?\d{1,18}", re.ASCII)


class Requirement(NamedTuple):
    """One expression of a label selector or a node selector term."""

    key: str
    operator: str
    values: Sequence[str]

    def __str__(self) -> str:
        """Writes it as the API server takes it in a label selector."""
        if self.operator in ("Exists", "DoesNotExist"):
            return self.key if self.operator == "Exists" else f"!{self.key}"
        return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        if self.operator in ("In", "NotIn"):
            return (value in self.values) == (self.operator == "In")
        if self.operator in ("Exists", "DoesNotExist"):
            return (value is not None) == (self.operator == "Exists")
        return len(self.values) == 1 and _compares(value or "", self.operator, self.values[0])


class Term(NamedTuple):
    """One term of a node affinity. An empty one matches no node."""

    labels: Sequence[Requirement]
    fields: Sequence[Requirement]

    def matches(self, node: ClusterNode) -> bool:
        return (
            bool(self.labels or self.fields)
            and all(requirement.matches(node.labels) for requirement in self.labels)
            and all(requirement.matches({_NODE_NAME_FIELD: node.name}) for requirement in self.fields)
        )


class Toleration(NamedTuple):
    """One of a pod's `spec.tolerations`."""

    key: str = ""
    operator: str = "Exists"
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        """Whether it tolerates the taint, as in ToleratesTaint in k8s.io/api/core/v1/toleration.go."""
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("Gt", "Lt"):
            return _compares(taint.value, self.operator, self.value)
        return self.operator == "Exists" or self.value == taint.value


@dataclass(frozen=True)
class Selection:
    """What a pod's spec says about its node."""

    node_name: str | None = None  # Such a pod passes no scheduler, and only the kubelet's checks apply.
    labels: Mapping[str, str] = field(default_factory=dict)
    terms: Sequence[Term] | None = None
    tolerations: Sequence[Toleration] = ()
    preferred: Sequence[tuple[int, Term]] = ()  # Each with its weight
    minds_neighbours: bool = False  # It would rather be beside certain pods, or apart from them.

    def obstacle(self, node: ClusterNode) -> str | None:
        """Why the pod can't go to the node, in words that hold for every node with the same cause."""
        if self.node_name not in (None, node.name):
            return f"spec.nodeName is {self.node_name}"
        if mismatch := self.mismatch(node):
            return mismatch
        if node.cordoned and not self.node_name and not self._tolerates(CORDON):
            return "the node is cordoned"
        if node.ready in _READINESS and not self._tolerates(_READINESS[node.ready]):
            return "the node is not ready"
        effects = ("NoExecute",) if self.node_name else ("NoSchedule", "NoExecute")
        taint = next((taint for taint in node.taints if taint.effect in effects and not self._tolerates(taint)), None)
        return f"it doesn't tolerate the taint {taint}" if taint else None

    def mismatch(self, node: ClusterNode) -> str | None:
        """Why the node is not of the kind that the pod asks for."""
        for key, value in self.labels.items():
            if node.labels.get(key) != value:
                return f"its nodeSelector wants {key}={value}"
        if self.terms is not None and not any(term.matches(node) for term in self.terms):
            return "its required node affinity doesn't match"
        return None

    def favour(self, node: ClusterNode) -> tuple[int, int]:
        """Ranks a node as the scheduler's scores do: by its soft taints, then by affinity. Higher is better."""
        taints = sum(taint.effect == SOFT_TAINT and not self._tolerates(taint) for taint in node.taints)
        return -taints, sum(weight for weight, term in self.preferred if term.matches(node))

    def _tolerates(self, taint: Taint) -> bool:
        return any(toleration.tolerates(taint) for toleration in self.tolerations)


def parse_selection(spec: Mapping[str, object]) -> Selection:
    """Reads what a pod's spec says about its node. Raises ParseError for what the API server would refuse."""
    affinity = shape.mapping(shape.mapping(spec.get("affinity")).get("nodeAffinity"))
    required, preferred = affinity.get(_REQUIRED), map(shape.mapping, shape.sequence(affinity.get(_PREFERRED)))
    terms = shape.sequence(shape.mapping(required).get("nodeSelectorTerms"))
    return Selection(
        node_name=_text(spec.get("nodeName"), "nodeName") or None,
        labels=_labels(spec.get("nodeSelector"), "nodeSelector"),
        terms=None if required is None else list(map(_term, terms)),
        preferred=[(shape.integer(each.get("weight")), _term(each.get("preference"))) for each in preferred],
        minds_neighbours=_minds_neighbours(spec),
        tolerations=[_toleration(shape.mapping(given)) for given in shape.sequence(spec.get("tolerations"))],
    )


def parse_volume_selection(spec: Mapping[str, object]) -> Selection:
    """Reads the nodes from which a PersistentVolume can be reached."""
    required = shape.mapping(spec.get("nodeAffinity")).get("required")
    return parse_selection({"affinity": {"nodeAffinity": {_REQUIRED: required}}})


def parse_label_selector(body: Mapping[str, object]) -> list[Requirement]:
    """A `matchLabels` and `matchExpressions` pair, all of whose requirements must hold."""
    labels = _labels(body.get("matchLabels"), "matchLabels")
    return [
        *(Requirement(key, "In", [value]) for key, value in labels.items()),
        *_requirements(body.get("matchExpressions")),
    ]


def _minds_neighbours(spec: Mapping[str, object]) -> bool:
    affinity, spread = shape.mapping(spec.get("affinity")), shape.sequence(spec.get("topologySpreadConstraints"))
    by_affinity = any(shape.mapping(affinity.get(kind)).get(_PREFERRED) for kind in ("podAffinity", "podAntiAffinity"))
    return by_affinity or any(shape.mapping(rule).get("whenUnsatisfiable") == "ScheduleAnyway" for rule in spread)


def _term(given: object) -> Term:
    body = shape.mapping(given)
    return Term(_requirements(body.get("matchExpressions")), _requirements(body.get("matchFields")))


def _requirements(given: object) -> list[Requirement]:
    requirements = []
    for body in map(shape.mapping, shape.sequence(given)):
        key = _text(body.get("key"), "key")
        if (operator := body.get("operator")) not in _OPERATORS:
            raise ParseError(f"the operator for {key} is {quote(operator)}; it takes {', '.join(_OPERATORS)}")
        values = [_text(value, f"a value for {key}") for value in shape.sequence(body.get("values"))]
        requirements.append(Requirement(key, operator, values))
    return requirements


def _toleration(body: Mapping[str, object]) -> Toleration:
    key, operator, value, effect = (_text(body.get(name), f"a toleration's {name}") for name in Toleration._fields)
    if operator not in ("", "Equal", "Exists", "Gt", "Lt"):
        raise ParseError(f"a toleration's operator is {quote(operator)}; it takes Equal or Exists")
    if effect not in ("", "NoSchedule", "PreferNoSchedule", "NoExecute"):
        raise ParseError(
            f"a toleration's effect is {quote(effect)}; it takes NoSchedule, PreferNoSchedule or NoExecute"
        )
    return Toleration(key, operator or "Equal", value, effect)


def _labels(given: object, what: str) -> dict[str, str]:
    return {str(key): _text(value, f"{what}.{key}") for key, value in shape.mapping(given).items()}


def _text(value: object, what: str) -> str:
    if not isinstance(value, str | None):
        raise ParseError(f"{what} must be text, not {quote(value)}; put it in quotes")
    return value or ""


def _compares(value: str, operator: str, bound: str) -> bool:
    if not (_INTEGER.fullmatch(value) and _INTEGER.fullmatch(bound)):
        return False
    return int(value) > int(bound) if operator == "Gt" else int(value) < int(bound)
