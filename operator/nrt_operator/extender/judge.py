"""Asks the node model whether a pod may go to a node, and keeps the answer until something on that node changes."""

import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress, count
from operator import not_
from typing import cast

from nrt_operator.core.admission.budget import Allowance
from nrt_operator.core.admission.fit import Fit
from nrt_operator.core.admission.refusals import MISALIGNED, PARTIAL_CORE
from nrt_operator.core.cluster.agents import is_meant_for_agent
from nrt_operator.core.cluster.requests import CountedPod, is_pinned
from nrt_operator.core.planning.arrivals import depends_on_free_room, fit_in_any_order, fits_whoever_leaves
from nrt_operator.core.planning.model import NodeModel
from nrt_operator.core.planning.preemption import leaves_room
from nrt_operator.core.planning.trust import Distrust
from nrt_operator.core.values.names import REASON_PREFIX
from nrt_operator.extender.settings import ExtenderSettings
from nrt_operator.live.cluster_state import ClusterState
from nrt_operator.live.node_state import Claim, NodeState
from nrt_operator.live.pacing import Pacer
from nrt_operator.live.pods import WatchedPod

MAX_SHAPES = 128  # Whose answers are kept

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class Ruling:
    """Whether one shape of pod may go to one node."""

    rejection: str | None  # Alike across nodes, so that the scheduler can count them
    fit: Fit | None = None  # Set if the kubelet is known to admit the pod.
    model: NodeModel | None = None  # The node that `fit` is about, with the pods that are on their way
    until: float = math.inf  # When time alone changes the ruling
    merit: tuple[object, tuple[int, float]] | None = None  # Kept here by `scores.py`, with the mix that it is for

    @property
    def ignores_zones(self) -> bool:
        """Whether the pod passes with nothing granted by zone, or unchecked."""
        return self.rejection is None and not (self.fit and self.fit.placements)


def _no(reason: str) -> Ruling:
    return Ruling(REASON_PREFIX + reason)


NO_ALIGNED_ROOM = _no("no aligned room in the zones")
NO_WHOLE_CORES = _no("the kubelet grants only whole free cores")
REFUSED = _no("the kubelet would refuse the pod")
CANT_TELL = _no("can't tell if it fits (see nrt explain)")
PODS_ARE_LEAVING = _no("it depends on pods that are terminating")
CLAIMED = _no("the room is kept for another pod")
ENDANGERS = _no("a kubelet restart would need the memory for an init container")
NO_OBJECT_YET = _no("waiting for the node's first figures")
UNCHECKED = Ruling(None)

_BY_REASON: dict[str | None, Ruling] = {MISALIGNED: NO_ALIGNED_ROOM, PARTIAL_CORE: NO_WHOLE_CORES}
_BY_DISTRUST: dict[str | None, Ruling] = {each: _no(each) for each in Distrust} | {Distrust.NO_COVERAGE: CANT_TELL}
# `undecided: pass` lets a pod through where the object lacks a fact, and not where it is known to be wrong.
_UNDECIDED = (None, Distrust.UNREADABLE, Distrust.NO_COVERAGE)


