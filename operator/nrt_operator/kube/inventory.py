"""What the commands read from a cluster. Each object is cut down to what is needed as soon as it arrives."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from fractions import Fraction
from functools import cache, partial
from http import HTTPStatus
from typing import TypeVar

from nrt_operator.core.cluster.agents import AgentPod, is_agent, parse_agent_pod, parse_agent_pool
from nrt_operator.core.cluster.budgets import DisruptionBudget, NamespaceBudgets, budgets_of, by_namespace, parse_budget
from nrt_operator.core.cluster.dra import NodeDevices, devices_by_node, parse_claim, parse_device_class, parse_slice
from nrt_operator.core.cluster.nodes import ClusterNode, parse_node, with_pods
from nrt_operator.core.cluster.origins import Origin, parse_origin
from nrt_operator.core.cluster.pod_specs import PriorityClass, parse_priority_class
from nrt_operator.core.cluster.requests import CountedPod, count_pod, is_resizing
from nrt_operator.core.cluster.schedulers import SCHEDULER_SELECTOR, OurScheduler, by_name, parse_scheduler
from nrt_operator.core.cluster.selection import Selection
from nrt_operator.core.planning.survey import Survey
from nrt_operator.core.planning.trust import Distrust
from nrt_operator.core.reports.allocations import Usage, add_up_usage
from nrt_operator.core.reports.refused_pods import was_refused
from nrt_operator.core.topology.reading import Topology, parse_topology
from nrt_operator.core.topology.refusal_record import RefusalRecord, event_name, read_record
from nrt_operator.core.values import errors, names
from nrt_operator.core.values.errors import ApiError, ParseError
from nrt_operator.kube.blocking_client import BlockingClient, Query
from nrt_operator.kube.client import OVERTAKEN, Body, ignoring
from nrt_operator.kube.events import events_path
from nrt_operator.kube.paths import pods_path, segment

T = TypeVar("T")

NODES = "/api/v1/nodes"
PODS = "/api/v1/pods"
UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"

CATCH_UP_SECONDS = 0.5

_FEW_OBJECTS = 100
_DRA_VERSIONS = ("v1", "v1beta2", "v1beta1")
_PRECONDITIONS = ("uid", "resourceVersion")
_FEW_NODES = 3  # Each list of pods costs the server about as much, however few it selects.
# A CRD with a looser schema than ours lets any shape through.
_MALFORMED = (ParseError, LookupError, TypeError, ValueError, AttributeError)


def not_found(kind: str, name: str, namespace: str) -> ApiError:
    message = f"there is no {kind} {name} in the namespace {namespace}"
    return ApiError(message, HTTPStatus.NOT_FOUND, flag_advice="pass -n, or -f for a manifest")


class _PodNotes:
    """What a survey keeps of each pod beyond its requests."""

    def __init__(self, budgets: NamespaceBudgets, origins: bool) -> None:
        self._by_namespace, self._keeps_origins = budgets, origins
        self.agents = defaultdict[str, list[AgentPod]](list)
        self.budgets: dict[str, list[DisruptionBudget]] = {}
        self.origins: dict[str, Origin] = {}

    def take(self, pod: Body) -> None:
        metadata = pod["metadata"]
        labels, namespace = metadata.get("labels") or {}, metadata["namespace"]
        if is_agent(labels):
            self.agents[pod["spec"]["nodeName"]].append(parse_agent_pod(pod))
        if covering := budgets_of(namespace, metadata["name"], labels, self._by_namespace):
            self.budgets[f"{namespace}/{metadata['name']}"] = covering
        if self._keeps_origins:
            self.origins[f"{namespace}/{metadata['name']}"] = parse_origin(pod)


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

    def nodes(self) -> list[ClusterNode]:
        """All the nodes, with their pods."""
        return self._with_pods(_beside(self._read_nodes, ()).result, False, lambda _: None, named=False)

    def survey(
        self, only: Sequence[str] = (), *, finished_pods: bool = False, budgets: bool = False, origins: bool = False
    ) -> Survey:
        """Reads the named nodes, or else all, with their pods and objects. The options add those parts of a survey."""
        notes = _PodNotes(self._budgets() if budgets else {}, origins)
        listing = _beside(self._read_topologies, only)
        nodes = self._with_pods(_beside(self._read_nodes, only).result, finished_pods, notes.take, named=bool(only))
        listed = listing.result()
        topologies = {node.name: listed[node.name] for node in nodes if node.name in listed}
        return self._survey(nodes, topologies, notes, finished_pods)

    def survey_objects(self, only: Sequence[str]) -> Survey:
        """Reads the named objects, or else all, with their nodes' pods. Of a Node it reads only the cordon."""
        cordons = _beside(
            self.names, NODES, "cordoned nodes aren't marked", {"fieldSelector": "spec.unschedulable=true"}
        )
        listing, notes = _beside(partial(self._read_topologies, only, required=True)), _PodNotes({}, origins=False)

        def read_nodes() -> list[ClusterNode]:
            topologies, cordoned = listing.result(), cordons.result()
            return [ClusterNode(name, {}, cordoned=name in cordoned) for name in topologies]

        nodes = self._with_pods(read_nodes, True, notes.take, named=bool(only))
        return self._survey(nodes, listing.result(), notes, True)

    def node(self, name: str) -> Body:
        if body := self.rest.get(f"{NODES}/{segment(name)}"):
            return body
        raise ApiError(f"there is no node {name}", 404)

    def pod(self, namespace: str, name: str) -> Body:
        if body := self.rest.get(f"{pods_path(namespace)}/{segment(name)}"):
            return body
        raise not_found("pod", name, namespace)

    def refusal_record(self, pod: Body) -> RefusalRecord | None:
        """What the zones had free when the kubelet refused the pod, if it did and the agent's Event is still there."""
        if not was_refused(count_pod(pod)):
            return None
        metadata = pod["metadata"]
        with ignoring(HTTPStatus.FORBIDDEN):
            event = self.rest.get(f"{events_path(metadata['namespace'])}/{event_name(metadata['uid'])}")
            return next(self.parsed(read_record, [event] if event else []), None)
        self.warn("you may not read Events, so the zones' figures at the time of the refusal are left out")
        return None

    def waiting_pods(self, namespace: str | None) -> Iterator[Body]:
        """The pods without a node, in one namespace or in all. A stand-in is no workload, and is left out."""
        query = {"fieldSelector": "spec.nodeName=,status.phase=Pending", "labelSelector": f"!{names.STAND_IN_LABEL}"}
        return self.rest.items(pods_path(namespace), query) if namespace else self._visible_pods(query)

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
                slices = self.optional(parse_slice, f"{root}/resourceslices", "DRA devices are left out")
            except ApiError as error:
                if error.status == HTTPStatus.NOT_FOUND:
                    continue
                raise
            if not slices:
                return None if slices is None else devices_by_node((), (), ())
            claims = self.optional(parse_claim, f"{root}/resourceclaims", "which DRA devices are free isn't known")
            classes = self.optional(parse_device_class, f"{root}/deviceclasses", "DRA devices are left out")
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
        with ignoring(*OVERTAKEN):
            self.rest.delete(f"{names.TOPOLOGIES_PATH}/{metadata['name']}", options)
            return True
        return False

    def agents(self) -> list[AgentPod]:
        """All the agents' pods, or an error, because `prune` deletes the objects of nodes that have none."""
        return list(map(parse_agent_pod, self.rest.items(PODS, {"labelSelector": names.AGENT_POD_SELECTOR})))

    def agent_selections(self) -> list[Selection]:
        """The nodes that each DaemonSet of the agent is meant for."""
        query, lack = {"labelSelector": names.AGENT_POD_SELECTOR}, "every Linux node is expected to have an agent"
        return self.optional(parse_agent_pool, "/apis/apps/v1/daemonsets", lack, query) or []

    def schedulers(self, *, quiet: bool) -> dict[str, OurScheduler] | None:
        """The chart's schedulers, by name. None if their pods may not be read."""
        # From the server's cache, or it may read every pod from etcd to find these few.
        query = {"labelSelector": SCHEDULER_SELECTOR, "resourceVersion": "0"}
        pods = self.optional(
            parse_scheduler, PODS, "" if quiet else "it isn't known whether the chart's scheduler runs", query
        )
        if pods is None:
            return None
        lack = "" if quiet else "a scheduler of the chart that has no pod is known only by the default name"
        planned = [] if pods else self.optional(parse_scheduler, "/apis/apps/v1/deployments", lack, query)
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

    def optional(
        self,
        parse: Callable[[Body], T],
        path: str,
        lack: str,
        query: Query | None = None,
        *,
        metadata_only: bool = False,
    ) -> list[T] | None:
        """Reads a list, or returns None if it is forbidden. It then warns of `lack`: what that does to the answer."""
        with ignoring(HTTPStatus.FORBIDDEN):
            return list(self.parsed(parse, self.rest.items(path, query, metadata_only=metadata_only)))
        if lack:
            self.warn(f"you may not list all {path.rpartition('/')[2]}, so {lack}")
        return None

    def names(self, path: str, lack: str, query: Query | None = None) -> set[str]:
        """The names in a list, or none and a warning if it is forbidden."""
        return set(self.optional(lambda body: body["metadata"]["name"], path, lack, query, metadata_only=True) or ())

    def priority_classes(self) -> list[PriorityClass]:
        path, lack = "/apis/scheduling.k8s.io/v1/priorityclasses", "it isn't known what a new pod would preempt"
        return self.optional(parse_priority_class, path, lack) or []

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

    def _survey(
        self, nodes: Sequence[ClusterNode], topologies: Mapping[str, Topology], notes: _PodNotes, finished_pods: bool
    ) -> Survey:
        """Completes a survey. An object that lags behind its pods gets a moment to catch up, and is read again."""
        if (dra := self.dra_devices()) is not None:
            nodes = [replace(node, dra=dra[node.name]) for node in nodes]
        survey = Survey(nodes, topologies, notes.agents if self.sees_all_pods else None, notes.budgets, notes.origins)
        if not (lagging := [node for node in nodes if survey.distrust(node) is Distrust.BEHIND]):
            return survey
        time.sleep(CATCH_UP_SECONDS)
        fresh = {node.name: node for node in self._with_pods(lambda: lagging, finished_pods, notes.take, named=True)}
        newer = self._read_topologies(fresh if len(fresh) <= _FEW_OBJECTS else ())
        topologies = {name: newer.get(name, found) if name in fresh else found for name, found in topologies.items()}
        return replace(survey, nodes=[fresh.get(node.name, node) for node in nodes], topologies=topologies)

    def _read_topologies(self, only: Collection[str], *, required: bool = False) -> dict[str, Topology]:
        """Reads the named objects, or else all. Unless they are `required`, it leaves out those that don't exist."""
        get, selected = self._required_topology if required else self._topology, self._selected()
        bodies = filter(None, map(get, dict.fromkeys(only))) if only else self.rest.items(names.TOPOLOGIES_PATH)
        found = self.parsed(parse_topology, (body for body in bodies if selected(body["metadata"]["name"])))
        return {topology.node: topology for topology in found}

    def _read_nodes(self, only: Sequence[str]) -> list[ClusterNode]:
        named = map(self.node, filter(self._selected(), dict.fromkeys(only))) if only else None
        return list(self.parsed(parse_node, named or self.rest.items(NODES, self._query)))

    def _with_pods(
        self,
        read_nodes: Callable[[], Sequence[ClusterNode]],
        finished_pods: bool,
        note: Callable[[Body], None],
        *,
        named: bool,
    ) -> list[ClusterNode]:
        """Adds the nodes' pods. A whole cluster's are read without waiting for the nodes, as they take the longest."""
        versions = cache(lambda: {node.name: node.kubelet_version for node in read_nodes()})
        with_unread_pods = set()

        def parse(body: Body) -> CountedPod:
            try:
                note(body)
                counted = count_pod(body)
                return (
                    count_pod(body, versions().get(counted.node or "", ())) if is_resizing(counted, body) else counted
                )
            except _MALFORMED:
                with_unread_pods.add(body["spec"]["nodeName"])
                raise

        bodies = self._bound_pods(versions() if named or self._query["labelSelector"] else None, finished_pods)
        pods = list(self.parsed(parse, bodies))
        return [
            node if self.sees_all_pods and node.name not in with_unread_pods else replace(node, all_pods_known=False)
            for node in with_pods(read_nodes(), pods)
        ]

    def _bound_pods(self, nodes: Collection[str] | None, finished: bool) -> Iterator[Body]:
        """Yields the pods of those nodes, or of all."""
        few = nodes is not None and len(nodes) <= _FEW_NODES
        for place in [f"spec.nodeName={name}" for name in nodes or ()] if few else ["spec.nodeName!="]:
            bodies = self._visible_pods({"fieldSelector": place if finished else f"{place},{UNFINISHED}"})
            yield from (body for body in bodies if nodes is None or body["spec"].get("nodeName") in nodes)

    def _visible_pods(self, query: Query) -> Iterator[Body]:
        """The pods that the user may list: those of all namespaces, or else of their own, or else none."""
        if self.sees_all_pods:
            with ignoring(HTTPStatus.FORBIDDEN):
                yield from self.rest.items(PODS, query)
                return
            self.sees_all_pods = False
        with ignoring(HTTPStatus.FORBIDDEN):
            yield from self.rest.items(pods_path(self.namespace), query)
            self.warn(f"you may list pods only in {self.namespace}, so other namespaces' pods are left out")
            return
        self.warn(f"you may not list pods, not even in the namespace {self.namespace}, so all pods are left out")

    def _budgets(self) -> NamespaceBudgets:
        lack = "an eviction may be forbidden without a word of it here"
        return by_namespace(self.optional(parse_budget, "/apis/policy/v1/poddisruptionbudgets", lack) or ())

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


def _beside(read: Callable[..., T], *arguments: object) -> Future[T]:
    """Reads in another thread, so that the server prepares two lists at once."""
    pool = ThreadPoolExecutor(1)
    started = pool.submit(read, *arguments)
    pool.shutdown(wait=False)
    return started
