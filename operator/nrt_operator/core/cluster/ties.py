"""What ties a pod to others on its node, apart from the amounts that they request.

The scheduler doesn't say why it chose a victim. These are the other reasons that its own filters can have.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from nrt_operator.core.cluster.selection import Requirement, parse_label_selector

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
# Volumes that are not attached to the node, so that no filter counts them
_UNATTACHED = frozenset({"name", "configMap", "secret", "projected", "downwardAPI", "emptyDir", "hostPath", "image"})

_Body = Mapping[str, Any]
_Selectors = Sequence[Sequence[Requirement]]


class Ties(NamedTuple):
    """One pod's ties. Namespaces and topology keys are left out, so it errs toward seeing a tie."""

    ports: frozenset[str] = frozenset()  # On the host
    limited: frozenset[str] = frozenset()  # `volumes` if it has attached ones, and `claims` if it has DRA's
    avoids: _Selectors = ()  # From required anti-affinity, and from spread constraints that must hold
    needs: _Selectors = ()  # From required affinity

    def may_conflict(self, labels: Mapping[str, str], other: "Ties", other_labels: Mapping[str, str]) -> bool:
        """Whether the other pod may keep this one off their node, whatever room there is."""
        return bool(self.limited & other.limited) or self.may_clash(labels, other, other_labels)

    def may_clash(self, labels: Mapping[str, str], other: "Ties", other_labels: Mapping[str, str]) -> bool:
        """Whether a host port or a rule may forbid the two on one node."""
        shuns = _any_selects(self.avoids, other_labels) or _any_selects(other.avoids, labels)
        return shuns or bool(self.ports & other.ports)

    def may_need(self, other_labels: Mapping[str, str]) -> bool:
        return _any_selects(self.needs, other_labels)


NO_TIES = Ties()


def parse_ties(spec: _Body) -> Ties:
    affinity = spec.get("affinity") or {}
    containers = (*(spec.get("initContainers") or ()), *spec["containers"])
    ports = (port for container in containers for port in container.get("ports") or ())
    limited = set()
    host_ports = {f"{port.get('protocol', 'TCP')}/{port['hostPort']}" for port in ports if port.get("hostPort")}
    if not all(map(_UNATTACHED.issuperset, spec.get("volumes") or ())):
        limited.add("volumes")
    if spec.get("resourceClaims"):
        limited.add("claims")
    spread = (
        rule for rule in spec.get("topologySpreadConstraints") or () if rule["whenUnsatisfiable"] == "DoNotSchedule"
    )
    avoids = _selectors([*((affinity.get("podAntiAffinity") or {}).get(_REQUIRED) or ()), *spread])
    needs = _selectors((affinity.get("podAffinity") or {}).get(_REQUIRED) or ())
    return NO_TIES if (ties := Ties(frozenset(host_ports), frozenset(limited), avoids, needs)) == NO_TIES else ties


def _selectors(terms: Iterable[_Body]) -> _Selectors:
    return tuple(parse_label_selector(term["labelSelector"]) for term in terms if term.get("labelSelector") is not None)


def _any_selects(selectors: _Selectors, labels: Mapping[str, str]) -> bool:
    return any(all(requirement.matches(labels) for requirement in selector) for selector in selectors)
