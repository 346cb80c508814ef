"""What the nodes that are there, and new ones like them, could do for a waiting pod."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from nrt_operator.controller.bad_nodes import skipping_on_error
from nrt_operator.controller.wishes import Wish
from nrt_operator.core.cluster.nodes import HOSTNAME, INSTANCE_TYPE, ClusterNode
from nrt_operator.core.cluster.requests import Amounts
from nrt_operator.core.planning.model import NodeModel
from nrt_operator.core.planning.preemption import with_those_that_fit
from nrt_operator.core.topology.reading import Topology
from nrt_operator.live.cluster_state import ClusterState
from nrt_operator.live.node_state import NodeState
from nrt_operator.live.pacing import Pacer
from nrt_operator.live.pods import WatchedPod

ARRIVAL_SECONDS = 300.0  # A node that has become ready gets this long for its drivers, its agent and its first pods.


class Prospect(NamedTuple):
    """One node that the pod may go to, and that is large enough by node-wide arithmetic."""

    node: ClusterNode  # Without its pods
    ready_since: float
    free: Amounts  # Node-wide
    hopeful: bool  # The pod fits, or will once pods have terminated, or it can't be told.
    right_kind: bool  # The pod would fit a new node like it.


@dataclass
class Prospects:
    """All the nodes, as one wish sees them."""

    usable: dict[str, Prospect] = field(default_factory=dict)  # By name
    barred: list[ClusterNode] = field(default_factory=list)  # Those that an autoscaler must not count on
    # Of the nodes that would hold the pod if they were new. None stands for nodes without that label.
    instance_types: set[str | None] = field(default_factory=set)


class _Sample(NamedTuple):
    node: ClusterNode
    topology: Topology | None
    daemons: Collection[WatchedPod]

    @classmethod
    def of(cls, node: ClusterNode, state: NodeState) -> "_Sample":
        return cls(node, state.topology, [pod for pod in state.live_pods if pod.template.tied_to_node])

    def new_node(self) -> NodeModel:
        """Models another node like this one, with only the pods that every such node gets."""
        node = replace(self.node, name="", labels={**self.node.labels, HOSTNAME: ""}, cordoned=False, ready="True")
        empty = NodeModel.of(node, self.topology).emptied()
        return with_those_that_fit((pod.counted() for pod in self.daemons), empty)


class Surveyor:
    """Looks at every node for a set of wishes. It remembers one node of each instance type, should all of them go."""

    def __init__(self, cluster: ClusterState) -> None:
        self._cluster = cluster
        self._samples: dict[str, _Sample] = {}
        cluster.on_node.append(self._remember)

    async def survey(self, wishes: Iterable[Wish]) -> Mapping[Wish, Prospects]:
        found, pacer, present = {wish: Prospects() for wish in wishes}, Pacer(), set()
        for state in list(self._cluster.nodes.values()):
            await pacer.pause_if_due()
            if state.node:
                present.add(state.node.node.labels.get(INSTANCE_TYPE))
                with skipping_on_error(state.name):
                    self._look_at(state, *state.node, found)
        for instance_type in self._samples.keys() - present:
            sample = self._samples[instance_type]
            with skipping_on_error(sample.node.name):
                new_node = sample.new_node()
                for wish in (wish for wish in found if _would_hold(new_node, wish)):
                    found[wish].instance_types.add(instance_type)
        return found

    def _look_at(
        self, state: NodeState, node: ClusterNode, ready_since: float, found: Mapping[Wish, Prospects]
    ) -> None:
        wishes = [wish for wish in found if covers(node.allocatable, wish) and not wish.selection.mismatch(node)]
        if not wishes:
            return
        now = self._cluster.clock()
        model, new_node = state.full_model(now), _Sample.of(node, state).new_node()
        soon = model.without([pod.key for pod in state.terminating])
        free = {name: model.node.free(name) for name in node.allocatable}
        for wish in wishes:
            prospects, right_kind = found[wish], _would_hold(new_node, wish)
            if right_kind:
                prospects.instance_types.add(node.labels.get(INSTANCE_TYPE))
            usable, hopeful = not wish.selection.obstacle(node), soon.fit(wish.pod).answer != "no"
            if usable:
                prospects.usable[node.name] = Prospect(node, ready_since, free, hopeful, right_kind)
            if (usable and not hopeful) or now - ready_since >= ARRIVAL_SECONDS:
                prospects.barred.append(node)

    def _remember(self, state: NodeState) -> None:
        """Prefers a node with few taints, since nodes get some while they come and go."""
        if state.node and state.topology and (instance_type := state.node.node.labels.get(INSTANCE_TYPE)):
            node, known = state.node.node, self._samples.get(instance_type)
            as_good = known is None or len(node.taints) <= len(known.node.taints)
            if as_good and not state.distrust(self._cluster.clock()):
                self._samples[instance_type] = _Sample.of(node, state)


def covers(amounts: Amounts, wish: Wish) -> bool:
    """Whether the amounts are enough for the pod, which is all that an autoscaler asks."""
    return all(size <= amounts.get(name, 0) for name, size in wish.pod.requests.items())


def _would_hold(new_node: NodeModel, wish: Wish) -> bool:
    return not wish.selection.obstacle(new_node.node) and new_node.fit(wish.pod).answer == "yes"
