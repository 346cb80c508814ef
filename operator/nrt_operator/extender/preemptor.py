"""Preemption: the scheduler's, through the preempt verb, and the extender's own where only zones are in the way.

Default preemption sees room node-wide on a fragmented node, and so never frees a zone there.
"""

import asyncio
import logging
from typing import NamedTuple

from nrt_operator.core.values.errors import ApiError
from nrt_operator.extender.evictions import evict, nominate, record
from nrt_operator.extender.judge import Judge
from nrt_operator.extender.metrics import Metrics
from nrt_operator.extender.planner import Offers, Plan, Planner, still_stands
from nrt_operator.extender.waiting import Waiting, WaitingPods
from nrt_operator.extender.waker import Waker
from nrt_operator.kube.client import ApiServer
from nrt_operator.live.cluster_state import NOMINATION_SECONDS, ClusterState
from nrt_operator.live.node_state import Claim
from nrt_operator.live.pods import WatchedPod
from nrt_operator.service.health import Health
from nrt_operator.service.loops import reconcile_forever

# A pod that was Unschedulable before may not change with this attempt. In this time the scheduler has tried its own
# preemption, which sees more nodes.
SETTLE_SECONDS = 0.15
FRESH_SECONDS = 10.0  # After this, the nodes that passed the scheduler's filters may no longer do.
RETRY_POLL_SECONDS = 0.25
LONGEST_RETRY_SECONDS = 60
PATIENCE_SECONDS = 2.0  # In a busy cluster some node is always emptying, and a preemption can't wait for them all.

logger = logging.getLogger(__name__)


class _Retry(NamedTuple):
    """A preemption that was turned down, and is tried again once one of the nodes has current figures."""

    nodes: frozenset[str]
    not_before: float
    offers: Offers  # Those of the nodes for which the scheduler had chosen victims