class Judge:
    """The extender's only opinion on pods and nodes. It adds to the model what is on its way and what is claimed."""

    def __init__(self, cluster: ClusterState, settings: ExtenderSettings) -> None:
        self._cluster, self._grace, self._passes_undecided = cluster, settings.agent_grace, settings.undecided == "pass"
        self._rulings: dict[str, dict[str, Ruling]] = {}  # By shape, least recently used first, and node
        self._timed: dict[str, float] = {}  # By node: when the first of its rulings ends
        cluster.on_node.append(lambda state: self._forget(state.name))

    async def rulings(self, pod: WatchedPod, nodes: Sequence[str]) -> list[Ruling]:
        """Rules on each node, supposing that the pods on their way land as is likeliest. Only `is_safe` is sure."""
        self._cluster.expire()
        key = pod.template.shape.key
        known = self._rulings[key] = self._rulings.pop(key, {})
        if len(self._rulings) > MAX_SHAPES:
            del self._rulings[next(iter(self._rulings))]
        now, pacer = self._cluster.clock(), Pacer()
        for name in [name for name, until in self._timed.items() if until <= now]:
            self._forget(name)
        # A filter names thousands of nodes, nearly all of them known, and these loops don't run in Python.
        rulings = list(map(known.get, nodes))
        for at in compress(count(), map(not_, rulings)):
            if pacer.is_due():
                await pacer.pause()
                known = self._rulings.get(key, {})
            rulings[at] = self._rule_and_keep(pod, nodes[at], known, now)
        return cast(list[Ruling], rulings)

    def ruling(self, pod: WatchedPod, state: NodeState, claims: Iterable[Claim]) -> Ruling:
        """Rules on one node like `rulings`, with those claims in place of the ones that outrank the pod."""
        ahead = {other.uid: other for other in (*state.arrivals, *state.queued.values()) if other.uid != pod.uid}
        claimants = [claim.pod for claim in claims if claim.pod.uid != pod.uid and claim.pod.uid not in ahead]
        return self._guarded(pod, state, list(ahead.values()), claimants)

    def alone(self, pod: WatchedPod, state: NodeState) -> Ruling:
        """Rules by the figures, as if no other pod were on its way."""
        claims = (claim for claim in outranking(state, pod) if claim.pod.uid not in state.queued)
        return self._guarded(pod, state, (), [claim.pod for claim in claims])

    def is_safe(self, pod: WatchedPod, state: NodeState) -> bool:
        """Whether a pod that passes `alone` and those on their way to the node all fit, in any order of arrival."""
        model = state.model(self._cluster.clock())
        if model.kubelet is None or not is_pinned(pod.template.pod, model.topology):
            return True
        if state.departed_since is not None and depends_on_free_room(pod.template, model.kubelet):
            return False
        others = [other.template for other in state.arrivals if other.uid != pod.uid]
        return not others or bool(Allowance().attempt(lambda: fit_in_any_order([*others, pod.template], model)))

    def held_back(self, state: NodeState) -> Ruling | None:
        """Gives the ruling that the node gets because its figures can't be used, if they can't."""
        now = self._cluster.clock()
        if state.node is None or state.object is None:
            return self._without_object(state, now)
        distrust = state.distrust(now)
        return self._undecided(distrust, distrust) if distrust else None

    def lags(self, state: NodeState) -> bool:
        """Whether the node's figures are unusable, or about to change. Nobody is preempted on such figures."""
        held_back = self.held_back(state)
        if (held_back and held_back.rejection) or state.is_unsettled(self._cluster.clock()):
            return True
        # What a terminating pod seems to hold may be another's already.
        return bool(state.terminating and state.topology and state.topology.portions_in_doubt)

    def _without_object(self, state: NodeState, now: float) -> Ruling:
        if state.node is None:
            return NO_OBJECT_YET
        node, pools = state.node.node, self._cluster.agent_pools
        if node.linux and (state.agents or pools is None or is_meant_for_agent(node, pools)):
            return NO_OBJECT_YET
        # Until then the DaemonSet may be yet to come, or the agent may run outside a pod.
        held_until = max(state.node.ready_since, state.object_deleted) + self._grace
        return Ruling(NO_OBJECT_YET.rejection, until=held_until) if node.linux and now < held_until else UNCHECKED

    def _undecided(self, message: str | None, distrust: Distrust | None) -> Ruling:
        if self._passes_undecided and distrust in _UNDECIDED:
            return UNCHECKED
        return _BY_DISTRUST.get(message, CANT_TELL)

    def _forget(self, node: str) -> None:
        self._timed.pop(node, None)
        for known in self._rulings.values():
            known.pop(node, None)

    def _rule_and_keep(self, pod: WatchedPod, name: str, known: dict[str, Ruling], now: float) -> Ruling:
        if (state := self._cluster.nodes.get(name)) is None:
            return NO_OBJECT_YET
        state.refresh(now)
        if state.arrivals or state.queued or state.claims:  # The ruling then depends on which pod asks.
            ruling = self.ruling(pod, state, outranking(state, pod))
        else:
            ruling = self._guarded(pod, state, (), ())
        if now < state.stale_from < ruling.until:
            ruling = Ruling(ruling.rejection, ruling.fit, ruling.model, state.stale_from)
        if not (state.claims or state.reservations or pod.uid in state.queued):
            known[name] = ruling  # One request's names lie side by side in memory, which speeds up the next.
            if ruling.until < self._timed.get(state.name, math.inf):
                self._timed[state.name] = ruling.until
        return ruling

    def _guarded(
        self, pod: WatchedPod, state: NodeState, ahead: Sequence[WatchedPod], claimants: Sequence[WatchedPod]
    ) -> Ruling:
        try:
            return self._rule(pod, state, ahead, claimants)
        except Exception:  # Figures that the model trips over affect only their node.
            logger.exception("can't judge a node", extra={"node": state.name})
            return self._undecided(None, None)

    def _rule(
        self, watched: WatchedPod, state: NodeState, ahead: Sequence[WatchedPod], claimants: Sequence[WatchedPod]
    ) -> Ruling:
        now, pod = self._cluster.clock(), watched.template
        if state.node is None or state.topology is None:
            return self.held_back(state) or UNCHECKED
        # The pods that come and go can take many answers. Each is a passing state, which the pod can wait out.
        shown, allowance = state.full_model(now) if claimants else state.model(now), Allowance()
        landed = allowance.attempt(lambda: _once_landed(ahead, shown, pod)) if ahead else None
        model, fit = landed or (shown, shown.admission(pod))  # Its bind will wait until the figures show the others.
        if fit.answer == "unknown":
            return CANT_TELL if fit.shortages else self._undecided(fit.message, model.distrust)
        if fit.answer == "no":
            return _BY_REASON.get(fit.reason, REFUSED)
        if model.restart_safety(pod).answer != "yes":
            return ENDANGERS
        holders_leaving = [each.key for each in state.terminating if each.pinned]
        if holders_leaving and not allowance.attempt(lambda: fits_whoever_leaves(pod, holders_leaving, model)):
            return PODS_ARE_LEAVING
        if claimants and fit.placements:
            if state.departed_since is not None:  # The room that was made for them doesn't show yet.
                return CLAIMED
            in_turn = [each.counted() for each in sorted(claimants, key=lambda each: -each.priority)]
            going = [each.key for each in leaving(state)]
            if not allowance.attempt(lambda: leaves_room(watched.counted(), in_turn, model, going)):
                return CLAIMED
        return Ruling(None, fit, model)


