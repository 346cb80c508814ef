"""Reads nodes with their pods and objects. The lists come side by side, as each takes seconds in a large cluster."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TypeVar

from nrt_operator.core.cluster.agents import AgentPod, is_agent, parse_agent_pod
from nrt_operator.core.cluster.budgets import DisruptionBudget, NamespaceBudgets, budgets_of
from nrt_operator.core.cluster.nodes import ClusterNode, parse_node, with_pods
from nrt_operator.core.cluster.origins import Origin, parse_origin
from nrt_operator.core.cluster.requests import CountedPod, count_pod, is_resizing
from nrt_operator.core.planning.survey import Survey
from nrt_operator.core.planning.trust import Distrust
from nrt_operator.core.topology.reading import Topology, parse_topology
from nrt_operator.core.values.errors import ApiError
from nrt_operator.core.values.names import KIND, TOPOLOGIES_PATH
from nrt_operator.kube.client import Body
from nrt_operator.kube.inventory import MALFORMED, NODES, UNFINISHED, Inventory
from nrt_operator.kube.paths import segment

T = TypeVar("T")
_Nodes = Callable[[], Mapping[str, ClusterNode]]  # Gives them by name, once they have been read.

CATCH_UP_SECONDS = 0.5

_FEW_OBJECTS = 100
_FEW_NODES = 3  # Each list of pods costs the server about as much, however few it selects.


def read_nodes(inventory: Inventory) -> list[ClusterNode]:
    """Reads all the nodes, with their pods."""
    return _Reading(inventory).with_pods(_beside(lambda: _nodes(inventory, ())), narrow=bool(inventory.selector))


def survey_nodes(
    inventory: Inventory,
    only: Sequence[str] = (),
    *,
    finished_pods: bool = False,
    budgets: bool = False,
    origins: bool = False,
) -> Survey:
    """Reads the named nodes, or else all, with their pods and objects. The options add those parts of a survey."""
    reading = _Reading(inventory, finished_pods, inventory.budgets() if budgets else {}, origins)
    nodes, narrow = _beside(lambda: _nodes(inventory, only)), bool(only or inventory.selector)
    topologies = _beside(lambda: _topologies(inventory, only, lambda name: not narrow or name in nodes()))
    return reading.survey(reading.with_pods(nodes, narrow=narrow), topologies())


def survey_objects(inventory: Inventory, only: Sequence[str]) -> Survey:
    """Reads the named objects, or else all, with their nodes' pods. Of a Node it reads only the cordon."""
    query = {"fieldSelector": "spec.unschedulable=true"}
    cordoned = _beside(lambda: inventory.names(NODES, "cordoned nodes aren't marked", query))
    topologies = _beside(lambda: _topologies(inventory, only, inventory.selected(), required=True))
    nodes = cache(lambda: {name: ClusterNode(name, {}, cordoned=name in cordoned()) for name in topologies()})
    reading = _Reading(inventory, finished_pods=True)
    return reading.survey(reading.with_pods(nodes, narrow=bool(only or inventory.selector)), topologies())


