"""A cluster at one moment, as the commands that answer for all its nodes see it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from nrt_operator.core.cluster.agents import AgentPod
from nrt_operator.core.cluster.budgets import DisruptionBudget
from nrt_operator.core.cluster.nodes import ClusterNode
from nrt_operator.core.topology.reading import Topology


@dataclass(frozen=True)
class Survey:
    """The nodes with their pods, and what else is known of each by name."""

    nodes: Sequence[ClusterNode]
    topologies: Mapping[str, Topology]
    agents: Mapping[str, Sequence[AgentPod]] | None = None  # By node. None if they couldn't be read.
    budgets: Mapping[str, Sequence[DisruptionBudget]] = field(default_factory=dict)  # By `namespace/name` of a pod

    def is_stale(self, node: str) -> bool:
        """Whether the node has an object of ours, and no ready agent to keep it current."""
        topology = self.topologies.get(node)
        if self.agents is None or topology is None or not topology.ours:
            return False
        return not any(agent.ready for agent in self.agents.get(node, ()))
