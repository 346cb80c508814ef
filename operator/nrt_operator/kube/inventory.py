"""What the commands read from a cluster. Each object is cut down to what is needed as soon as it arrives."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from http import HTTPStatus
from typing import TypeVar

from nrt_operator.core.cluster.agents import AgentPod, is_agent, parse_agent_pod
from nrt_operator.core.cluster.budgets import DisruptionBudget, parse_budget
from nrt_operator.core.cluster.dra import NodeDevices, devices_by_node, parse_claim, parse_device_class, parse_slice
from nrt_operator.core.cluster.nodes import ClusterNode, parse_node, with_pods
from nrt_operator.core.cluster.requests import CountedPod, Version, count_pod
from nrt_operator.core.cluster.schedulers import SCHEDULER_SELECTOR, OurScheduler, by_name, parse_scheduler
from nrt_operator.core.cluster.selection import Selection, parse_selection
from nrt_operator.core.planning.survey import Survey
from nrt_operator.core.reports.allocations import Usage, add_up_usage
from nrt_operator.core.topology.reading import Topology, parse_topology
from nrt_operator.core.values import errors, names
from nrt_operator.core.values.errors import ApiError, ParseError
from nrt_operator.kube.blocking_client import BlockingClient, Query
from nrt_operator.kube.client import Body
from nrt_operator.kube.paths import pods_path, segment

T = TypeVar("T")

NODES = "/api/v1/nodes"
PODS = "/api/v1/pods"
UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"

_DRA_VERSIONS = ("v1", "v1beta2", "v1beta1")
_PRECONDITIONS = ("uid", "resourceVersion")
_FEW_NODES = 3  # Each list of pods costs the server about as much, however few it selects.
# A CRD with a looser schema than ours lets any shape through.
_MALFORMED = (ParseError, LookupError, TypeError, ValueError, AttributeError)


def not_found(kind: str, name: str, namespace: str) -> ApiError:
    message = f"there is no {kind} {name} in the namespace {namespace}"
    return ApiError(message, HTTPStatus.NOT_FOUND, flag_advice="pass -n, or -f for a manifest")


class Inventory:
    """A reader of the nodes that match a label selector, or of all, and of what is on them.

    What it can't read and can do without, it leaves out and tells `warn` of. If the user may not list all pods, it
    reads those in `namespace`.
    """

    def __init__(
        self, rest: BlockingClient, selector: str | None, namespace: str, warn: Callable[[str], object]
    ) -> None:
        self.rest, self.namespace, self.warn = rest, namespace, warn
        self.sees_all_pods = True
        self._query = {"labelSelector": selector}
        self._with_unread_pods: set[str] = set()

    def nodes(self) -> list[ClusterNode]:
        return self._nodes((), False, lambda _: None)

    def survey(self, only: Sequence[str] = (), *, finished_pods: bool = False, budgets: bool = False) -> Survey:
        """Of the named nodes, or else of all. It reads each pod once."""
        by_namespace, budgets_of, agents = self._budgets() if budgets else {}, {}, defaultdict(list)

        def note(pod: Body) -> None:
            metadata = pod["metadata"]
            labels, namespace = metadata.get("labels") or {}, metadata["namespace"]
            if is_agent(labels):
                agents[pod["spec"]["nodeName"]].append(parse_agent_pod(pod))
            if covering := [budget for budget in by_namespace.get(namespace, ()) if budget.covers(labels)]:
                budgets_of[f"{namespace}/{metadata['name']}"] = covering

        nodes, dra = self._nodes(only, finished_pods, note), self.dra_devices()
        wanted = {node.name for node in nodes}
        bodies = filter(None, map(self._topology, only)) if only else self.rest.items(names.TOPOLOGIES_PATH)
        topologies = self.parsed(parse_topology, (body for body in bodies if body["metadata"]["name"] in wanted))
        return Survey(
            nodes=nodes if dra is None else [replace(node, dra=dra[node.name]) for node in nodes],
            topologies={topology.node: topology for topology in topologies},
            agents=agents if self.sees_all_pods else None,
            budgets=budgets_of,
        )

    def pods(self, nodes: Collection[str], *, finished: bool = False) -> Iterator[CountedPod]:
        """The pods that are bound to the nodes."""
        return self._pods(dict.fromkeys(nodes, ()), finished, lambda _: None)

    def pod(self, namespace: str, name: str) -> Body:
        if body := self.rest.get(f"{pods_path(namespace)}/{segment(name)}"):
            return body
        raise not_found("pod", name, namespace)

    def waiting_pods(self, namespace: str | None) -> Iterator[Body]:
        """The pods without a node, in one namespace or in all."""
        query = {"fieldSelector": "spec.nodeName=,status.phase=Pending"}
        return self.rest.items(pods_path(namespace), query) if namespace else self._visible_pods(query)

    def topologies(self, nodes: Sequence[str]) -> Iterator[Topology]:
        """The objects of the named nodes, or else of all."""
        bodies = map(self._required_topology, dict.fromkeys(nodes)) if nodes else self.rest.items(names.TOPOLOGIES_PATH)
        selected = self._selected()
        return self.parsed(parse_topology, (body for body in bodies if selected(body["metadata"]["name"])))

    def follow_topologies(self, nodes: Collection[str]) -> Iterator[tuple[str, Topology | None]]:
        """Yields each node's object, and again at each change. None means that it was deleted."""
        wanted = [segment(name) for name in nodes]
        query = {"fieldSelector": f"metadata.name={wanted[0]}" if len(wanted) == 1 else None}
        present: set[str] = set()
        while True:
            selected = self._selected()
            for name, body in self.rest.follow(names.TOPOLOGIES_PATH, query, present):
                if selected(name) and (name in nodes or not nodes):
                    yield from ((name, found) for found in (self.parsed(parse_topology, [body]) if body else [None]))
            time.sleep(1)  # A server that ends every watch at once must not be asked in a tight loop.

    def dra_devices(self) -> Mapping[str, NodeDevices] | None:
        """DRA's devices by node, with an entry for any name. None if they may not be read."""
        for version in _DRA_VERSIONS:
            root = f"/apis/resource.k8s.io/{version}"
            try:
                slices = self._optional(parse_slice, f"{root}/resourceslices", "DRA devices are left out")
            except ApiError as error:
                if error.status == HTTPStatus.NOT_FOUND:
                    continue
                raise
            if not slices:
                return None if slices is None else devices_by_node((), (), ())
            claims = self._optional(parse_claim, f"{root}/resourceclaims", "which DRA devices are free isn't known")
            classes = self._optional(parse_device_class, f"{root}/deviceclasses", "DRA devices are left out")
            uses = (use for claim in claims or () for use in claim)
            return None if classes is None else devices_by_node(slices, uses, classes, claims is not None)
        return devices_by_node((), (), ())

    def our_objects(self) -> list[Body]:
        """The metadata of the objects that have this operator's label."""
        query, selected = {"labelSelector": f"{names.MANAGED_BY_LABEL}={names.MANAGED_BY}"}, self._selected()
        found = (body["metadata"] for body in self.rest.items(names.TOPOLOGIES_PATH, query, metadata_only=True))
        return [{key: data[key] for key in ("name", *_PRECONDITIONS)} for data in found if selected(data["name"])]

    def delete_unchanged(self, metadata: Body) -> bool:
        """Deletes the object, and says whether it did: not if it was changed or deleted since it was listed."""
        options = {"preconditions": {key: metadata[key] for key in _PRECONDITIONS}}
        try:
            self.rest.delete(f"{names.TOPOLOGIES_PATH}/{metadata['name']}", options)
        except ApiError as error:
            if error.status in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                return False
            raise
        return True

    def agents(self) -> list[AgentPod]:
        """All the agents' pods, or an error, because `prune` deletes the objects of nodes that have none."""
        return list(map(parse_agent_pod, self.rest.items(PODS, {"labelSelector": names.AGENT_POD_SELECTOR})))

    def agent_selections(self) -> list[Selection]:
        """The nodes that each DaemonSet of the agent is meant for."""
        return (
            self._optional(
                lambda body: parse_selection(body["spec"]["template"]["spec"]),
                "/apis/apps/v1/daemonsets",
                "every Linux node is expected to have an agent",
                {"labelSelector": names.AGENT_POD_SELECTOR},
            )
            or []
        )

    def schedulers(self) -> dict[str, OurScheduler] | None:
        """The chart's schedulers, by name. None if their pods may not be read."""
        query = {"labelSelector": SCHEDULER_SELECTOR}
        pods = self._optional(parse_scheduler, PODS, "it isn't known whether the chart's scheduler runs", query)
        if pods is None:
            return None
        lack = "a scheduler of the chart that has no pod is known only by the default name"
        planned = [] if pods else self._optional(parse_scheduler, "/apis/apps/v1/deployments", lack, query)
        return by_name([*pods, *(planned or ())])

    def usage(self) -> Usage:
        def parse(body: Body) -> tuple[tuple[str, str], Mapping[str, Fraction]]:
            used = add_up_usage(container.get("usage") or {} for container in body.get("containers") or ())
            return (body["metadata"]["namespace"], body["metadata"]["name"]), used

        scope = "" if self.sees_all_pods else f"/namespaces/{segment(self.namespace)}"
        try:
            return dict(self.parsed(parse, self.rest.items(f"/apis/metrics.k8s.io/v1beta1{scope}/pods")))
        except ApiError as error:
            if error.status in (HTTPStatus.NOT_FOUND, HTTPStatus.SERVICE_UNAVAILABLE):
                raise ApiError(
                    "the metrics API doesn't answer; install metrics-server", flag_advice="or leave out -u"
                ) from error
            raise

    def runtime_class(self, name: str) -> Body:
        if body := self.rest.get(f"/apis/node.k8s.io/v1/runtimeclasses/{segment(name)}"):
            return body
        raise ApiError(f"there is no RuntimeClass {name}; create it, or correct runtimeClassName", 404)

    def parsed(self, parse: Callable[[Body], T], bodies: Iterable[Body]) -> Iterator[T]:
        """Parses each object. A malformed one gives a warning, and doesn't keep the others from being read."""
        for body in bodies:
            try:
                found = parse(body)
            except _MALFORMED as error:
                cause = error if isinstance(error, ParseError) else f"it is malformed ({errors.quote(error)})"
                self.warn(f"left out the object {body['metadata']['name']}: {cause}")
            else:
                yield found

    def _nodes(self, only: Sequence[str], finished_pods: bool, note: Callable[[Body], None]) -> list[ClusterNode]:
        named = map(self._node, filter(self._selected(), dict.fromkeys(only))) if only else None
        nodes = list(self.parsed(parse_node, named or self.rest.items(NODES, self._query)))
        self._with_unread_pods.clear()
        nodes = with_pods(nodes, self._pods({node.name: node.kubelet_version for node in nodes}, finished_pods, note))
        unsure = self._with_unread_pods if self.sees_all_pods else {node.name for node in nodes}
        return [replace(node, all_pods_known=False) if node.name in unsure else node for node in nodes]

    def _pods(self, nodes: Mapping[str, Version], finished: bool, note: Callable[[Body], None]) -> Iterator[CountedPod]:
        def parse(body: Body) -> CountedPod:
            try:
                note(body)
                return count_pod(body, nodes[body["spec"]["nodeName"]])
            except _MALFORMED:
                self._with_unread_pods.add(body["spec"]["nodeName"])
                raise

        for place in [f"spec.nodeName={name}" for name in nodes] if len(nodes) <= _FEW_NODES else ["spec.nodeName!="]:
            bodies = self._visible_pods({"fieldSelector": place if finished else f"{place},{UNFINISHED}"})
            yield from self.parsed(parse, (body for body in bodies if body["spec"].get("nodeName") in nodes))

    def _visible_pods(self, query: Query) -> Iterator[Body]:
        """The pods that the user may list: those of all namespaces, or else of their own, or else none."""
        if self.sees_all_pods:
            with _unless_forbidden():
                yield from self.rest.items(PODS, query)
                return
            self.sees_all_pods = False
        with _unless_forbidden():
            yield from self.rest.items(pods_path(self.namespace), query)
            self.warn(f"you may list pods only in {self.namespace}, so other namespaces' pods are left out")
            return
        self.warn(f"you may not list pods, not even in the namespace {self.namespace}, so all pods are left out")

    def _budgets(self) -> dict[str, list[DisruptionBudget]]:
        by_namespace = defaultdict(list)
        lack = "an eviction may be forbidden without a word of it here"
        for budget in self._optional(parse_budget, "/apis/policy/v1/poddisruptionbudgets", lack) or ():
            by_namespace[budget.namespace].append(budget)
        return by_namespace

    def _optional(self, parse: Callable[[Body], T], path: str, lack: str, query: Query | None = None) -> list[T] | None:
        """Reads a list, or warns and returns None if it is forbidden. `lack` says what that does to the answer."""
        with _unless_forbidden():
            return list(self.parsed(parse, self.rest.items(path, query)))
        self.warn(f"you may not list all {path.rpartition('/')[2]}, so {lack}")
        return None

    def _node(self, name: str) -> Body:
        if body := self.rest.get(f"{NODES}/{segment(name)}"):
            return body
        raise ApiError(f"there is no node {name}", 404)

    def _topology(self, node: str) -> Body | None:
        return self.rest.get(f"{names.TOPOLOGIES_PATH}/{segment(node)}")

    def _required_topology(self, node: str) -> Body:
        if body := self._topology(node):
            return body
        raise ApiError(f"there is no {names.KIND} object named {node}; check the name, or run `nrt doctor`", 404)

    def _selected(self) -> Callable[[str], bool]:
        """A test of whether the node of some name matches the selector. The objects don't carry its labels."""
        if not self._query["labelSelector"]:
            return lambda _: True
        matching = {body["metadata"]["name"] for body in self.rest.items(NODES, self._query, metadata_only=True)}
        return lambda name: name in matching


@contextmanager
def _unless_forbidden() -> Iterator[None]:
    """Suppresses a 403, so that the code after the block runs."""
    try:
        yield
    except ApiError as error:
        if error.status != HTTPStatus.FORBIDDEN:
            raise