@dataclass
class _Reading:
    """One survey while it is read, with what it keeps of each pod beyond its requests."""

    inventory: Inventory
    finished_pods: bool = False
    listed_budgets: NamespaceBudgets = field(default_factory=dict)
    keeps_origins: bool = False

    def __post_init__(self) -> None:
        self._agents = defaultdict[str, list[AgentPod]](list)
        self._budgets: dict[str, list[DisruptionBudget]] = {}
        self._origins: dict[str, Origin] = {}

    def survey(self, nodes: Sequence[ClusterNode], topologies: Mapping[str, Topology]) -> Survey:
        """Completes the survey. An object that lags behind its pods gets a moment to catch up, and is read again."""
        if (dra := self.inventory.dra_devices()) is not None:
            nodes = [replace(node, dra=dra[node.name]) for node in nodes]
        agents = self._agents if self.inventory.sees_all_pods else None
        survey = Survey(nodes, topologies, agents, self._budgets, self._origins)
        if not (lagging := {node.name: node for node in nodes if survey.distrust(node) is Distrust.BEHIND}):
            return survey
        time.sleep(CATCH_UP_SECONDS)
        for name in lagging:
            self._agents.pop(name, None)
        fresh = {node.name: node for node in self.with_pods(lambda: lagging, narrow=True)}
        newer = _topologies(self.inventory, fresh if len(fresh) <= _FEW_OBJECTS else (), fresh.__contains__)
        return replace(survey, nodes=[fresh.get(node.name, node) for node in nodes], topologies={**topologies, **newer})

    def with_pods(self, nodes: _Nodes, *, narrow: bool) -> list[ClusterNode]:
        """Adds the nodes' pods. Unless the nodes are a `narrow` choice, it doesn't wait for them to begin."""
        with_unread_pods = set()

        def parse(body: Body) -> CountedPod:
            try:
                self._note(body)
                counted = count_pod(body)
                home = nodes().get(body["spec"]["nodeName"]) if is_resizing(counted, body) else None
                return count_pod(body, home.kubelet_version) if home else counted
            except MALFORMED:
                with_unread_pods.add(body["spec"]["nodeName"])
                raise

        pods = list(self.inventory.parsed(parse, self._bound_pods(nodes() if narrow else None)))
        sees_all = self.inventory.sees_all_pods
        return [
            node if sees_all and node.name not in with_unread_pods else replace(node, all_pods_known=False)
            for node in with_pods(nodes().values(), pods)
        ]

    def _bound_pods(self, nodes: Collection[str] | None) -> Iterator[Body]:
        """Yields the pods of those nodes, or of all."""
        few = nodes is not None and len(nodes) <= _FEW_NODES
        for place in [f"spec.nodeName={name}" for name in nodes or ()] if few else ["spec.nodeName!="]:
            bodies = self.inventory.pods({"fieldSelector": place if self.finished_pods else f"{place},{UNFINISHED}"})
            yield from (body for body in bodies if nodes is None or body["spec"].get("nodeName") in nodes)

    def _note(self, pod: Body) -> None:
        metadata = pod["metadata"]
        labels, namespace, name = metadata.get("labels") or {}, metadata["namespace"], metadata["name"]
        if is_agent(labels):
            self._agents[pod["spec"]["nodeName"]].append(parse_agent_pod(pod))
        if covering := budgets_of(namespace, name, labels, self.listed_budgets):
            self._budgets[f"{namespace}/{name}"] = covering
        if self.keeps_origins:
            self._origins[f"{namespace}/{name}"] = parse_origin(pod)


def _nodes(inventory: Inventory, only: Sequence[str]) -> dict[str, ClusterNode]:
    named = map(inventory.node, filter(inventory.selected(), dict.fromkeys(only))) if only else None
    bodies = named or inventory.rest.items(NODES, {"labelSelector": inventory.selector})
    return {node.name: node for node in inventory.parsed(parse_node, bodies)}


def _topologies(
    inventory: Inventory, only: Collection[str], wanted: Callable[[str], bool], *, required: bool = False
) -> dict[str, Topology]:
    """Reads the wanted ones of the named objects, or else of all. One that is `required` must exist."""

    def get(node: str) -> Body | None:
        body = inventory.rest.get(f"{TOPOLOGIES_PATH}/{segment(node)}")
        if required and not body:
            raise ApiError(f"there is no {KIND} object named {node}; check the name, or run `nrt doctor`", 404)
        return body

    bodies = filter(None, map(get, dict.fromkeys(only))) if only else inventory.rest.items(TOPOLOGIES_PATH)
    found = inventory.parsed(parse_topology, (body for body in bodies if wanted(body["metadata"]["name"])))
    return {topology.node: topology for topology in found}


def _beside(read: Callable[[], T]) -> Callable[[], T]:
    """Begins to read in another thread. The function that it returns waits for the result."""
    pool = ThreadPoolExecutor(1)
    started = pool.submit(read)
    pool.shutdown(wait=False)
    return started.result
