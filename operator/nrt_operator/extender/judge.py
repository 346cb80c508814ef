"""Asks `core/fit` whether a pod may go to a node, and keeps the answer until something on that node changes."""

import logging
import math
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from nrt_operator.core.accounting.pods import Pod
from nrt_operator.core.admission.kubelet import Placement, admit
from nrt_operator.core.admission.refusals import MISALIGNED, PARTIAL_CORE, RefusedError, UndecidedError
from nrt_operator.core.cluster.nodes import ClusterNode
from nrt_operator.core.planning.arrivals import (
    depends_on_free_room,
    fit_in_any_order,
    fits_whoever_leaves,
    pinned_total,
)
from nrt_operator.core.topology.reading import Topology, held
from nrt_operator.extender.settings import ExtenderSettings
from nrt_operator.live.cluster_state import ClusterState
from nrt_operator.live.node_state import NodeState
from nrt_operator.live.pods import REASON_PREFIX, Shape, WatchedPod

MAX_SHAPES = 128  # Whose answers are kept

logger = logging.getLogger(__name__)


class Grade(IntEnum):
    """How good a node that passes is, worst first."""

    CANT_TELL = 0
    UNALIGNED = 1
    ALIGNED = 2


class Answer(NamedTuple):
    """Whether one shape of pod may go to one node."""

    rejection: str | None  # Alike across nodes, so that the scheduler can count them
    grade: Grade = Grade.CANT_TELL
    fullness: float = 0  # Of the zones that it would get, once it is there
    until: float = math.inf  # When time alone changes the answer

    @property
    def is_timed(self) -> bool:
        return self.until != math.inf


def _no(reason: str) -> Answer:
    return Answer(REASON_PREFIX + reason)


NO_ALIGNED_ROOM = _no("no aligned room in the zones")
NO_WHOLE_CORES = _no("the kubelet grants only whole free cores")
REFUSED = _no("the kubelet would refuse the pod")
CANT_TELL = _no("can't tell if it fits (see nrt explain)")
PODS_ARE_LEAVING = _no("it depends on pods that are terminating")
NO_OBJECT_YET = _no("waiting for the node's first figures")
AGENT_DOWN = _no("the node's agent is not ready")
STALE = _no("the node's figures are not current")
BAD_OBJECT = _no("the node's object can't be read")
UNCHECKED = Answer(None)
NOTHING_TO_ALIGN = Answer(None, Grade.UNALIGNED)

_BY_REASON: dict[str | None, Answer] = {MISALIGNED: NO_ALIGNED_ROOM, PARTIAL_CORE: NO_WHOLE_CORES}


