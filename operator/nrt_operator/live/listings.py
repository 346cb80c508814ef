"""API objects that are needed too seldom to watch: PodDisruptionBudgets, and the agents' DaemonSets."""

import asyncio
import math
from http import HTTPStatus
from urllib.parse import urlencode

from nrt_operator.core.cluster.agents import parse_agent_pool
from nrt_operator.core.cluster.budgets import NamespaceBudgets, by_namespace, parse_budget
from nrt_operator.core.values.errors import ApiError
from nrt_operator.core.values.names import AGENT_POD_SELECTOR
from nrt_operator.kube.client import ApiServer
from nrt_operator.live.cluster_state import ClusterState
from nrt_operator.service.health import Health

BUDGET_SECONDS = 0.2  # A burst of preemptions shares one list.
POOL_SECONDS = 5.0

# From the API server's cache, as a watch would be
_BUDGETS = "/apis/policy/v1/poddisruptionbudgets?resourceVersion=0"
_POOLS = "/apis/apps/v1/daemonsets?" + urlencode({"resourceVersion": 0, "labelSelector": AGENT_POD_SELECTOR})


class BudgetList:
    """The cluster's PodDisruptionBudgets, listed when a preemption needs them."""

    def __init__(self, api: ApiServer, cluster: ClusterState) -> None:
        self._api, self._clock = api, cluster.clock
        self._listed = -math.inf
        self._by_namespace: NamespaceBudgets = {}

    async def by_namespace(self) -> NamespaceBudgets:
        if self._clock() - self._listed >= BUDGET_SECONDS:
            bodies = (await self._api.request("GET", _BUDGETS)).get("items") or ()
            self._listed, self._by_namespace = self._clock(), by_namespace(map(parse_budget, bodies))
        return self._by_namespace


async def list_agent_pools(api: ApiServer, cluster: ClusterState, health: Health) -> None:
    """Learns which nodes are meant to have an agent. Without the right to, `agentGrace` alone decides."""
    try:
        cluster.set_agent_pools(list(map(parse_agent_pool, (await api.request("GET", _POOLS)).get("items") or ())))
    except ApiError as error:
        health.report("daemonsets", error, fails_readiness=False)
        if error.status == HTTPStatus.FORBIDDEN:
            cluster.set_agent_pools([])
    else:
        health.report("daemonsets", None)


async def follow_agent_pools(api: ApiServer, cluster: ClusterState, health: Health) -> None:
    """Lists them again and again for as long as some node has no object."""
    while True:
        if cluster.agent_pools is None or any(state.node and not state.object for state in cluster.nodes.values()):
            await list_agent_pools(api, cluster, health)
        await asyncio.sleep(POOL_SECONDS)
