"""Which of the nodes that passed are best for a pod.

The scheduler adds its own scores to ours, and they favour empty nodes. So the best nodes get the whole range, which at
the chart's weight outweighs all of those. It would outweigh users' preferences too, which is why they come first here.
"""

import math
from collections import Counter
from collections.abc import Sequence
from enum import IntEnum

from nrt_operator.core.admission.fit import Fit
from nrt_operator.core.cluster.requests import CountedPod, Shape, exclusive_total, total
from nrt_operator.core.cluster.selection import SOFT_TAINT
from nrt_operator.core.planning.model import NodeModel
from nrt_operator.core.planning.stranding import Mix, Room
from nrt_operator.extender.judge import Ruling
from nrt_operator.live.cluster_state import ClusterState
from nrt_operator.live.node_state import NodeState
from nrt_operator.live.pacing import Pacer
from nrt_operator.live.pods import WatchedPod

MAX_SCORE = 10
RELEARN_AFTER = 0.25  # The mix is learned anew once this share of the pods, or of the nodes, has come or gone.


class Grade(IntEnum):
    """How good a node that passes is. Where grades differ, this is the score of a node that isn't among the best."""

    CANT_TELL = 0
    UNALIGNED = 1
    ALIGNED = 2


_Merit = tuple[int, float]  # The grade, and how well the strategy likes the node. Higher is better.
_NO_MERIT: _Merit = (Grade.CANT_TELL, 0)


class Scorer:
    """Scores nodes by alignment, and then by the strategy. It learns the mix of pods from those that are watched."""

    def __init__(self, cluster: ClusterState, strategy: str) -> None:
        self._cluster, self._packs = cluster, strategy == "pack"
        self._counts: Counter[Shape] = Counter()
        self._templates: dict[Shape, CountedPod] = {}
        self._mix = Mix((), ())
        self._changes_left = self._nodes_learned = 0.0
        self._rooms: dict[str, tuple[NodeModel, Room, float]] = {}  # By node, with the room's waste
        self._softly_tainted: set[str] = set()
        cluster.on_pod.append(self._on_pod)
        cluster.on_node.append(self._on_node)

    async def score(self, pod: WatchedPod, nodes: Sequence[str], rulings: Sequence[Ruling]) -> list[int]:
        mix, pacer, merits = self._current_mix(), Pacer(), []
        for ruling in rulings:
            if ruling.fit is None or ruling.model is None:
                merits.append(_NO_MERIT)
                continue
            if ruling.merit is None or ruling.merit[0] is not mix:
                if pacer.is_due():
                    await pacer.pause()
                ruling.merit = mix, self._merit(pod, ruling.model, ruling.fit, mix)
            merits.append(ruling.merit[1])
        grades = [grade for grade, _ in merits]
        scores = grades if len(set(grades)) > 1 else [0] * len(grades)
        if pod.unbound and pod.unbound.selection.minds_neighbours:  # Only the scheduler can weigh that.
            return scores
        favoured = self._favoured(pod, nodes)
        best = max([merits[at] for at in favoured], default=_NO_MERIT)
        for at in favoured:
            if merits[at] == best and not rulings[at].ignores_zones and rulings[at].rejection is None:
                scores[at] = MAX_SCORE
        return scores

    def _favoured(self, pod: WatchedPod, nodes: Sequence[str]) -> Sequence[int]:
        """Gives the positions of the nodes that suit the pod's preferred node affinity and its tolerations best."""
        if not (pod.unbound and (pod.unbound.selection.preferred or self._softly_tainted)):
            return range(len(nodes))
        selection, favours = pod.unbound.selection, []
        for name in nodes:
            matters = selection.preferred or name in self._softly_tainted
            state = self._cluster.nodes.get(name) if matters else None
            favours.append(selection.favour(state.node.node) if state and state.node else (0, 0))
        most = max(favours, default=None)
        return [at for at, favour in enumerate(favours) if favour == most]

    def _merit(self, pod: WatchedPod, model: NodeModel, fit: Fit, mix: Mix) -> _Merit:
        if not fit.placements:
            return Grade.UNALIGNED, -math.inf
        grade = Grade.ALIGNED if all(placement.aligned for placement in fit.placements) else Grade.UNALIGNED
        if not self._packs:
            return grade, _emptiness(pod.template, model, fit)
        known = self._rooms.get(model.name)
        if known is None or known[0] is not model:
            room = mix.room(model, _requested(self._cluster.nodes.get(model.name), pod))
            known = self._rooms[model.name] = model, room, mix.waste(room)
        return grade, round(known[2] - mix.waste(mix.after(known[1], pod.template, fit)), 15)

    def _current_mix(self) -> Mix:
        nodes = self._cluster.nodes
        if self._changes_left < 0 or abs(len(nodes) - self._nodes_learned) > RELEARN_AFTER * self._nodes_learned:
            pods = ((self._templates[shape], count) for shape, count in self._counts.items())
            self._mix = Mix(pods, (state.node.node.allocatable for state in nodes.values() if state.node))
            self._changes_left, self._nodes_learned = RELEARN_AFTER * self._counts.total(), len(nodes)
            self._rooms = {}
        return self._mix

    def _on_pod(self, old: WatchedPod | None, new: WatchedPod | None) -> None:
        if old and new and old.template is new.template:
            return
        self._changes_left -= 1
        if new:
            self._counts[new.template.shape] += 1
            self._templates[new.template.shape] = new.template
        if old:
            self._counts[shape := old.template.shape] -= 1
            if not self._counts[shape]:
                del self._counts[shape], self._templates[shape]

    def _on_node(self, state: NodeState) -> None:
        self._rooms.pop(state.name, None)
        if state.node and any(taint.effect == SOFT_TAINT for taint in state.node.node.taints):
            self._softly_tainted.add(state.name)
        else:
            self._softly_tainted.discard(state.name)


def _requested(state: NodeState | None, but_for: WatchedPod) -> dict[str, int]:
    """Adds up the requests of the pods that are on the node, or on their way to it."""
    if state is None:
        return {}
    pods = (*state.live_pods, *(each.pod for each in state.reservations.values()), *state.queued.values())
    return total({pod.uid: pod.template.requests for pod in pods if pod.uid != but_for.uid}.values())


def _emptiness(pod: CountedPod, model: NodeModel, fit: Fit) -> float:
    """Tells what share of the zones that the pod would get is free once it is there."""
    positions, zones, shares = fit.zones, model.topology.zones if model.topology else (), []
    for name, size in exclusive_total(pod.pod).items():
        if free := model.available.get(name):
            within = positions if positions and len(free) == len(zones) else range(len(zones))
            allocatable = sum(zones[position].figures(name).allocatable for position in within)
            left = sum(free[position] for position in within if position < len(free)) - size
            shares.append(max(0, left / max(1, allocatable)))
    return sum(shares) / len(shares) if shares else 0