class Preemptor:
    """Makes one plan at a time, and claims its room at once, so that no two pods count on the same."""

    def __init__(
        self,
        api: ApiServer,
        cluster: ClusterState,
        judge: Judge,
        planner: Planner,
        waiting: WaitingPods,
        waker: Waker,
        health: Health,
        metrics: Metrics,
        *,
        frees_zones: bool,
    ) -> None:
        self._api, self._cluster, self._planner, self._waiting, self._waker = api, cluster, planner, waiting, waker
        self._health, self._metrics, self._frees_zones = health, metrics, frees_zones
        self._judge, self._planning = judge, asyncio.Lock()
        self._retries: dict[Waiting, _Retry] = {}
        self._recordings: set[asyncio.Task[None]] = set()

    async def review(self, pod: WatchedPod, offers: Offers) -> Plan | None:
        """Answers the preempt verb. None if no node will do, or if the extender frees a zone elsewhere for less."""
        async with self._planning:
            entry = self._waiting.add(pod)
            fragmented = entry.offered if self._frees_zones and pod.uid in self._waiting.rejected else ()
            plan = await self._plan(entry, {**dict.fromkeys(fragmented, ()), **offers})
            if plan and plan.node not in offers:
                return None
            self._waiting.rejected.pop(pod.uid, None)
            if plan:
                self._commit(entry, pod, plan, "scheduler")
            return plan

    def postpone(self, pod: WatchedPod, offers: Offers) -> None:
        """Keeps the offers of a request that failed. The scheduler may not try that pod again for five minutes."""
        self._retry_later(self._waiting.add(pod), frozenset(offers), offers)

    async def run(self) -> None:
        await reconcile_forever(self.reconcile, self._waiting.news)

    async def reconcile(self) -> float | None:
        """Considers the most important pod that was just rejected. Returns the seconds until the next may be due."""
        rejected, now = self._waiting.rejected, self._cluster.clock()
        for entry in sorted(rejected.values(), key=lambda entry: -entry.pod.priority):
            pod, age = self._cluster.pods.items.get(entry.pod.uid), now - entry.rejected_at
            settled = age >= SETTLE_SECONDS or not entry.was_unschedulable
            if not self._may_free_zone(entry.pod):
                del rejected[entry.pod.uid]
            elif age > FRESH_SECONDS:
                del rejected[entry.pod.uid]
                self._retry_later(entry, entry.offered, {})
            elif pod and pod.unbound and pod.unbound.unschedulable and settled:
                await self._preempt(entry, None)
                return 0
        if not self._health.why_not_ready():
            await self._retry_those_due()
        if rejected:
            return SETTLE_SECONDS / 3
        return RETRY_POLL_SECONDS if self._retries else None

    async def _retry_those_due(self) -> None:
        """Wakes their pods. The scheduler ignores that if its own filters left no node, so those are done here."""
        now, states = self._cluster.clock(), self._cluster.nodes
        self._retries = {
            entry: retry for entry, retry in self._retries.items() if entry.pod.uid in self._waiting.by_uid
        }
        due = {entry: retry for entry, retry in self._retries.items() if retry.not_before <= now}
        names = frozenset[str]().union(*{retry.nodes for retry in due.values()})
        current = {name for name in names if name in states and not self._judge.lags(states[name])}
        for entry in sorted(due, key=lambda entry: -entry.pod.priority):
            if current.isdisjoint(due[entry].nodes) or self._retries.pop(entry, None) is None:
                continue
            entry.retries += 1
            offers = {
                name: uids
                for name, uids in due[entry].offers.items()
                if name in states and still_stands(entry.pod, states[name], uids)
            }
            if offers and self._frees_zones:
                await self._preempt(entry, offers)
            self._waker.wake_soon(entry)

    def _may_free_zone(self, pod: WatchedPod) -> bool:
        allowed = self._frees_zones and pod.unbound and pod.unbound.may_preempt
        return bool(allowed) and self._cluster.has_pods_below(pod.priority)

    async def _preempt(self, entry: Waiting, offers: Offers | None) -> None:
        """Plans and evicts. Without `offers`, it is on the nodes that were just rejected for the pod."""
        try:
            async with self._planning:
                if offers is None and self._waiting.rejected.pop(entry.pod.uid, None) is None:
                    return  # The scheduler has preempted for it meanwhile.
                if reasons := self._health.why_not_ready():
                    raise ApiError(f"can't preempt now: {reasons[0]}")
                plan = await self._plan(entry, offers or dict.fromkeys(entry.offered, ()))
                pod = self._cluster.pods.items.get(entry.pod.uid)
                if plan is None or pod is None or self._waiting.by_uid.get(pod.uid) is not entry:
                    return  # With a plan, the pod has gone or found a node during the search.
                self._commit(entry, pod, plan, "extender")
            if deleted := await evict(self._api, plan.victims, pod):
                self._recordings.add(task := asyncio.create_task(record(self._api, deleted, pod)))
                task.add_done_callback(self._recordings.discard)
            if entry.in_filter and not entry.in_filter.done():  # No other pod can take the room meanwhile.
                await asyncio.wait([entry.in_filter])
            # Without a victim that is terminating, the scheduler would clear the nomination at once.
            awaited = plan.victims or any(each.preempted_for == pod.uid for each in plan.leaving)
            if awaited and pod.nominated != plan.node and pod.uid in self._waiting.by_uid:
                await nominate(self._api, pod, plan.node)
        except ApiError as error:
            self._health.report("preempt", error, fails_readiness=False)
            self._retry_later(entry, frozenset(offers or entry.offered), offers or {})
        else:
            self._health.report("preempt", None)

    async def _plan(self, entry: Waiting, offers: Offers) -> Plan | None:
        """Plans, and puts the preemption off for a moment where room seems to be coming free without it."""
        plan, lagging = await self._planner.plan(entry.pod, offers)
        if plan and plan.victims and (now := self._cluster.clock()) < entry.put_off_since + PATIENCE_SECONDS:
            # Victims that the scheduler has just chosen rest on a fresh look. The nodes that it offered earlier don't.
            unseen = set() if offers[plan.node] else await self._planner.with_room_unseen(entry.pod, offers, plan)
            if unseen or any(state.is_emptying(now) for state in filter(None, map(self._cluster.nodes.get, lagging))):
                plan, lagging, entry.put_off_since = None, lagging | unseen, min(now, entry.put_off_since)
        self._retry_later(entry, frozenset(() if plan else lagging), offers)
        return plan

    def _retry_later(self, entry: Waiting, nodes: frozenset[str], offers: Offers) -> None:
        """Replaces the pod's retry, or with no nodes ends it. The pause grows with each one."""
        self._retries.pop(entry, None)
        if nodes:
            not_before = self._cluster.clock() + min(2 ** min(entry.retries, 10) - 1, LONGEST_RETRY_SECONDS)
            self._retries[entry] = _Retry(
                nodes, not_before, {name: uids for name, uids in offers.items() if uids and name in nodes}
            )
            self._waiting.news.set()

    def _commit(self, entry: Waiting, pod: WatchedPod, plan: Plan, by: str) -> None:
        before, victims = self._cluster.claims.get(pod.uid), frozenset(each.uid for each in plan.victims)
        self._cluster.claim(Claim(pod, plan.node, "nominated", self._cluster.clock() + NOMINATION_SECONDS, victims))
        if new := [each for each in plan.victims if not (before and each.uid in before.victims)]:
            entry.preempted_at = self._cluster.clock()
            self._planner.note_victims(new)
            self._metrics.preemptions.labels(by).inc()
            self._metrics.victims.labels(by).inc(len(new))
            fields = {"pod": pod.key, "node": plan.node, "victims": [each.key for each in plan.victims], "by": by}
            logger.info("preempting", extra=fields | {"violations": plan.cost.violations})
