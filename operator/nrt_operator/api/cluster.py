"""Questions to a cluster."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from os import PathLike, fspath
from typing import get_args

from nrt_operator.api.allocations import Allocation, present_group
from nrt_operator.api.doctor import Checkup, check_up
from nrt_operator.api.manifests import Manifest, bundle_of
from nrt_operator.api.zones import NodeZones, Occupancy, present_occupancy, present_zones
from nrt_operator.core.cluster.manifests import Template
from nrt_operator.core.cluster.occupancy import find_occupancy
from nrt_operator.core.cluster.requests import DEFAULT_SCHEDULER
from nrt_operator.core.cluster.schedulers import OurScheduler, SchedulerKind
from nrt_operator.core.reports.allocations import FIGURES, LEVELS, group_entries, list_entries
from nrt_operator.core.reports.capacity import Capacity, measure, shape_of
from nrt_operator.core.reports.explanation import Explanation, explain_in
from nrt_operator.core.reports.findings import CHECKS, Scheduler
from nrt_operator.core.reports.pending import WaitingPods, explain_waiting, sort_alike
from nrt_operator.core.topology.fingerprint import EXCLUSIVE_RULES, INFORMER_MODES
from nrt_operator.core.values.errors import ParseError, quote
from nrt_operator.kube.blocking_client import BlockingClient
from nrt_operator.kube.inventory import Inventory
from nrt_operator.kube.login import log_in
from nrt_operator.kube.workloads import complete_templates, find_named


@contextmanager
def connect(
    kubeconfig: str | PathLike[str] | None = None,
    context: str | None = None,
    *,
    namespace: str | None = None,
    selector: str | None = None,
    as_user: str | None = None,
    as_groups: Sequence[str] = (),
    request_timeout: float | None = None,
    progress: Callable[[str, int | None], None] | None = None,
) -> Iterator["Cluster"]:
    """Logs in as kubectl does, or with the pod's service account.

    `selector` picks nodes by their labels. `progress` is told a long list's path and how many of its objects have
    come, and then None when the next page is there.
    """
    path = None if kubeconfig is None else fspath(kubeconfig)
    login = log_in(path, context, as_user=as_user, as_groups=_listed(as_groups), request_timeout=request_timeout)
    with closing(BlockingClient(login, progress)) as client:
        yield Cluster(client, selector, namespace or login.namespace)


class Cluster:
    """A connection to a cluster, from `connect`. Several threads can share it.

    Each call reads afresh, blocks until its answer is complete, and writes nothing. `nodes` limits a call to the nodes
    of those names. `scheduler` says what kind the pod's scheduler is, for one that the chart didn't install.
    """

    def __init__(self, client: BlockingClient, selector: str | None, namespace: str) -> None:
        self._client, self._selector, self._namespace = client, selector, namespace
        self._warnings: dict[str, None] = {}  # An ordered set

    @property
    def warnings(self) -> list[str]:
        """What the answers so far had to leave out: malformed objects, and lists that the user may not read."""
        return list(self._warnings)

    def zones(self, nodes: Sequence[str] = ()) -> list[NodeZones]:
        """What is free in each zone of each node."""
        inventory = self._inventory()
        dra = inventory.dra_devices()
        topologies = inventory.topologies(_listed(nodes))
        return [present_zones(found, None if dra is None else dra[found.node], None) for found in topologies]

    def watch_zones(self, nodes: Sequence[str] = ()) -> Iterator[tuple[str, NodeZones | None]]:
        """Yields each node's name and zones, and again whenever its object changes. None means that it was deleted."""
        for name, found in self._inventory().follow_topologies(_listed(nodes)):
            yield name, present_zones(found, None, None) if found else None

    def holders(self, nodes: Sequence[str] = ()) -> list[Occupancy]:
        """Which container holds what in which zone."""
        inventory = self._inventory()
        topologies = {found.node: found for found in inventory.topologies(_listed(nodes))}
        pods = defaultdict(list)
        for counted in inventory.pods(topologies, finished=True):
            pods[counted.node].append(counted.pod)
        dra = inventory.dra_devices()
        return [
            present_occupancy(
                find_occupancy(topology, pods[node], None if dra is None else dra[node]), inventory.sees_all_pods, None
            )
            for node, topology in topologies.items()
        ]

    def allocations(
        self,
        group_by: Sequence[str] = ("resource", "node"),
        *,
        resources: Sequence[str] = (),
        namespaces: Sequence[str] = (),
        usage: bool = False,
        zeros: bool = False,
        sort_by: str | None = None,
    ) -> list[Allocation]:
        """What pods request from each node, in groups within groups.

        `resources` keeps those with one of the texts in their name. `usage` asks metrics-server too. `zeros` keeps the
        groups in which every figure is zero.
        """
        _require_among("a level", _listed(group_by), LEVELS)
        _require_among("the figure to sort by", [sort_by] if sort_by else [], FIGURES)
        namespaces = _listed(namespaces)
        inventory = self._inventory(namespaces[0] if namespaces else None)
        entries = list_entries(inventory.nodes(), namespaces, _listed(resources), inventory.usage() if usage else {})
        return list(map(present_group, group_entries(entries, _listed(group_by), sort_by, zeros)))

    def doctor(
        self,
        *,
        ignore: Sequence[str] = (),
        informer_mode: str = "Dedicated",
        exclusive_resources_rule: str = "released",
    ) -> Checkup:
        """What is missing, stale or misconfigured. The last two arguments are settings of a caching scheduler."""
        _require_among("a check", _listed(ignore), CHECKS)
        _require_among("the informer mode", [informer_mode], INFORMER_MODES)
        _require_among("the rule", [exclusive_resources_rule], EXCLUSIVE_RULES)
        return check_up(self._inventory(), Scheduler(informer_mode, exclusive_resources_rule), _listed(ignore))

    def explain(
        self,
        manifest: Manifest,
        *,
        nodes: Sequence[str] = (),
        scheduler: SchedulerKind | None = None,
        make_room: bool = False,
    ) -> list[Explanation]:
        """One explanation for each pod or pod template in the manifest."""
        inventory = self._inventory()
        return self._explain(inventory, complete_templates(inventory, bundle_of(manifest)), nodes, scheduler, make_room)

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
        inventory = self._inventory(namespace)
        return self._explain(inventory, [find_named(inventory, name)], nodes, scheduler, make_room)[0]

    def explain_pending(
        self,
        namespace: str | None = None,
        *,
        all_namespaces: bool = False,
        nodes: Sequence[str] = (),
        scheduler: SchedulerKind | None = None,
        make_room: bool = False,
    ) -> list[WaitingPods]:
        """For the pods that have no node. Those that are alike share one explanation."""
        inventory = self._inventory(namespace)
        if not (queue := sort_alike(inventory.waiting_pods(None if all_namespaces else inventory.namespace))):
            return []
        ours = _schedulers(inventory, (alike.first for alike in queue))
        survey = inventory.survey(_listed(nodes), budgets=make_room)
        return list(explain_waiting(survey, queue, ours, _checked(scheduler), make_room))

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
            return [
                measure(found, resources)
                for found in self._explain(self._inventory(), [shape_of(resources)], (), scheduler, False)
            ]
        raise ParseError("capacity() takes either a manifest or resources")

    def _explain(
        self,
        inventory: Inventory,
        templates: Sequence[Template],
        nodes: Sequence[str],
        scheduler: SchedulerKind | None,
        make_room: bool,
    ) -> list[Explanation]:
        survey, ours = inventory.survey(_listed(nodes), budgets=make_room), _schedulers(inventory, templates)
        return [explain_in(survey, template, ours, _checked(scheduler), make_room) for template in templates]

    def _inventory(self, namespace: str | None = None) -> Inventory:
        """A reader for one call. Calls share only the connection and the warnings."""
        return Inventory(self._client, self._selector, namespace or self._namespace, self._warnings.setdefault)


def _schedulers(inventory: Inventory, templates: Iterable[Template]) -> Mapping[str, OurScheduler] | None:
    named = {template.body["spec"].get("schedulerName") or DEFAULT_SCHEDULER for template in templates}
    return {} if named == {DEFAULT_SCHEDULER} else inventory.schedulers()


def _listed(names: Sequence[str]) -> list[str]:
    """The names as a list. A single string is one name, and not a sequence of letters."""
    return [names] if isinstance(names, str) else list(names)


def _require_among(what: str, given: Iterable[str], choices: Collection[str]) -> None:
    for value in given:
        if value not in choices:
            raise ParseError(f"{what} can't be {quote(value)}; it takes {', '.join(choices)}")


def _checked(scheduler: SchedulerKind | None) -> SchedulerKind | None:
    _require_among("the scheduler's kind", [scheduler] if scheduler else [], get_args(SchedulerKind))
    return scheduler
