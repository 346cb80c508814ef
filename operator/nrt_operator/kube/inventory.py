"""What the commands read from a cluster. Each object is cut down to what is needed as soon as it arrives."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import TypeVar
from urllib.parse import quote

from nrt_operator.core.cluster.agents import AgentPod, parse_agent_pod
from nrt_operator.core.cluster.allocations import Usage
from nrt_operator.core.cluster.nodes import ClusterNode, parse_node, with_pods
from nrt_operator.core.cluster.requests import CountedPod, count_pod, total
from nrt_operator.core.cluster.topology import Topology, parse_topology
from nrt_operator.core.values import names
from nrt_operator.core.values.errors import ApiError, ParseError
from nrt_operator.core.values.quantity import parse_amounts
from nrt_operator.kube.blocking_client import BlockingClient
from nrt_operator.kube.client import Body

T = TypeVar("T")

NODES = "/api/v1/nodes"
PODS = "/api/v1/pods"

_UNFINISHED = ",status.phase!=Succeeded,status.phase!=Failed"
_PRECONDITIONS = ("uid", "resourceVersion")
_FEW_NODES = 3  # Each list of pods costs the server about as much, however few it selects.


def pods_path(namespace: str) -> str:
    return f"/api/v1/namespaces/{quote(namespace, safe='')}/pods"


class Inventory:
    """The nodes that match a label selector, or all of them."""

    def __init__(self, rest: BlockingClient, selector: str | None = None) -> None:
        self.rest = rest
        self._query = {"labelSelector": selector}

    def nodes(self, *, finished_pods: bool = False) -> list[ClusterNode]:
        nodes = list(_parsed(parse_node, self.rest.items(NODES, self._query)))
        return with_pods(nodes, self.pods([node.name for node in nodes], finished=finished_pods))

    def pods(self, nodes: Collection[str], *, finished: bool = False) -> Iterator[CountedPod]:
        """Those that are bound to the nodes."""
        places = [f"spec.nodeName={name}" for name in nodes] if len(nodes) <= _FEW_NODES else ["spec.nodeName!="]
        wanted = set(nodes)
        for place in places:
            bodies = self.rest.items(PODS, {"fieldSelector": place + ("" if finished else _UNFINISHED)})
            yield from _parsed(count_pod, (each for each in bodies if each["spec"].get("nodeName") in wanted))

    def pod(self, namespace: str, name: str) -> Body:
        if body := self.rest.get(f"{pods_path(namespace)}/{quote(name, safe='')}"):
            return body
        raise ApiError(f"there is no pod {name} in the namespace {namespace}; pass -n, or -f for a manifest", 404)

    def topologies(self, nodes: Iterable[str] = ()) -> Iterator[Topology]:
        """Of the named nodes, or else of all."""
        bodies = map(self._topology, dict.fromkeys(nodes)) if nodes else self.rest.items(names.TOPOLOGIES_PATH)
        selected = self._selected()
        return _parsed(parse_topology, (each for each in bodies if selected(each["metadata"]["name"])))

    def follow_topologies(self, nodes: Collection[str]) -> Iterator[tuple[str, Topology | None]]:
        """Each node's object, again and again for ever. None means that it was deleted."""
        query = {"fieldSelector": f"metadata.name={next(iter(nodes))}" if len(nodes) == 1 else None}
        present: set[str] = set()
        while True:
            selected = self._selected()
            for name, body in self.rest.follow(names.TOPOLOGIES_PATH, query, present):
                if selected(name) and (name in nodes or not nodes):
                    yield name, next(_parsed(parse_topology, [body])) if body else None
            time.sleep(1)  # A server that ends every watch at once must not be asked in a tight loop.

    def our_objects(self) -> list[Body]:
        """The metadata of the objects that have this operator's label."""
        query, selected = {"labelSelector": f"{names.MANAGED_BY_LABEL}={names.MANAGED_BY}"}, self._selected()
        found = (each["metadata"] for each in self.rest.items(names.TOPOLOGIES_PATH, query, metadata_only=True))
        return [{key: each[key] for key in ("name", *_PRECONDITIONS)} for each in found if selected(each["name"])]

    def delete_unchanged(self, metadata: Body) -> bool:
        """False if the object has been changed or deleted since it was listed."""
        options = {"preconditions": {key: metadata[key] for key in _PRECONDITIONS}}
        try:
            self.rest.delete(f"{names.TOPOLOGIES_PATH}/{metadata['name']}", options)
        except ApiError as error:
            if error.status in (404, 409):
                return False
            raise
        return True

    def agents(self) -> list[AgentPod]:
        return list(map(parse_agent_pod, self.rest.items(PODS, {"labelSelector": names.AGENT_POD_SELECTOR})))

    def usage(self) -> Usage:
        try:
            return {
                (each["metadata"]["namespace"], each["metadata"]["name"]): total(
                    parse_amounts(container.get("usage")) for container in each.get("containers") or ()
                )
                for each in self.rest.items("/apis/metrics.k8s.io/v1beta1/pods")
            }
        except ApiError as error:
            if error.status in (404, 503):
                raise ApiError("the metrics API doesn't answer; install metrics-server, or leave out -u") from error
            raise

    def overhead(self, runtime_class: str) -> Body:
        """What the API server adds to a new pod of the class."""
        body = self.rest.get(f"/apis/node.k8s.io/v1/runtimeclasses/{quote(runtime_class, safe='')}")
        if body is None:
            raise ApiError(f"there is no RuntimeClass {runtime_class}; create it, or correct runtimeClassName", 404)
        return dict((body.get("overhead") or {}).get("podFixed") or {})

    def _topology(self, node: str) -> Body:
        if body := self.rest.get(f"{names.TOPOLOGIES_PATH}/{quote(node, safe='')}"):
            return body
        raise ApiError(f"there is no {names.KIND} object named {node}; check the name, or run `nrt doctor`", 404)

    def _selected(self) -> Callable[[str], bool]:
        """The objects don't carry their nodes' labels."""
        if not self._query["labelSelector"]:
            return lambda _: True
        matching = {each["metadata"]["name"] for each in self.rest.items(NODES, self._query, metadata_only=True)}
        return lambda name: name in matching


def _parsed(parse: Callable[[Body], T], bodies: Iterable[Body]) -> Iterator[T]:
    for body in bodies:
        try:
            yield parse(body)
        except ParseError as error:
            raise ParseError(f"can't read the object {body['metadata']['name']}: {error}") from error
