"""Picks the node and the victims for one preemptor. The preempt verb and the extender's own preemption share it."""

import asyncio
import math
import time
from bisect import insort
from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from nrt_operator.core.cluster.budgets import NamespaceBudgets, budgets_of
from nrt_operator.core.cluster.requests import total
from nrt_operator.core.planning.model import exceeds
from nrt_operator.core.planning.preemption import fits_node_wide, may_be_preempted, plan_preemption
from nrt_operator.core.planning.victims import Budgets, Cost, cost_of, importance
from nrt_operator.extender.judge import Judge, leaving, outranking
from nrt_operator.live.cluster_state import ClusterState
from nrt_operator.live.listings import BudgetList
from nrt_operator.live.node_state import NodeState
from nrt_operator.live.pacing import Pacer
from nrt_operator.live.pods import WatchedPod

ARRIVAL_SECONDS = 1.0  # How long it waits, for all nodes together, until their figures cover the pods just bound
SEARCH_SECONDS = 1.0  # After this, the best plan so far is taken.
LONGEST_SEARCH_SECONDS = 6.0  # Within the 10 s that the scheduler waits for the verb
RECENT_SECONDS = 2.0  # For this long a change may be missing from the scheduler's snapshot, or from a budget's status.

# By node: the UIDs of the victims that the scheduler chose there, or none if the pod passed its filters as things are
Offers = Mapping[str, Collection[str]]


class Plan(NamedTuple):
    """A way to make room."""

    node: str
    victims: Sequence[WatchedPod]  # The most important first. Empty if enough pods are leaving already.
    leaving: Sequence[WatchedPod]  # Pods of lower priority whose end it counts on too
    cost: Cost
    revision: int  # Of the node's state


