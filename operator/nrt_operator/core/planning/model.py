"""The model of a node, which answers every "what if this pod came, and those left?"."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from nrt_operator.core.accounting.snapshot import SINGLE_NUMA_NODE
from nrt_operator.core.admission.admit import admission_of, may_be_managed
from nrt_operator.core.admission.budget import Budget
from nrt_operator.core.admission.fit import Fit, cant_tell, combine
from nrt_operator.core.admission.kubelet import Kubelet, read_kubelet
from nrt_operator.core.admission.state import State, read_state
from nrt_operator.core.cluster.nodes import ClusterNode
from nrt_operator.core.cluster.occupancy import find_portions
from nrt_operator.core.cluster.requests import Amounts, CountedPod, Shape, exclusive_total, is_pinned, total
from nrt_operator.core.cluster.schedulers import SchedulerKind
from nrt_operator.core.planning import node_wide
from nrt_operator.core.planning.plugin_filter import filter_objection
from nrt_operator.core.planning.restarts import has_ample_memory, has_init_memory, killed_by_restart
from nrt_operator.core.planning.trust import LAGS, Distrust
from nrt_operator.core.topology.portions import Portion
from nrt_operator.core.topology.reading import Topology
from nrt_operator.core.values import names
from nrt_operator.core.values.quantity import scale_of
from nrt_operator.core.values.wording import some

ENDANGERS = "it would take memory that an init container needs again when the kubelet restarts"


class Possibility(NamedTuple):
    """One state that the kubelet may be in, and what the pods that were added hold in it."""

    state: State
    added: tuple[Portion, ...] = ()

    def without(self, pods: Collection[str], leaving: Sequence[Portion], staying: Sequence[Portion]) -> "Possibility":
        """Removes pods. `leaving` and `staying` are the portions of those that the object shows."""
        kept = tuple(portion for portion in self.added if portion.pod not in pods)
        gone = [*leaving, *(portion for portion in self.added if portion.pod in pods)]
        return Possibility(self.state.released(gone, chain(staying, kept)), kept)


@dataclass(frozen=True)
class _Published:
    """A node as the API shows it. All the models that are derived from it share what is read from it."""

    node: ClusterNode
    topology: Topology | None

    @cached_property
    def portions(self) -> tuple[Sequence[Portion], str | None]:
        """What each pod holds, and why that is incomplete if it is."""
        return find_portions(self.topology, [each.pod for each in self.node.pods]) if self.topology else ((), None)


@dataclass(frozen=True)
class NodeModel:
    """A node with its pods and its kubelet. It never changes: `with_pod` and `without` give new models."""

    node: ClusterNode  # With the pods that were added, and without those that were removed
    distrust: Distrust | None
    kubelet: Kubelet | None  # None if the node has no object with NUMA zones.
    possibilities: tuple[Possibility, ...]
    published: _Published
    added: frozenset[str] = frozenset()  # Pods, each as `namespace/name`
    removed: frozenset[str] = frozenset()  # Only pods that the API shows
    doubt: str | None = None  # Why the kubelet's state has been lost track of

    @classmethod
    def of(cls, node: ClusterNode, topology: Topology | None, distrust: Distrust | None = None) -> "NodeModel":
        published = _Published(node, topology)
        if topology is None or not topology.zones:
            return cls(node, distrust, None, (), published)
        return cls(node, distrust, read_kubelet(node, topology), (Possibility(read_state(topology)),), published)

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def topology(self) -> Topology | None:
        """The node's object. Its figures don't follow the pods that are added or removed: `available` does."""
        return self.published.topology

    @property
    def shown_pods(self) -> list[CountedPod]:
        """The live pods that the API shows, without those that were added or removed."""
        return [pod for pod in self.node.live_pods if pod.name not in self.added]

    def fit(self, pod: CountedPod, scheduler: SchedulerKind = "extender", copies: int = 1) -> Fit:
        """Tells whether a scheduler of that kind would send the pod here, and the kubelet would admit it."""
        return combine(self.admission(pod, copies), self.scheduling(pod, scheduler, copies))

    def admission(self, pod: CountedPod, copies: int = 1) -> Fit:
        """Tells whether the kubelet's resource managers would admit the pod, and where. It ignores node-wide room."""
        if not pod.shape.pinned or (self.kubelet is None and not may_be_managed(pod.pod, self.node.kubelet_version)):
            return Fit("yes", copies=copies)
        if self.kubelet is None:
            return cant_tell("the object has no NUMA zones" if self.topology else self.distrust or Distrust.NO_OBJECT)
        admission = admission_of(self.kubelet, pod.shape)
        if self.distrust and not (self.distrust in LAGS and admission.takes_nothing):
            return cant_tell(self.distrust)
        if self.doubt and not admission.takes_nothing:
            return cant_tell(self.doubt)
        fit = admission.judge(self.states, copies)
        if fit.answer == "no" and self._may_be_underestimated(fit):
            return cant_tell(f"by cautious estimates, {fit.message}", fit.shortages)
        return fit

    def scheduling(self, pod: CountedPod, scheduler: SchedulerKind, copies: int = 1) -> Fit:
        """Tells whether the pod passes what a scheduler of that kind checks beside the kubelet's admission."""
        fit = node_wide.count_requests(pod, self.node, copies, self.unclaimed)
        if fit.answer != "no" and scheduler == "plugin" and (objection := self.plugin_objection(pod)):
            return Fit("no", objection)
        if fit.answer != "no" and scheduler == "extender":
            return combine(fit, self.restart_safety(pod, fit.copies or 1))
        return fit

    def restart_safety(self, pod: CountedPod, copies: int = 1) -> Fit:
        """Tells whether the pod can be added with no further pod being killed when the kubelet restarts."""
        model = self
        for number in range(copies if self.may_endanger([pod], copies) else 0):
            copy = pod.named("", f"{pod.pod.name}#{number}")
            if (fuller := model.with_admitted(copy)) is None:
                break
            endangered = fuller.killed_by_restart - model.killed_by_restart
            if copy.name in endangered and (alone := self.emptied().with_admitted(copy)) and alone.killed_by_restart:
                endangered -= {copy.name}  # No node of this kind would do better.
            if endangered and number:
                return Fit("yes", copies=number)
            if endangered:
                others = sorted(endangered - {copy.name})
                return Fit("no", f"{ENDANGERS}, which would kill {some(others) or 'the pod itself'}")
            model = fuller
        return Fit("yes", copies=copies)

    def may_endanger(self, pods: Sequence[CountedPod], copies: int = 1) -> bool:
        """Whether so many copies of the pods could take memory that a restart needs, if they landed at their worst."""
        if not (self.has_init_memory or any(has_init_memory(each.pod) for each in pods)):
            return False
        new = total(exclusive_total(each.pod) for each in pods)
        running = (each.pod for each in self.node.live_pods)
        return not has_ample_memory(running, {name: size * copies for name, size in new.items()}, self.states)

    def plugin_objection(self, pod: CountedPod) -> str | None:
        """Tells why the scheduler's topology plugin would reject the node, if it would."""
        return filter_objection(pod, self.topology, self.node, self.available if self.added or self.removed else {})

    def with_pod(self, pod: CountedPod, scheduler: SchedulerKind = "extender") -> "NodeModel | None":
        """Gives the node with the pod added, or None unless it is sure to fit. Its name must be new to the node."""
        return self.with_admitted(pod) if self.scheduling(pod, scheduler).answer == "yes" else None

    def with_admitted(self, pod: CountedPod) -> "NodeModel | None":
        """Like `with_pod`, for a pod that is bound already, so that only the kubelet's managers have a say."""
        if self.admission(pod).answer != "yes":
            return None
        model = replace(self, node=replace(self.node, pods=[*self.node.pods, pod]), added=self.added | {pod.name})
        if self.kubelet is None or (admission := admission_of(self.kubelet, pod.shape)).takes_nothing:
            return model
        found: dict[Possibility, None] = {}
        budget = Budget()
        for state, added in self._now_or_soon:
            outcomes = admission.outcomes(state, pod.name, budget)
            found |= {Possibility(left, added + taken): None for left, taken in outcomes or ()}
            if outcomes is None:
                return replace(model, doubt="it depends on which CPUs or devices the pods before it are given")
        return replace(model, possibilities=tuple(found))

    def without(self, pods: Collection[str]) -> "NodeModel":
        """Gives the node once the pods, each `namespace/name`, have gone."""
        if not pods:
            return self
        pods = frozenset(pods)
        published = pods - self.added - self.removed
        removed, portions = self.removed | published, self.published.portions[0]
        leaving = [portion for portion in portions if portion.pod in published]
        staying = [portion for portion in portions if portion.pod not in removed]
        return replace(
            self,
            node=replace(self.node, pods=[each for each in self.node.pods if each.name not in pods]),
            possibilities=tuple(dict.fromkeys(each.without(pods, leaving, staying) for each in self.possibilities)),
            added=self.added - pods,
            removed=removed,
            doubt=self.doubt or self._why_release_is_unknown(published, leaving),
        )

    def emptied(self) -> "NodeModel":
        """Gives the node with no pod at all, and with a kubelet that is up."""
        node = replace(self.node, pods=(), all_pods_known=True, dra=self.node.dra and self.node.dra.emptied())
        topology = self.topology
        possibilities = (Possibility(read_state(topology, empty=True)),) if topology and self.kubelet else ()
        removed = frozenset({"", *(each.name for each in self.published.node.pods)})
        return NodeModel(
            node, None if topology else self.distrust, self.kubelet, possibilities, self.published, removed=removed
        )

    def with_less(self, losses: Mapping[str, Sequence[int]]) -> "NodeModel":
        """Gives the node with amounts taken from its free counts, as `State.free` lists them, by no pod."""

        def reduced(state: State) -> State:
            free = state.free()
            left = {
                name: [max(0, count - loss) for count, loss in zip(free[name], losses[name], strict=False)]
                + list(free[name][len(losses[name]) :])
                for name in losses.keys() & free.keys()
            }
            return state.with_free(left)

        possibilities = tuple(Possibility(reduced(state), added) for state, added in self.possibilities)
        return replace(self, possibilities=possibilities)

    @cached_property
    def states(self) -> Sequence[State]:
        """Every state in which the next pod may find the kubelet's managers."""
        return list(dict.fromkeys(state for state, _ in self._now_or_soon))

    @cached_property
    def available(self) -> Mapping[str, Sequence[int]]:
        """What each zone is sure to have free of the pinned resources, in millicores, bytes or units.

        Under the policy `none`, CPUs and devices have one figure for the whole node.
        """
        in_states = [dict(_by_zone(state)) for state in self.states]
        return {
            name: list(map(min, zip(*(each[name] for each in in_states), strict=True)))
            for name in (in_states or [{}])[0]
        }

    @cached_property
    def ceiling(self) -> Amounts:
        """The most that one container could get of each pinned resource. It rules pods out quickly: see `exceeds`."""
        one_zone, ceiling = self.kubelet and self.kubelet.policy == SINGLE_NUMA_NODE, dict[str, int]()
        for state in self.states:
            for name, free in _by_zone(state):
                if one_zone or not names.is_device(name):  # Elsewhere, devices that are in no zone serve too.
                    ceiling[name] = max(ceiling.get(name, 0), max(free) if one_zone else sum(free))
        return ceiling

    @cached_property
    def unclaimed(self) -> Sequence[CountedPod]:
        """The added pods, where DRA may serve what they request. No claim shows that yet."""
        return [each for each in self.node.pods if each.name in self.added] if self.added and self.node.dra else ()

    @cached_property
    def has_init_memory(self) -> bool:
        """Whether a restart of the kubelet would have to find memory for an init container again."""
        pins_memory = self.kubelet and self.kubelet.pins_memory
        return bool(pins_memory) and any(has_init_memory(each.pod) for each in self.node.live_pods)

    @cached_property
    def killed_by_restart(self) -> frozenset[str]:
        """The pods that a restarted kubelet may refuse, for lack of the memory that their init containers had."""
        if not self.has_init_memory or self.doubt:
            return frozenset()
        pods = sorted(self.node.live_pods, key=lambda each: (each.name in self.added, each.started))
        return frozenset(
            name
            for state, added in self.possibilities
            for name in killed_by_restart(pods, state, [*self.portions, *added])
        )

    @cached_property
    def portions(self) -> Sequence[Portion]:
        """What the pods that the API shows, and that were not removed, hold."""
        return [portion for portion in self.published.portions[0] if portion.pod not in self.removed]

    @cached_property
    def _now_or_soon(self) -> Sequence[Possibility]:
        """The possibilities, and each again once the added pods' init containers have given back their memory."""
        found = dict.fromkeys(self.possibilities)
        for state, added in self.possibilities:
            if passing := [portion for portion in added if not portion.lasting]:
                lasting = tuple(portion for portion in added if portion.lasting)
                found[Possibility(state.released(passing, chain(self.portions, lasting)), lasting)] = None
        return list(found)

    def _why_release_is_unknown(self, pods: Collection[str], leaving: Iterable[Portion]) -> str | None:
        topology, gap, holders = self.topology, self.published.portions[1], {portion.pod for portion in leaving}
        if holders and topology and topology.attributes.get(names.ENDED_PODS) == names.HELD:
            return "the kubelet keeps what ended pods held"
        unlisted = (each.pod for each in self.node.live_pods if each.name in pods and each.name not in holders)
        return gap if gap and topology and any(is_pinned(pod, topology) for pod in unlisted) else None

    def _may_be_underestimated(self, fit: Fit) -> bool:
        """Whether a shortage may be the agent's estimate of what init containers keep, or of how memory is split."""
        if not (self.topology and self.topology.estimated):
            return False
        pods, spans = self.node.live_pods, self.topology.policy in (None, "best-effort", "restricted")
        if spans and pods and any(names.is_memory(shortage.resource) for shortage in fit.shortages):
            return True
        kept = {name for each in pods for amounts in each.pod.init_requests for name in amounts}
        return any(shortage.resource in kept for shortage in fit.shortages)


def exceeds(shape: Shape, ceiling: Amounts) -> bool:
    """Whether a container of that shape wants more than a model's `ceiling`, so that it is sure not to fit."""
    return any(size > ceiling.get(name, size) for name, size in shape.largest)


def _by_zone(state: State) -> Iterator[tuple[str, Sequence[int]]]:
    for pool in state.pools:
        unit = scale_of(pool.resource)
        yield pool.resource, [unit * pool.count_in(1 << zone, pool.free) for zone in range(pool.zone_count)]
    for bank in state.banks:
        yield bank.resource, bank.free