def outranking(state: NodeState, pod: WatchedPod) -> list[Claim]:
    """Lists the other pods' claims on the node that the pod must respect."""
    claims, own = list(state.claims.values()), state.claims.get(pod.uid)
    if own and own.kind == "nominated" and not state.terminating:
        # No more room is coming. Should there be too little for two equal nominees, they mustn't wait for each other.
        later = claims[claims.index(own) :]
        claims = [
            each for each in claims if each not in later or each.kind == "chosen" or each.pod.priority > pod.priority
        ]
    return [claim for claim in claims if claim.pod.uid != pod.uid and claim.outranks(pod.priority)]


def leaving(state: NodeState, but_for: str | None = None) -> list[WatchedPod]:
    """Lists the pods that are terminating, or about to be preempted for any pod but the one with that UID."""
    claims = [claim for claim in state.claims.values() if claim.pod.uid != but_for]
    return [pod for pod in state.live_pods if pod.terminating or any(claim.dooms(pod) for claim in claims)]


def _once_landed(ahead: Sequence[WatchedPod], model: NodeModel, pod: CountedPod) -> tuple[NodeModel, Fit] | None:
    """Judges the pod once those ahead have landed. None if it can't be told how they will."""
    for other in ahead:
        model = model.with_admitted(other.counted()) or model
    return None if (fit := model.admission(pod)).answer == "unknown" else (model, fit)