class Planner:
    """Finds the cheapest plan, on figures that it trusts."""

    def __init__(self, cluster: ClusterState, judge: Judge, budgets: BudgetList) -> None:
        self._cluster, self._judge, self._budgets = cluster, judge, budgets
        self._recent_victims: deque[tuple[float, WatchedPod]] = deque(maxlen=1000)

    def note_victims(self, pods: Iterable[WatchedPod]) -> None:
        self._recent_victims.extend((self._cluster.clock(), pod) for pod in pods)

    async def plan(self, pod: WatchedPod, offers: Offers) -> tuple[Plan | None, set[str]]:
        """Returns the plan, and the nodes that could not be judged because their figures lag."""
        self._cluster.expire()
        claim = self._cluster.claims.get(pod.uid)
        if claim and claim.kind == "nominated":  # A preemption that has begun is finished, and no second one starts.
            home = self._cluster.nodes[claim.node]
            plan, lagging = await self._best(pod, {claim.node: offers[claim.node]} if claim.node in offers else {})
            going = _leaving_below(home, pod) or any(map(claim.dooms, home.live_pods))
            if plan or lagging or going or home.is_catching_up(self._cluster.clock()):
                return plan, lagging | ({claim.node} if home.departed_since is not None else set())
            if self._has_room(pod, home):  # The scheduler looked before the last victim had gone.
                return None, {claim.node}
        return await self._best(pod, offers)

    async def with_room_unseen(self, pod: WatchedPod, offers: Offers, plan: Plan) -> set[str]:
        """Names the nodes that have room, or are about to, and changed too late for the scheduler to offer them.

        The plan's own node is named too if it changes meanwhile.
        """
        since, pacer, found = self._cluster.clock() - RECENT_SECONDS, Pacer(), set()
        for state in [state for state in self._cluster.nodes.values() if state.changed_at > since]:
            await pacer.pause_if_due()
            if state.name not in offers and self._has_room(pod, state, or_emptying=True):
                found.add(state.name)
        planned = self._cluster.nodes.get(plan.node)
        return found if planned and planned.revision == plan.revision else found | {plan.node}

    def _has_room(self, pod: WatchedPod, state: NodeState, *, or_emptying: bool = False) -> bool:
        """Whether the node would take the pod as it is. With `or_emptying`, zones that are yet to show free count."""
        now = self._cluster.clock()
        passes = self._judge.ruling(pod, state, outranking(state, pod)).rejection is None
        hopeful = passes or (or_emptying and state.is_emptying(now))
        return hopeful and still_stands(pod, state, ()) and fits_node_wide(pod.template, state.full_model(now))

    async def _best(self, pod: WatchedPod, offers: Offers) -> tuple[Plan | None, set[str]]:
        hopeful, lagging = await self._hopeful(pod, offers)
        budgets, began, plans = await self._current_budgets() if hopeful else {}, time.monotonic(), list[Plan]()
        for lowest, state in hopeful:
            if time.monotonic() - began > (SEARCH_SECONDS if plans else LONGEST_SEARCH_SECONDS):
                break
            if plans and not plans[0].cost.violations and plans[0].cost.top_priority < lowest:
                break
            if self._is_out_of_step(pod, state, offers[state.name]):
                lagging.add(state.name)
            elif plan := await self._plan_on(pod, state, offers[state.name], budgets):
                insort(plans, plan, key=lambda plan: plan.cost)
        if plans and (roomy := await self._with_room_now(pod, offers)):
            return None, roomy
        for plan in plans:
            if confirmed := await self._confirm(pod, plan, offers[plan.node], budgets):
                return confirmed, lagging
            lagging.add(plan.node)
        return None, lagging

    async def _hopeful(self, pod: WatchedPod, offers: Offers) -> tuple[list[tuple[float, NodeState]], set[str]]:
        """Lists the nodes that are worth a search, each after the lowest priority that a victim there can have."""
        hopeful, lagging, pacer, deadline = [], set(), Pacer(), time.monotonic() + ARRIVAL_SECONDS
        states, clock = list(filter(None, map(self._cluster.nodes.get, offers))), self._cluster.clock
        for state in [state for state in states if state.is_unsettled(clock())]:
            while state.is_unsettled(clock()) and time.monotonic() < deadline:
                await state.wait_for_change(deadline - time.monotonic())
        for state in states:
            await pacer.pause_if_due()
            if state.lowest_priority >= pod.priority and state.departed_since is None:
                continue
            if self._judge.lags(state):
                lagging.add(state.name)
            elif not exceeds(pod.template.shape, state.ceiling_for(pod.priority, clock())):
                hopeful.append((-math.inf if _leaving_below(state, pod) else state.lowest_priority, state))
        return sorted(hopeful, key=lambda each: each[0]), lagging

    async def _with_room_now(self, pod: WatchedPod, offers: Offers) -> set[str]:
        """Names the nodes where room has come free since the scheduler's attempt, so that nobody need go."""
        rejected = [name for name, chosen in offers.items() if not chosen]
        rulings = await self._judge.rulings(pod, rejected)
        roomy = {name for name, ruling in zip(rejected, rulings, strict=True) if ruling.rejection is None}
        for name, chosen in offers.items():
            state = self._cluster.nodes.get(name)
            if state and not _all_live(state, chosen) and self._has_room(pod, state):
                roomy.add(name)
        return roomy

    async def _confirm(
        self, pod: WatchedPod, plan: Plan, chosen: Collection[str], budgets: NamespaceBudgets
    ) -> Plan | None:
        """Plans again on the plan's node for as long as that changes during the search, up to a few times."""
        for _ in range(3):
            state = self._cluster.nodes.get(plan.node)
            if state and state.revision == plan.revision:
                return plan
            if state is None or self._is_out_of_step(pod, state, chosen):
                break
            if (again := await self._plan_on(pod, state, chosen, budgets)) is None:
                break
            plan = again
        return None

    async def _current_budgets(self) -> NamespaceBudgets:
        """Takes the latest victims off the budgets, since the disruption controller may not have seen them go."""
        budgets, since = dict(await self._budgets.by_namespace()), self._cluster.clock() - RECENT_SECONDS
        for victim in (victim for when, victim in self._recent_victims if when > since):
            budgets[victim.namespace] = [
                each._replace(allowed=each.allowed - 1) if each.covers(victim.labels) else each
                for each in budgets.get(victim.namespace, ())
            ]
        return budgets

    def _is_out_of_step(self, pod: WatchedPod, state: NodeState, chosen: Collection[str]) -> bool:
        """Whether the figures lag, or the scheduler chose its victims on another view of the node than ours."""
        if self._judge.lags(state) or not _all_live(state, chosen):
            return True
        if state.changed_at < self._cluster.clock() - RECENT_SECONDS:
            return False
        return not _not_chosen_for_room(pod, state, chosen) <= _may_conflict(pod, state, chosen)

    async def _plan_on(
        self, pod: WatchedPod, state: NodeState, chosen: Collection[str], listed: NamespaceBudgets
    ) -> Plan | None:
        going, revision = _leaving_below(state, pod), state.revision
        staying = {each.key: each for each in state.live_pods if each not in going}
        counted = {key: each.counted() for key, each in staying.items()}
        budgets = _budgets_by_pod(staying.values(), listed)
        picked = {key for key, each in staying.items() if each.uid in chosen}
        if self._judge.ruling(pod, state, ()).ignores_zones:  # Then the scheduler knows best.
            victims = sorted((counted[key] for key in picked), key=importance, reverse=True)
            plan = Plan(
                state.name, [staying[each.name] for each in victims], going, cost_of(victims, budgets), revision
            )
            return plan if chosen else None
        needed = picked & (_may_conflict(pod, state, chosen) | _not_chosen_for_room(pod, state, chosen))
        if claim := state.claims.get(pod.uid):  # The scheduler can ask again, and must get the same victims.
            needed |= {key for key, each in staying.items() if claim.dooms(each)}
        given = [counted.pop(key) for key in needed]
        candidates = [
            each
            for key, each in counted.items()
            if may_be_preempted(each, pod.priority) or (key in picked and not each.pod.static)
            if not pod.ties.may_need(staying[key].labels)
        ]
        model = state.full_model(self._cluster.clock()).without([each.key for each in going])
        claimants = [each.counted() for each in _claimants(state, pod)]
        # In a thread, since the work for one node is bounded but can be long. The model never changes.
        found = await asyncio.to_thread(plan_preemption, pod.counted(), model, budgets, candidates, claimants, given)
        if found is None or not (found.pods or going):
            return None
        return Plan(state.name, [staying[name] for name in found.names], going, found.cost, revision)


