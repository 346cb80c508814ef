"""A cluster at one moment, as the commands that answer for all its nodes see it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from nrt_operator.core.cluster.agents import AgentPod
from nrt_operator.core.cluster.budgets import DisruptionBudget
from nrt_operator.core.cluster.nodes import ClusterNode
from nrt_operator.core.cluster.origins import Origin
from nrt_operator.core.cluster.selection import Selection
from nrt_operator.core.planning.model import NodeModel
from nrt_operator.core.planning.trust import Distrust, covered_by_fingerprint, find_distrust, find_lag
from nrt_operator.core.topology.coverage import pod_token
from nrt_operator.core.topology.reading import Topology


@dataclass(frozen=True)
class Survey:
    """The nodes with their pods, and what else is known of each by name."""

    nodes: Sequence[ClusterNode]
    topologies: Mapping[str, Topology]
    agents: Mapping[str, Sequence[AgentPod]] | None = None  # By node. None if they couldn't be read.
    budgets: Mapping[str, Sequence[DisruptionBudget]] = field(default_factory=dict)  # By `namespace/name` of a pod
    origins: Mapping[str, Origin] = field(default_factory=dict)  # Likewise. Empty unless they were asked for.
    imagined: Sequence[NodeModel] = ()  # Nodes that are only supposed to be there
    drained: Collection[str] = ()  # Nodes that are supposed to take no pod

    @cached_property
    def models(self) -> Mapping[str, NodeModel]:
        real = (NodeModel.of(node, self.topologies.get(node.name), self.distrust(node)) for node in self.nodes)
        return {model.name: model for model in (*real, *self.imagined)}

    def obstacle(self, selection: Selection, node: ClusterNode) -> str | None:
        """Why a pod may not go to the node, whatever is free there."""
        return "the node is being drained" if node.name in self.drained else selection.obstacle(node)

    def distrust(self, node: ClusterNode) -> Distrust | None:
        """Applies the rule of trust. One look can't tell how long an object has lagged, so any lag counts."""
        topology = self.topologies.get(node.name)
        agents = (self.agents or {}).get(node.name, ())
        return find_distrust(topology, agents, behind=bool(topology and _lags(topology, node)))

    def lacks_agent(self, node: str) -> bool:
        """Whether the node has an object of ours, and no ready agent pod to keep it current."""
        topology = self.topologies.get(node)
        if self.agents is None or topology is None or not topology.ours:
            return False
        return not any(agent.ready for agent in self.agents.get(node, ()))


def _lags(topology: Topology, node: ClusterNode) -> bool:
    pods = [counted.pod for counted in node.pods]
    arrivals, departed = find_lag(topology, {pod_token(pod.uid): pod for pod in pods if not pod.finished})
    if arrivals and not covered_by_fingerprint(topology, pods).issuperset(arrivals):
        return True
    return bool(departed) and node.all_pods_known
