"""The one rule for whether a node's object can be believed. The extender and the commands both go by it."""

from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from enum import StrEnum
from itertools import product
from typing import NamedTuple

from nrt_operator.core.accounting.pods import Pod
from nrt_operator.core.cluster.agents import AgentPod
from nrt_operator.core.cluster.requests import is_pinned
from nrt_operator.core.topology.coverage import pod_token
from nrt_operator.core.topology.fingerprint import EXCLUSIVE_RULES, INFORMER_MODES, fingerprint, hashed_pods
from nrt_operator.core.topology.reading import Topology
from nrt_operator.core.values import names


class Distrust(StrEnum):
    """Why a node's figures can't be used."""

    NO_OBJECT = "the node has no NodeResourceTopology object"
    UNREADABLE = "the node's object can't be read"
    KUBELET_AWAY = "the node's kubelet is down or starting"
    DISOWNED = "the node's agent can't vouch for its figures"
    AGENT_DOWN = "the node's agent is not ready"
    BEHIND = "the node's figures are not current"
    NO_COVERAGE = "the object doesn't tell which pods its figures include"


# The figures may be old, but the kubelet's settings stand. So a pod that takes nothing from the zones is unaffected.
LAGS = frozenset({Distrust.AGENT_DOWN, Distrust.BEHIND, Distrust.NO_COVERAGE})


class Lag(NamedTuple):
    """How an object differs from its node's pods, each given by its token."""

    arrivals: Sequence[str]  # They may hold more than the figures show.
    departed: Set[str]  # The figures cover them, and they have ended.


def find_distrust(topology: Topology | None, agents: Collection[AgentPod], *, behind: bool) -> Distrust | None:
    """Applies the rule. `behind` says that the object has had time to catch up with a Lag, and hasn't."""
    if topology is None:
        return Distrust.NO_OBJECT
    if mark := topology.attributes.get(names.UNTRUSTED):
        return Distrust.KUBELET_AWAY if mark in (names.KUBELET_DOWN, names.KUBELET_STARTING) else Distrust.DISOWNED
    if agents and not any(agent.ready for agent in agents):
        return Distrust.AGENT_DOWN
    if behind:
        return Distrust.BEHIND if topology.tells_coverage else Distrust.NO_COVERAGE
    return None


def find_lag(topology: Topology, live: Mapping[str, Pod]) -> Lag:
    """Sets an object beside its node's pods that haven't ended, which are given by their tokens."""
    covered = topology.covered or frozenset()
    # A static pod is never on its way: it runs before its mirror is made.
    unlisted = (token for token, pod in live.items() if token not in covered and not pod.static)
    return Lag([token for token in unlisted if is_pinned(live[token], topology)], covered - live.keys())


def covered_by_fingerprint(topology: Topology, pods: Sequence[Pod]) -> set[str]:
    """Gives the tokens of the pods that the fingerprint shows to be covered.

    That is all that other updaters and the first release's agent give. It also settles a pod that `coveredPods` leaves
    out because the kubelet granted it nothing.
    """
    if not topology.fingerprint:
        return set()
    method = topology.attributes.get(names.FINGERPRINT_METHOD, "all")
    choices: list[Iterable[Pod]] = [
        hashed_pods(pods, mode, method, rule, topology.resources)
        for mode, rule in product(INFORMER_MODES, EXCLUSIVE_RULES[: 1 if method == "all" else None])
    ]
    choices.append([pod for pod in pods if not pod.finished])  # The kubelet's own list
    matching = (hashed for hashed in choices if fingerprint(pod.key for pod in hashed) == topology.fingerprint)
    return {pod_token(pod.uid) for hashed in matching for pod in hashed if pod.admitted}