def _all_live(state: NodeState, uids: Collection[str]) -> bool:
    return all(uid in state.pods and not state.pods[uid].finished for uid in uids)


def still_stands(pod: WatchedPod, state: NodeState, chosen: Collection[str]) -> bool:
    """Whether an earlier offer of the scheduler's still holds, as far as that node shows."""
    if not (pod.unbound and state.node) or pod.unbound.selection.obstacle(state.node.node):
        return False
    labels, others = pod.labels, (each for each in state.live_pods if each.uid not in chosen)
    return not any(pod.ties.may_clash(labels, each.ties, each.labels) for each in others)


def _claimants(state: NodeState, pod: WatchedPod) -> list[WatchedPod]:
    return sorted((claim.pod for claim in outranking(state, pod)), key=lambda each: -each.priority)


def _leaving_below(state: NodeState, pod: WatchedPod) -> list[WatchedPod]:
    """Lists the leaving pods that a preemptor counts on. As in default preemption, only those of lower priority."""
    return [each for each in leaving(state, but_for=pod.uid) if each.priority < pod.priority]


def _may_conflict(pod: WatchedPod, state: NodeState, chosen: Collection[str]) -> set[str]:
    """Names the scheduler's victims that may keep the pod away by a port, a volume or a rule of affinity."""
    labels, victims = pod.labels, map(state.pods.__getitem__, chosen)
    return {each.key for each in victims if pod.ties.may_conflict(labels, each.ties, each.labels)}


def _not_chosen_for_room(pod: WatchedPod, state: NodeState, chosen: Collection[str]) -> set[str]:
    """Names the scheduler's victims that the pod's requests don't account for, so that it had another reason."""
    if not (chosen and state.node):
        return set()
    others = [*(each for each in state.live_pods if each.uid not in chosen), *_claimants(state, pod), pod]
    requested, allocatable = total(each.template.requests for each in others), state.node.node.allocatable
    spare = {name: allocatable[name] - requested[name] for name in pod.template.requests if name in allocatable}
    victims = map(state.pods.__getitem__, chosen)
    return {each.key for each in victims if all(each.template.requests.get(name, 0) <= spare[name] for name in spare)}


def _budgets_by_pod(pods: Collection[WatchedPod], listed: NamespaceBudgets) -> Budgets:
    return {
        pod.key: budgets
        for pod in pods
        if pod.namespace in listed and (budgets := budgets_of(pod.namespace, pod.name, pod.labels, listed))
    }
