"""The preempt verb. The scheduler picks victims by node-wide requests, which may free the wrong zone."""

from collections.abc import Sequence

from nrt_operator.core.admission.refusals import UndecidedError
from nrt_operator.core.planning.victims import fewest_victims
from nrt_operator.extender.judge import Judge
from nrt_operator.live.node_state import NodeState
from nrt_operator.live.pods import Shape, WatchedPod


def awaits_arrivals(state: NodeState, victims: Sequence[str], now: float) -> bool:
    """Whether a pod that would stay may hold what the figures show as free, so that the victims would die in vain."""
    state.refresh(now)
    return state.is_catching_up(now) and any(pod.uid not in victims for pod in state.arrivals)


def complete_victims(
    judge: Judge, shape: Shape, state: NodeState, victims: Sequence[str], now: float
) -> list[str] | None:
    """The victims' UIDs, with any pods of lower priority that must go too. None if the node is of no use."""
    node, topology = state.cluster_node(), state.topology
    if (distrust := judge.distrust(state, now)) or node is None or topology is None:
        return None if distrust is None or distrust.rejection else list(victims)
    if awaits_arrivals(state, victims, now):
        return None
    live = [pod for pod in state.pods.values() if pod.shape and not pod.finished]
    leaving = [_name(pod) for pod in live if pod.uid in victims or pod.terminating]
    # As MoreImportantPod in pkg/scheduler/util: the lowest priority goes first, and then the youngest.
    youngest_first = sorted(live, key=lambda pod: pod.created, reverse=True)
    expendable = [pod for pod in youngest_first if pod.priority < shape.counted.priority and not pod.static]
    candidates = {_name(pod): pod.uid for pod in sorted(expendable, key=lambda pod: pod.priority)}
    try:
        further = fewest_victims(shape.counted, node, topology, list(candidates), gone=leaving)
    except UndecidedError:
        return None if judge.cant_tell.rejection else list(victims)
    return None if further is None else [*victims, *(candidates[name] for name in further.names)]


def _name(pod: WatchedPod) -> str:
    return f"{pod.namespace}/{pod.name}"