class Judge:
    """The extender's only opinion on pods and nodes. It adds to the model whether the figures can be trusted."""

    def __init__(self, cluster: ClusterState, settings: ExtenderSettings) -> None:
        self._cluster, self._grace = cluster, settings.agent_grace
        self.cant_tell = UNCHECKED if settings.undecided == "pass" else CANT_TELL
        self._answers: dict[str, dict[str, Answer]] = {}  # By shape, least recently used first, and node
        cluster.on_node.append(self._forget)

    def answers(self, pod: WatchedPod, shape: Shape, nodes: Sequence[str]) -> list[Answer]:
        """If the pods on their way to each node land as is likeliest. Only `is_safe` is sure."""
        self._cluster.expire_reservations()
        known = self._answers[shape.key] = self._answers.pop(shape.key, {})
        if len(self._answers) > MAX_SHAPES:
            del self._answers[next(iter(self._answers))]
        now, answers = self._cluster.clock(), []
        for name in nodes:
            answer = known.get(name)
            if answer is None or answer.until <= now:
                answer = self._judge_and_keep(pod, shape, name, known, now)
            answers.append(answer)
        return answers

    def alone(self, pod: WatchedPod, shape: Shape, state: NodeState) -> Answer:
        """By the figures, as if no other pod were on its way."""
        return self._guarded(shape.counted.pod, state, (), self._cluster.clock())

    def is_safe(self, pod: WatchedPod, shape: Shape, state: NodeState) -> bool:
        """For a pod that passes `alone`: whether what the figures don't show yet can get no pod refused."""
        topology, ours = state.topology, shape.counted.pod
        if topology is None or state.node is None or not pinned_total(ours, topology):
            return True
        if state.departed_since is not None and depends_on_free_room(ours, topology):
            return False
        others = _models([other for other in state.arrivals if other.uid != pod.uid])
        return not others or fit_in_any_order([*others, ours], state.node.node, topology)

    def distrust(self, state: NodeState, now: float) -> Answer | None:
        """Why the node's figures can't be used, if so."""
        state.refresh(now)
        agents = [pod.agent for pod in state.agents.values() if pod.agent]
        if state.node is None:
            return NO_OBJECT_YET
        if state.object is None:
            # Until then, its agent's pod may be yet to come, or the agent may run outside a pod.
            held_until = math.inf if agents else max(state.node.ready_since, state.object_deleted) + self._grace
            return NO_OBJECT_YET._replace(until=held_until) if now < held_until and state.node.node.linux else UNCHECKED
        if state.topology is None:
            return BAD_OBJECT if self.cant_tell.rejection else UNCHECKED
        if agents and not any(agent.ready for agent in agents):
            return AGENT_DOWN
        return STALE if state.stale_from <= now else None

    def _forget(self, state: NodeState) -> None:
        for known in self._answers.values():
            known.pop(state.name, None)

    def _judge_and_keep(self, pod: WatchedPod, shape: Shape, name: str, known: dict[str, Answer], now: float) -> Answer:
        if (state := self._cluster.nodes.get(name)) is None:
            return NO_OBJECT_YET
        state.refresh(now)
        nominees = (other for other in state.nominees.values() if other.priority >= pod.priority)
        ahead = {other.uid: other for other in (*state.arrivals, *state.queued.values(), *nominees)}
        ahead.pop(pod.uid, None)
        answer = self._guarded(shape.counted.pod, state, _models(list(ahead.values())), now)
        if now < state.stale_from < answer.until:
            answer = answer._replace(until=state.stale_from)
        if not (state.nominees or state.reservations):  # One of those may be the next to ask, and doesn't count then.
            known[state.name] = answer
        return answer

    def _guarded(self, pod: Pod, state: NodeState, ahead: Sequence[Pod], now: float) -> Answer:
        try:
            return self._judge(pod, state, ahead, now)
        except Exception:  # Figures that the model trips over affect only their node.
            logger.exception("can't judge a node", extra={"node": state.name})
            return self.cant_tell

    def _judge(self, pod: Pod, state: NodeState, ahead: Sequence[Pod], now: float) -> Answer:
        distrust, topology = self.distrust(state, now), state.topology
        if topology is None or state.node is None:
            return distrust or self.cant_tell
        node = state.node.node
        try:
            placements = _placements(pod, node, topology, () if distrust else ahead)
        except RefusedError as refusal:
            return distrust or _BY_REASON.get(refusal.reason, REFUSED)
        except UndecidedError:
            return distrust or self.cant_tell
        if not placements:
            return NOTHING_TO_ALIGN
        if distrust or not state.tells_coverage:
            return distrust or self.cant_tell
        leaving = [
            f"{other.namespace}/{other.name}"
            for other in state.pods.values()
            if other.terminating and not other.finished
        ]
        if leaving and not fits_whoever_leaves(pod, leaving, state.cluster_node() or node, topology):
            return PODS_ARE_LEAVING
        grade = Grade.ALIGNED if all(placement.aligned for placement in placements) else Grade.UNALIGNED
        return Answer(None, grade, _fullness([*ahead, pod], placements, topology))


def _models(pods: Sequence[WatchedPod]) -> list[Pod]:
    return [pod.shape.counted.pod for pod in pods if pod.shape]


def _placements(pod: Pod, node: ClusterNode, topology: Topology, ahead: Sequence[Pod]) -> Sequence[Placement]:
    if ahead:
        try:
            return admit(pod, node, topology, 1, after=ahead).placements
        except UndecidedError:
            pass  # Its bind will wait until the figures show where they have landed.
    return admit(pod, node, topology, 1).placements


def _fullness(pods: Sequence[Pod], placements: Sequence[Placement], topology: Topology) -> float:
    """The mean over the last pod's resources, as if all the pods shared its zones."""
    positions = {position for placement in placements for position in placement.zones or ()}
    zones = [topology.zones[position] for position in positions] or topology.zones
    demands, shares = [pinned_total(pod, topology) for pod in pods], []
    for name in demands[-1]:
        figures = [zone.figures(name) for zone in zones]
        taken = sum(map(held, figures)) + sum(demand.get(name, 0) for demand in demands)
        shares.append(min(1, taken / max(1, sum(zone.allocatable for zone in figures))))
    return sum(shares) / len(shares) if shares else 0
