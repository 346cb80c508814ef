"""Who must leave one node for a pod of higher priority, and how the room is kept for it meanwhile."""

from collections.abc import Collection, Iterable, Sequence

from nrt_operator.core.cluster.requests import CountedPod
from nrt_operator.core.planning.model import NodeModel
from nrt_operator.core.planning.victims import Budgets, Victims, find_victims


def may_be_preempted(pod: CountedPod, priority: int) -> bool:
    """Whether a pod of that priority may take its place. A DaemonSet's or static pod would come straight back."""
    return pod.priority < priority and not pod.tied_to_node


def plan_preemption(
    pod: CountedPod,
    model: NodeModel,
    budgets: Budgets,
    candidates: Sequence[CountedPod],
    claimants: Sequence[CountedPod] = (),
    given: Sequence[CountedPod] = (),
) -> Victims | None:
    """Finds the cheapest victims without which the pod is sure to run, after the claimants that come before it.

    The model must be without the pods that are leaving already. The pods in `given` are victims in any case.
    """

    def has_room(emptier: NodeModel) -> bool:
        return will_run(pod, with_those_that_fit(claimants, emptier))

    return find_victims(model, candidates, has_room, pod.requests, budgets, given)


def will_run(pod: CountedPod, model: NodeModel) -> bool:
    """Whether the pod is sure of a place on a node that the scheduler has found suitable in every other way."""
    return fits_node_wide(pod, model) and model.admission(pod).answer == model.restart_safety(pod).answer == "yes"


def fits_node_wide(pod: CountedPod, model: NodeModel) -> bool:
    """Counts only resources that the Node has. The scheduler has left any other to DRA or to another extender."""
    node = model.node
    return all(size <= node.free(name) for name, size in pod.requests.items() if node.allocatable.get(name))


def with_those_that_fit(pods: Iterable[CountedPod], model: NodeModel) -> NodeModel:
    for pod in pods:
        model = (will_run(pod, model) and model.with_admitted(pod)) or model
    return model


def leaves_room(pod: CountedPod, claimants: Sequence[CountedPod], model: NodeModel, leaving: Collection[str]) -> bool:
    """Whether every claimant that would run without the pod still does with it, once the leaving pods have gone.

    The pod may reach the kubelet before those go, or after.
    """
    later = model.without(leaving)
    if not (expected := with_those_that_fit(claimants, later).added - later.added):
        return True
    came_before = model.with_admitted(pod)
    outcomes = [came_before and came_before.without(leaving), *([later.with_admitted(pod)] if leaving else [])]
    return all(outcome and with_those_that_fit(claimants, outcome).added >= expected for outcome in outcomes)
