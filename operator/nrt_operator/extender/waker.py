"""Gives room that comes free to the most important waiting pod, and has the scheduler try that pod again.

The stock scheduler doesn't watch our objects, and would let a rejected pod wait for five minutes. It does retry a pod
that is updated, so this sets a timestamp on the pod.
"""

import asyncio
import logging
import math
import time
from collections.abc import Sequence
from functools import cache, partial
from http import HTTPStatus

from nrt_operator.core.admission.budget import Allowance
from nrt_operator.core.cluster.requests import Amounts
from nrt_operator.core.planning.model import exceeds
from nrt_operator.core.planning.preemption import fits_node_wide, will_run, with_those_that_fit
from nrt_operator.core.values.errors import ApiError
from nrt_operator.core.values.names import WAKE_ANNOTATION
from nrt_operator.extender.judge import Judge, Ruling
from nrt_operator.extender.metrics import Metrics
from nrt_operator.extender.waiting import Waiting, WaitingPods
from nrt_operator.kube.client import MERGE_PATCH, ApiServer, format_timestamp
from nrt_operator.kube.paths import pod_path
from nrt_operator.live.cluster_state import NOMINATION_SECONDS, ClusterState
from nrt_operator.live.node_state import Claim, NodeState
from nrt_operator.live.pacing import Pacer
from nrt_operator.live.pods import SOME_POD, WatchedPod
from nrt_operator.service.health import Health
from nrt_operator.service.loops import reconcile_forever

GATHER_SECONDS = 0.02  # The scheduler often retries by itself in this time.
LOOK_AGAIN_SECONDS = 1.0
TURN_SECONDS = 12.0  # How long room is kept for a woken pod. The scheduler's back-off lasts up to 10 s.
ROUND_SECONDS = 0.25  # Of looking at nodes, before the pods found are woken or a filter goes on
MAX_WAKEUPS = 3  # For one rejection. A pod that doesn't come back is held up by the scheduler's own filters.

logger = logging.getLogger(__name__)


