"""Questions to a cluster."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from os import PathLike, fspath
from typing import NamedTuple, get_args

from nrt_operator.api.manifests import Manifest, templates_in
from nrt_operator.core.cluster.dra import DraStock
from nrt_operator.core.cluster.manifests import Template
from nrt_operator.core.cluster.occupancy import Occupancy, find_occupancy
from nrt_operator.core.cluster.requests import DEFAULT_SCHEDULER
from nrt_operator.core.cluster.schedulers import OurScheduler, SchedulerKind
from nrt_operator.core.reports.capacity import Capacity, measure, shape_of
from nrt_operator.core.reports.explanation import Explanation, explain_in
from nrt_operator.core.reports.pending import WaitingPods, explain_waiting, sort_alike
from nrt_operator.core.topology.reading import Topology
from nrt_operator.core.values.errors import ParseError, quote
from nrt_operator.kube.blocking_client import BlockingClient
from nrt_operator.kube.inventory import Inventory
from nrt_operator.kube.login import log_in
from nrt_operator.kube.workloads import find_named, with_runtime_class


class NodeZones(NamedTuple):
    """A node's zones, and the DRA devices in them."""

    topology: Topology
    dra: Sequence[DraStock]


@contextmanager
def connect(
    kubeconfig: str | PathLike[str] | None = None,
    context: str | None = None,
    *,
    selector: str | None = None,
    as_user: str | None = None,
    as_groups: Sequence[str] = (),
    request_timeout: float | None = None,
) -> Iterator["Cluster"]:
    """Logs in as kubectl does, or with the pod's service account. `selector` picks nodes by their labels."""
    path = None if kubeconfig is None else fspath(kubeconfig)
    login = log_in(path, context, as_user=as_user, as_groups=as_groups, request_timeout=request_timeout)
    with closing(BlockingClient(login)) as client:
        yield Cluster(Inventory(client, selector))


class Cluster:
    """A connection to a cluster, from `connect`. Each call reads afresh, blocks until it has, and writes nothing.

    `nodes` limits a call to the nodes of those names. `scheduler` says what kind the pod's scheduler is, for one that
    the chart didn't install.
    """

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory

    @property
    def warnings(self) -> list[str]:
        """What the answers so far had to leave out: malformed objects, and lists that the user may not read."""
        return list(self._inventory.warnings)

    def zones(self, nodes: Sequence[str] = ()) -> Iterator[NodeZones]:
        """Each node's figures, as they arrive."""
        dra = self._inventory.dra_devices()
        for topology in self._inventory.topologies(_listed(nodes)):
            yield NodeZones(topology, [] if dra is None else dra[topology.node].stocks(topology))

    def holders(self, nodes: Sequence[str] = ()) -> Iterator[Occupancy]:
        """Which container holds what in which zone."""
        topologies = {found.node: found for found in self._inventory.topologies(_listed(nodes))}
        pods = defaultdict(list)
        for counted in self._inventory.pods(topologies, finished=True):
            pods[counted.node].append(counted.pod)
        dra = self._inventory.dra_devices()
        for node, topology in topologies.items():
            yield find_occupancy(topology, pods[node], None if dra is None else dra[node])

    def explain(
        self,
        manifest: Manifest,
        *,
        nodes: Sequence[str] = (),
        scheduler: SchedulerKind | None = None,
        make_room: bool = False,
    ) -> list[Explanation]:
        """One explanation for each pod or pod template in the manifest."""
        templates = [with_runtime_class(self._inventory, template) for template in templates_in(manifest)]
        return self._explain(templates, nodes, scheduler, make_room)

    def explain_named(
        self,
        name: str,
        namespace: str | None = None,
        *,
        nodes: Sequence[str] = (),
        scheduler: SchedulerKind | None = None,
        make_room: bool = False,
    ) -> Explanation:
        """For a pod in the cluster, or a workload such as `deploy/web`."""
        template = find_named(self._inventory, name, self._work_in(namespace))
        return self._explain([template], nodes, scheduler, make_room)[0]

    def explain_pending(
        self,
        namespace: str | None = None,
        *,
        all_namespaces: bool = False,
        nodes: Sequence[str] = (),
        scheduler: SchedulerKind | None = None,
        make_room: bool = False,
    ) -> Iterator[WaitingPods]:
        """For the pods that have no node. Those that are alike share one explanation."""
        home = self._work_in(namespace)
        if queue := sort_alike(self._inventory.waiting_pods(None if all_namespaces else home)):
            ours = self._schedulers(alike.first for alike in queue)
            survey = self._inventory.survey(_listed(nodes), budgets=make_room)
            yield from explain_waiting(survey, queue, ours, _checked(scheduler), make_room)

    def capacity(
        self,
        manifest: Manifest | None = None,
        *,
        resources: Mapping[str, str | int] | None = None,
        scheduler: SchedulerKind | None = None,
    ) -> list[Capacity]:
        """How many more fit of each pod in the manifest, or of one container with these limits."""
        if manifest is not None and resources is None:
            return [measure(found) for found in self.explain(manifest, scheduler=scheduler)]
        if manifest is None and resources is not None:
            return [measure(found, resources) for found in self.explain([shape_of(resources)], scheduler=scheduler)]
        raise TypeError("capacity() takes either a manifest or resources")

    def _explain(
        self, templates: Sequence[Template], nodes: Sequence[str], scheduler: SchedulerKind | None, make_room: bool
    ) -> list[Explanation]:
        survey, ours = self._inventory.survey(_listed(nodes), budgets=make_room), self._schedulers(templates)
        return [explain_in(survey, template, ours, _checked(scheduler), make_room) for template in templates]

    def _schedulers(self, templates: Iterable[Template]) -> Mapping[str, OurScheduler] | None:
        named = {template.body["spec"].get("schedulerName") or DEFAULT_SCHEDULER for template in templates}
        return {} if named == {DEFAULT_SCHEDULER} else self._inventory.schedulers()

    def _work_in(self, namespace: str | None) -> str:
        self._inventory.namespace = namespace or self._inventory.rest.login.namespace
        return self._inventory.namespace


def _listed(nodes: Sequence[str]) -> Sequence[str]:
    """One name is a sequence of strings too."""
    return [nodes] if isinstance(nodes, str) else nodes


def _checked(scheduler: SchedulerKind | None) -> SchedulerKind | None:
    if scheduler not in (None, *get_args(SchedulerKind)):
        raise ParseError(f"the scheduler's kind is {quote(scheduler)}; it takes stock, plugin or extender")
    return scheduler
