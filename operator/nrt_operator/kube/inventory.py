"""What the commands read from a cluster. Each object is cut down to what is needed as soon as it arrives."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from fractions import Fraction
from http import HTTPStatus
from typing import TypeVar

from nrt_operator.core.cluster.agents import AgentPod, parse_agent_pod, parse_agent_pool
from nrt_operator.core.cluster.budgets import NamespaceBudgets, by_namespace, parse_budget
from nrt_operator.core.cluster.dra import NodeDevices, devices_by_node, parse_claim, parse_device_class, parse_slice
from nrt_operator.core.cluster.pod_specs import PriorityClass, parse_priority_class
from nrt_operator.core.cluster.requests import count_pod
from nrt_operator.core.cluster.schedulers import SCHEDULER_SELECTOR, OurScheduler, by_name, parse_scheduler
from nrt_operator.core.cluster.selection import Selection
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

_DRA_VERSIONS = ("v1", "v1beta2", "v1beta1")
_PRECONDITIONS = ("uid", "resourceVersion")
# A CRD with a looser schema than ours lets any shape through.
MALFORMED = (ParseError, LookupError, TypeError, ValueError, AttributeError)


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
        self.rest, self.selector, self.namespace, self.warn = rest, selector, namespace, warn
        self.sees_all_pods = True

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
        return self.rest.items(pods_path(namespace), query) if namespace else self.pods(query)

    def follow_topologies(self, nodes: Collection[str]) -> Iterator[tuple[str, Topology | None]]:
        """Yields each node's object, and again at each change. None means that it was deleted."""
        wanted = [segment(name) for name in nodes]
        query = {"fieldSelector": f"metadata.name={wanted[0]}" if len(wanted) == 1 else None}
        present: set[str] = set()
        while True:
            selected = self.selected()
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
        query, selected = {"labelSelector": f"{names.MANAGED_BY_LABEL}={names.MANAGED_BY}"}, self.selected()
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
            except MALFORMED as error:
                cause = error if isinstance(error, ParseError) else f"it is malformed ({errors.quote(error)})"
                self.warn(f"left out the object {body['metadata']['name']}: {cause}")
            else:
                yield found

    def pods(self, query: Query) -> Iterator[Body]:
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

    def budgets(self) -> NamespaceBudgets:
        lack = "an eviction may be forbidden without a word of it here"
        return by_namespace(self.optional(parse_budget, "/apis/policy/v1/poddisruptionbudgets", lack) or ())

    def selected(self) -> Callable[[str], bool]:
        """A test of whether the node of some name matches the selector. The objects don't carry its labels."""
        if not self.selector:
            return lambda _: True
        matching = self.rest.items(NODES, {"labelSelector": self.selector}, metadata_only=True)
        return {body["metadata"]["name"] for body in matching}.__contains__
