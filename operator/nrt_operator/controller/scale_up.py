"""Decides which waiting pods get a stand-in, and notices when a new node hasn't helped."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from prometheus_client import Counter, Gauge

from nrt_operator.controller.prospects import ARRIVAL_SECONDS, Prospect, Prospects, Surveyor, covers
from nrt_operator.controller.settings import ControllerSettings
from nrt_operator.controller.stand_ins import ASKING, NODE_ARRIVED, Pause, StandIn, StandIns
from nrt_operator.controller.waiting import ZONE
from nrt_operator.controller.wishes import Wish, read_wish, wait_of
from nrt_operator.core.cluster.requests import Amounts
from nrt_operator.core.values.errors import ApiError
from nrt_operator.core.values.names import CONTROLLER_FIELD_MANAGER
from nrt_operator.kube.client import OVERTAKEN, ApiServer, ignoring
from nrt_operator.kube.events import events_path, warning
from nrt_operator.live.cluster_state import ClusterState
from nrt_operator.live.pacing import repeat_with_rests
from nrt_operator.live.pods import WatchedPod
from nrt_operator.service.health import Health

PERIOD_SECONDS = 1.0
FIRST_PAUSE_MINUTES = 30  # It doubles with each further node that doesn't help.
EXPENDABLE_BELOW = -10  # cluster-autoscaler adds no node for a pod of lower priority.

logger = logging.getLogger(__name__)


@dataclass
class _Waiter:
    """A pod that waits for a zone."""

    pod: WatchedPod
    since: float
    wish: Wish | None = None
    # The nodes that its stand-in isn't barred from: since when each has been hopeful, or has not been
    newcomers: dict[tuple[str, bool], float] = field(default_factory=dict)


class ScaleUp:
    """A loop that keeps a stand-in for each pod that waits for a zone and that a new node would take."""

    def __init__(
        self,
        api: ApiServer,
        cluster: ClusterState,
        stand_ins: StandIns,
        settings: ControllerSettings,
        health: Health,
        wall_clock: Callable[[], float] = time.time,
    ) -> None:
        self._api, self._cluster, self._stand_ins, self._settings = api, cluster, stand_ins, settings
        self._health, self._wall_clock, self._surveyor = health, wall_clock, Surveyor(cluster)
        self._waiters: dict[str, _Waiter] = {}  # By UID
        self._pauses: dict[Wish, Pause] = {}
        self._took_waiting_pod: set[str] = set()  # Nodes
        self._failure: ApiError | None = None  # Of this round
        count = Gauge("nrt_controller_stand_ins", "Stand-ins for waiting pods.", registry=health.registry)
        count.set_function(lambda: len(stand_ins.by_pod))
        self._unhelpful = Counter(
            "nrt_controller_unhelpful_nodes", "New nodes that didn't take their pod.", registry=health.registry
        )
        cluster.on_pod.append(self._on_pod)

    async def run(self) -> None:
        await repeat_with_rests(self.reconcile, PERIOD_SECONDS)

    async def reconcile(self) -> None:
        if not self._cluster.synced or "watch" in self._health.problems:
            return
        self._cluster.expire()
        self._took_waiting_pod &= self._cluster.nodes.keys()
        self._failure = None
        for uid, stand_in in list(self._stand_ins.by_pod.items()):
            if uid not in self._waiters:
                with self._noting_failure():
                    await self._stand_ins.delete(stand_in)
        wishes = await self._due_wishes()
        self._recall_pauses(wishes)
        if wishes:
            await self._serve(wishes, await self._surveyor.survey(wish for _, wish in wishes))
        self._health.report("scale-up", self._failure, fails_readiness=False)

    async def _due_wishes(self) -> list[tuple[_Waiter, Wish]]:
        """Lists the pods that have a stand-in, and then those that have waited long enough, the most urgent first."""
        served, began_by = self._stand_ins.by_pod, self._cluster.clock() - self._settings.scale_up_after
        due = [each for uid, each in self._waiters.items() if uid in served or each.since <= began_by]
        due.sort(key=lambda each: (each.pod.uid not in served, -each.pod.priority, _created(each.pod), each.pod.uid))
        for waiter in due:
            with self._noting_failure():
                waiter.wish = waiter.wish or await read_wish(self._api, waiter.pod)
        return [(waiter, waiter.wish) for waiter in due if waiter.wish]

    def _recall_pauses(self, wishes: Iterable[tuple[_Waiter, Wish]]) -> None:
        """Takes over what the stand-ins' labels say, and forgets pauses that are over and that no pod waits on."""
        pauses = {wish: pause for wish, pause in self._pauses.items() if pause.until > self._wall_clock()}
        for waiter, wish in wishes:
            stand_in = self._stand_ins.by_pod.get(waiter.pod.uid)
            known = pauses.get(wish) or self._pauses.get(wish, Pause())
            pauses[wish] = max(known, stand_in.pause) if stand_in else known
        self._pauses = pauses

    async def _serve(self, wishes: Iterable[tuple[_Waiter, Wish]], survey: Mapping[Wish, Prospects]) -> None:
        places = self._settings.max_stand_ins - len(self._stand_ins.by_pod)
        room: dict[str, Amounts] = {}
        paused: set[Wish] = set()
        for waiter, wish in wishes:
            stand_in, prospects, pause = self._stand_ins.by_pod.get(waiter.pod.uid), survey[wish], self._pauses[wish]
            with self._noting_failure():
                if pause.until > self._wall_clock():
                    if stand_in:  # One is enough to keep the pause.
                        is_first = wish not in paused
                        paused.add(wish)
                        await (self._stand_ins.pause(stand_in, pause) if is_first else self._stand_ins.delete(stand_in))
                elif stand_in and (stand_in.pause.until or not _take_room(wish, prospects, room)):
                    await self._stand_ins.delete(stand_in)
                elif stand_in:
                    await self._follow(waiter, wish, stand_in, prospects)
                elif places > 0 and self._needs_node(waiter, prospects) and _take_room(wish, prospects, room):
                    await self._stand_ins.create(waiter.pod, wish, prospects, pause.failures)
                    waiter.newcomers, places = {}, places - 1

    def _needs_node(self, waiter: _Waiter, prospects: Prospects) -> bool:
        """Whether a new node would take the pod, and those that are there have had their chance."""
        if not prospects.instance_types or waiter.pod.uid not in self._waiters:
            return False
        hopeful = any(each.hopeful for each in prospects.usable.values())
        return not hopeful or self._cluster.clock() - waiter.since >= ARRIVAL_SECONDS

    async def _follow(self, waiter: _Waiter, wish: Wish, stand_in: StandIn, prospects: Prospects) -> None:
        """Keeps the stand-in asking until a node arrives, and acts if the pod is still waiting after that."""
        now = self._cluster.clock()
        newcomers = {
            name: each for name, each in prospects.usable.items() if not stand_in.selection.mismatch(each.node)
        }
        keys = ((name, each.hopeful) for name, each in newcomers.items())
        waiter.newcomers = {key: waiter.newcomers.get(key, now) for key in keys}
        waits = {True: ARRIVAL_SECONDS, False: self._settings.scale_up_after}
        unsettled = [hopeful for (_, hopeful), since in waiter.newcomers.items() if now - since < waits[hopeful]]
        if unsettled or not newcomers:
            # Beside the real pod, which fits the new node too, the stand-in could bring a second one.
            await self._stand_ins.set_condition(stand_in, NODE_ARRIVED if any(unsettled) else ASKING)
        elif useless := next((each for each in newcomers.values() if self._was_useless(each, wish, stand_in)), None):
            await self._pause(waiter.pod, wish, stand_in, useless)
        else:
            await self._stand_ins.delete(stand_in)  # Its successor will be barred from these nodes too.

    def _was_useless(self, newcomer: Prospect, wish: Wish, stand_in: StandIn) -> bool:
        """Whether the node may have come for the stand-in, and other pods didn't simply get there first."""
        age = self._cluster.clock() - newcomer.ready_since
        if age > self._wall_clock() - stand_in.created + ARRIVAL_SECONDS:
            return False
        taken = newcomer.node.name in self._took_waiting_pod or not covers(newcomer.free, wish)
        return not (newcomer.right_kind and taken)

    async def _pause(self, pod: WatchedPod, wish: Wish, stand_in: StandIn, newcomer: Prospect) -> None:
        failures, node = self._pauses[wish].failures, newcomer.node.name
        minutes = FIRST_PAUSE_MINUTES * 2 ** min(failures, 10)
        self._pauses[wish] = pause = Pause(failures + 1, int(self._wall_clock()) + 60 * minutes)
        self._unhelpful.inc()
        logger.warning("a new node didn't help", extra={"pod": pod.key, "node": node, "pause_minutes": minutes})
        await self._stand_ins.pause(stand_in, pause)
        message = (
            f"Node {node} arrived and didn't take the pod, so no node is asked for pods like it for {minutes} minutes. "
            f"See why with: nrt explain -n {pod.namespace} {pod.name} --node {node}"
        )
        about = {"kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid}
        event = warning(
            about, "ScaleUpDidNotHelp", message, {"component": CONTROLLER_FIELD_MANAGER}, self._wall_clock()
        )
        with ignoring(*OVERTAKEN):
            await self._api.request("POST", events_path(pod.namespace), event | {"metadata": {"name": stand_in.uid}})

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        """Lets the round go on, since one pod's volume or one refused write must not hold up the other pods."""
        try:
            yield
        except ApiError as error:
            self._failure = error

    def _on_pod(self, old: WatchedPod | None, new: WatchedPod | None) -> None:
        if old and old.unbound and old.unbound.unschedulable and new and new.node:
            self._took_waiting_pod.add(new.node)
        if new and new.pinned and wait_of(new).reason == ZONE and not self._is_expendable(new):
            waiter = self._waiters.setdefault(new.uid, _Waiter(new, self._cluster.clock()))
            waiter.pod, waiter.wish = new, None
        elif old:
            self._waiters.pop(old.uid, None)

    def _is_expendable(self, pod: WatchedPod) -> bool:
        return self._settings.scale_up == "cluster-autoscaler" and pod.priority < EXPENDABLE_BELOW


def _created(pod: WatchedPod) -> str:
    return pod.unbound.created if pod.unbound else ""


def _take_room(wish: Wish, prospects: Prospects, room: dict[str, Amounts]) -> bool:
    """Finds the pod node-wide room on a barred node, as an autoscaler would. `room` has what the pods before it left.

    For a pod that finds none, the autoscaler adds a node unasked, and a stand-in would bring a second.
    """
    for node in prospects.barred:
        if (prospect := prospects.usable.get(node.name)) and covers(free := room.get(node.name, prospect.free), wish):
            room[node.name] = {name: size - wish.pod.requests.get(name, 0) for name, size in free.items()}
            return True
    return False