class Waker:
    """A loop that looks at each node that has changed, and wakes the waiting pods that it would now take."""

    def __init__(
        self,
        api: ApiServer,
        cluster: ClusterState,
        judge: Judge,
        waiting: WaitingPods,
        health: Health,
        metrics: Metrics,
    ) -> None:
        self._api, self._cluster, self._judge, self._waiting = api, cluster, judge, waiting
        self._health, self._metrics = health, metrics
        self._to_look_at: dict[str, None] = {}  # Nodes, the last to change last
        self._to_look_at_later: set[str] = set()  # Nodes where time alone can make a difference
        self._to_wake: dict[str, Waiting] = {}
        self._changed = asyncio.Event()
        self._looking = asyncio.Lock()
        self._next_look = -math.inf
        metrics.waiting_pods.set_function(lambda: len(waiting))
        cluster.on_node.append(self._on_node)
        cluster.on_synced.append(self._changed.set)

    def look_again(self, nodes: Sequence[str], rulings: Sequence[Ruling]) -> None:
        """Notes the nodes whose rulings on a rejected pod will change with time alone."""
        self._to_look_at_later.update(name for name, each in zip(nodes, rulings, strict=True) if each.until < math.inf)
        self._changed.set()

    def take_over(self) -> None:
        """Looks at every node for the pods of a scheduler that has just called for the first time."""
        self._to_look_at = dict.fromkeys(self._cluster.nodes) | self._to_look_at
        self._changed.set()
        pods = (entry.pod for group in self._waiting.groups() for entry in group)
        failed = [pod for pod in pods if pod.unbound and pod.unbound.errored]
        for state in list(self._cluster.nodes.values()) if failed else ():
            if not state.claims and any(pod.preempted_for == SOME_POD for pod in state.terminating):
                self._restore_nomination(state, failed)

    def _restore_nomination(self, state: NodeState, failed: Sequence[WatchedPod]) -> None:
        """Keeps the victims' room for their likely preemptor, whose failed attempt cleared its nomination."""
        now, lowest = self._cluster.clock(), min(pod.priority for pod in state.terminating)
        emptier = state.full_model(now).without([pod.key for pod in state.terminating])
        likely = (
            pod
            for pod in failed
            if pod.priority > lowest and pod.uid not in self._cluster.claims
            if pod.unbound and not pod.unbound.selection.obstacle(emptier.node) and will_run(pod.counted(), emptier)
        )
        if pod := Allowance().attempt(lambda: next(likely, None)):
            self._cluster.claim(Claim(pod, state.name, "nominated", now + NOMINATION_SECONDS))

    def wake_soon(self, entry: Waiting) -> None:
        self._to_wake[entry.pod.uid] = entry
        self._changed.set()

    async def serve_those_above(self, priority: int) -> None:
        """Lets the waiting pods of higher priority claim new room first."""
        if (self._to_look_at or self._looking.locked()) and self._waiting.any_above(priority):
            await self._look()

    async def run(self) -> None:
        await reconcile_forever(partial(self.reconcile, GATHER_SECONDS), self._changed)

    async def reconcile(self, gather_seconds: float = 0) -> float | None:
        """Returns the seconds until it should look again even if nothing changes."""
        if not self._cluster.synced:
            return None
        self._cluster.expire()
        if (now := self._cluster.clock()) >= self._next_look:
            self._to_look_at = dict.fromkeys(self._to_look_at_later) | self._to_look_at
            self._to_look_at_later, self._next_look = set(), now + LOOK_AGAIN_SECONDS
        await self._look()
        await asyncio.sleep(gather_seconds)
        due, self._to_wake = [each for uid, each in self._to_wake.items() if uid in self._waiting.by_uid], {}
        await asyncio.gather(*(self._wake(each.pod) for each in due))
        if self._to_look_at:
            return 0
        return LOOK_AGAIN_SECONDS if self._waiting or self._cluster.claims else None

    async def _look(self) -> None:
        async with self._looking:
            pacer, deadline = Pacer(), time.monotonic() + ROUND_SECONDS
            groups = list(self._waiting.groups()) if self._to_look_at else []
            while self._to_look_at and time.monotonic() < deadline:
                state = self._cluster.nodes.get(self._to_look_at.popitem()[0])
                if state and state.node and groups:
                    await self._offer(state, groups, pacer)
                    await pacer.pause_if_due()

    async def _offer(self, state: NodeState, groups: Sequence[Sequence[Waiting]], pacer: Pacer) -> None:
        """Finds the first waiting pod that the node would take. Its claim changes the node, which brings the next."""
        now = self._cluster.clock()
        held_back = self._judge.held_back(state)
        if held_back and held_back.until < math.inf:
            self._to_look_at_later.add(state.name)
        if held_back and held_back.rejection:
            return
        ceiling, full_model = state.model(now).ceiling, cache(lambda: state.full_model(now))
        ceilings = cache(lambda priority: _ceiling_after_claims(state, priority, now))
        for group in [group for group in groups if not exceeds(group[0].pod.template.shape, ceiling)]:
            await pacer.pause_if_due()
            claimed = state.claims and exceeds(group[0].pod.template.shape, ceilings(group[0].pod.priority))
            # Where claims take the room, only the pods that have one need a look.
            hopeful = (each for each in group if not claimed or each.pod.uid in state.claims)
            if (entry := next((each for each in hopeful if self._may_use(each, state, now)), None)) is None:
                continue
            pod, claims = entry.pod, _claims_before(state, entry.pod.priority)
            if self._judge.ruling(pod, state, claims).rejection:
                continue
            if state.name in entry.offered or fits_node_wide(pod.template, full_model()):
                self._give_turn(entry, state, now)
                return

    def _may_use(self, entry: Waiting, state: NodeState, now: float) -> bool:
        """Whether the pod can be woken now, and nothing is known that keeps it from the node."""
        pod, claim = entry.pod, self._cluster.claims.get(entry.pod.uid)
        if pod.uid not in self._waiting.by_uid or (claim and claim.kind == "next" and claim.node != state.name):
            return False
        if state.name not in entry.offered:
            picky = entry.picky or (entry.wakeups and not (pod.unbound and pod.unbound.rejected_here))
            if picky or not (pod.unbound and state.node) or pod.unbound.selection.obstacle(state.node.node):
                return False
        if now < entry.not_before:
            self._to_look_at_later.add(state.name)
        return now >= entry.not_before

    def _give_turn(self, entry: Waiting, state: NodeState, now: float) -> None:
        pod = entry.pod
        entry.woken_for, entry.wakeups = state.name, entry.wakeups + 1
        entry.not_before = now + 2**entry.wakeups
        if entry.wakeups > MAX_WAKEUPS:
            self._waiting.remove(pod.uid)
        else:
            self.wake_soon(entry)
        if entry.wakeups == 1 and pod.uid not in self._cluster.claims:
            self._cluster.claim(Claim(pod, state.name, "next", now + TURN_SECONDS))
        self._to_look_at[state.name] = None
        self._changed.set()

    async def _wake(self, pod: WatchedPod) -> None:
        patch = {"metadata": {"annotations": {WAKE_ANNOTATION: format_timestamp(time.time())}}}
        try:
            await self._api.request("PATCH", pod_path(pod.namespace, pod.name), patch, MERGE_PATCH)
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                self._waiting.remove(pod.uid)
                self._cluster.drop_claim(pod.uid)
            else:
                self._health.report("wake", error, fails_readiness=False)
        else:
            self._health.report("wake", None)
            self._metrics.wakeups.inc()
            logger.debug("woke a pod", extra={"pod": pod.key})

    def _on_node(self, state: NodeState) -> None:
        if self._waiting or not self._cluster.synced:
            self._to_look_at.pop(state.name, None)
            self._to_look_at[state.name] = None
            self._changed.set()


def _claims_before(state: NodeState, priority: int) -> list[Claim]:
    """Lists the claims that a waiting pod comes after. Unlike a newcomer, it is not woken for an equal's room."""
    return [claim for claim in state.claims.values() if claim.kind == "chosen" or claim.pod.priority >= priority]


def _ceiling_after_claims(state: NodeState, priority: int, now: float) -> Amounts:
    claimants = (claim.pod.counted() for claim in _claims_before(state, priority))
    model = state.model(now)
    return (Allowance().attempt(lambda: with_those_that_fit(claimants, model)) or model).ceiling
