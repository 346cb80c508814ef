"""Questions to a cluster."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from os import PathLike, fspath

from nrt_operator.api.allocations import Allocation, present_group
from nrt_operator.api.capacity import Capacity, measure
from nrt_operator.api.doctor import Checkup, check_up
from nrt_operator.api.explanations import Explanation, WaitingPods, present_outlook
from nrt_operator.api.manifests import Manifest, bundle_of
from nrt_operator.api.questions import Question, listed, require_among
from nrt_operator.api.zones import NodeZones, Occupancy, present_occupancy, present_zones
from nrt_operator.core.cluster.manifests import template_of_limits
from nrt_operator.core.planning.trust import find_distrust
from nrt_operator.core.reports.allocations import FIGURES, LEVELS, group_entries, list_entries
from nrt_operator.core.reports.findings import CHECKS, CacheSettings
from nrt_operator.core.reports.pending import as_recreated, sort_alike
from nrt_operator.core.topology.fingerprint import EXCLUSIVE_RULES, INFORMER_MODES
from nrt_operator.core.values.errors import ParseError
from nrt_operator.kube.blocking_client import BlockingClient
from nrt_operator.kube.inventory import Inventory
from nrt_operator.kube.login import log_in
from nrt_operator.kube.surveys import read_nodes, survey_objects
from nrt_operator.kube.workloads import complete_templates, evicted_pods, find_named, with_live_pods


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
    login = log_in(path, context, as_user=as_user, as_groups=listed(as_groups), request_timeout=request_timeout)
    with closing(BlockingClient(login, progress)) as client:
        yield Cluster(client, selector, namespace or login.namespace)


class Cluster:
    """A connection to a cluster, from `connect`. Several threads can share it.

    Each call reads afresh, blocks until its answer is complete, and writes nothing. `nodes` limits a call to the nodes
    of those names. `scheduler` says what kind the pod's scheduler is, for one that the chart didn't install:
    `stock`, `plugin` or `extender`. `add_nodes` supposes that many more empty nodes like each one that it names.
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
        survey = survey_objects(self._inventory(), listed(nodes))
        return [present_zones(survey.topologies[node.name], node, survey.distrust(node)) for node in survey.nodes]

    def watch_zones(self, nodes: Sequence[str] = ()) -> Iterator[tuple[str, NodeZones | None]]:
        """Yields each node's name and zones, and again whenever its object changes. None means that it was deleted.

        It reads only the objects, so it shows no DRA device, no cordon and no figures that lag behind the pods.
        """
        for name, found in self._inventory().follow_topologies(listed(nodes)):
            yield name, present_zones(found, None, find_distrust(found, (), behind=False)) if found else None

    def holders(self, nodes: Sequence[str] = ()) -> list[Occupancy]:
        """Which container holds what in which zone."""
        survey = survey_objects(self._inventory(), listed(nodes))
        return [present_occupancy(survey.topologies[node.name], node, survey.distrust(node)) for node in survey.nodes]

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
        require_among("a level", listed(group_by), LEVELS)
        require_among("the figure to sort by", [sort_by] if sort_by else [], FIGURES)
        namespaces = listed(namespaces)
        inventory = self._inventory(namespaces[0] if namespaces else None)
        entries = list_entries(read_nodes(inventory), namespaces, listed(resources), inventory.usage() if usage else {})
        return list(map(present_group, group_entries(entries, listed(group_by), sort_by, zeros)))

    def doctor(
        self,
        *,
        ignore: Sequence[str] = (),
        scheduler: str | None = None,
        informer_mode: str = "Dedicated",
        exclusive_resources_rule: str = "released",
    ) -> Checkup:
        """What is missing, stale or misconfigured. The last two arguments are settings of a caching scheduler."""
        require_among("a check", listed(ignore), CHECKS)
        require_among("the informer mode", [informer_mode], INFORMER_MODES)
        require_among("the rule", [exclusive_resources_rule], EXCLUSIVE_RULES)
        return check_up(
            self._inventory(), scheduler, CacheSettings(informer_mode, exclusive_resources_rule), listed(ignore)
        )

    def explain(
        self,
        manifest: Manifest,
        *,
        nodes: Sequence[str] = (),
        scheduler: str | None = None,
        make_room: bool = False,
        add_nodes: Mapping[str, int] | None = None,
    ) -> list[Explanation]:
        """Places all the manifest's pods together, and gives one explanation for each pod or pod template.

        A workload that is in the cluster already is judged as its rollout.
        """
        inventory, bundle = self._inventory(), bundle_of(manifest)
        templates = with_live_pods(inventory, complete_templates(inventory, bundle))
        found = Question(nodes, scheduler, add_nodes, make_room).place(
            inventory, templates, complete=not bundle.skipped
        )
        return list(map(present_outlook, found))

    def explain_named(
        self,
        name: str,
        namespace: str | None = None,
        *,
        nodes: Sequence[str] = (),
        scheduler: str | None = None,
        make_room: bool = False,
        add_nodes: Mapping[str, int] | None = None,
    ) -> Explanation:
        """Explains a pod in the cluster, or a workload such as `deploy/web`."""
        inventory = self._inventory(namespace)
        (found,) = Question(nodes, scheduler, add_nodes, make_room).place(inventory, [find_named(inventory, name)])
        return present_outlook(found)

    def explain_pending(
        self,
        namespace: str | None = None,
        *,
        all_namespaces: bool = False,
        nodes: Sequence[str] = (),
        scheduler: str | None = None,
        make_room: bool = False,
        add_nodes: Mapping[str, int] | None = None,
    ) -> list[WaitingPods]:
        """Places the pods that have no node together. Those that are alike share one explanation."""
        inventory = self._inventory(namespace)
        queue = sort_alike(inventory.waiting_pods(None if all_namespaces else inventory.namespace), queued=True)
        return Question(nodes, scheduler, add_nodes, make_room).place_alike(inventory, queue)

    def explain_drain(
        self,
        drained: Sequence[str],
        *,
        nodes: Sequence[str] = (),
        scheduler: str | None = None,
        make_room: bool = False,
        add_nodes: Mapping[str, int] | None = None,
    ) -> list[WaitingPods]:
        """Places the pods of the drained nodes on the others. DaemonSet and static pods stay."""
        inventory, drained = self._inventory(), listed(drained)
        queue = sort_alike(map(as_recreated, evicted_pods(inventory, drained)), queued=False)
        return Question(nodes, scheduler, add_nodes, make_room, drained).place_alike(inventory, queue)

    def capacity(
        self,
        manifest: Manifest | None = None,
        *,
        name: str | None = None,
        resources: Mapping[str, str | int] | None = None,
        tolerations: Sequence[Mapping[str, str]] = (),
        scheduler: str | None = None,
        add_nodes: Mapping[str, int] | None = None,
    ) -> list[Capacity]:
        """Counts how many more fit of each pod in the manifest, each one alone.

        In place of a manifest, `name` takes a pod or a workload in the cluster, and `resources` the limits of one
        container. `tolerations` are added to the pod's.
        """
        inventory = self._inventory()
        match manifest, name, resources:
            case _, None, None if manifest is not None:
                templates = complete_templates(inventory, bundle_of(manifest))
            case None, str(), None:
                templates = [find_named(inventory, name)]
            case None, None, Mapping():
                templates = [template_of_limits(resources)]
            case _:
                raise ParseError("capacity() takes one of a manifest, a name and resources")
        templates = [template.tolerating(tolerations) for template in templates]
        _, explanations = Question((), scheduler, add_nodes).explain(inventory, templates)
        return [measure(explanation, resources or ()) for explanation in explanations]

    def _inventory(self, namespace: str | None = None) -> Inventory:
        """A reader for one call. Calls share only the connection and the warnings."""
        return Inventory(self._client, self._selector, namespace or self._namespace, self._warnings.setdefault)
