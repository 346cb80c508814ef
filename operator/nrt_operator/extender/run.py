"""Puts the extender together."""

import gc
from functools import partial

from nrt_operator.extender.binder import Binder
from nrt_operator.extender.chooser import Chooser
from nrt_operator.extender.judge import Judge
from nrt_operator.extender.metrics import Metrics
from nrt_operator.extender.planner import Planner
from nrt_operator.extender.preemptor import Preemptor
from nrt_operator.extender.server import serve
from nrt_operator.extender.settings import ExtenderSettings
from nrt_operator.extender.verbs import Verbs
from nrt_operator.extender.volumes import VolumeWaits
from nrt_operator.extender.waiting import WaitingPods
from nrt_operator.extender.waker import Waker
from nrt_operator.kube.client import ApiServer
from nrt_operator.kube.kopf_runner import PAGE_SIZE, Watches
from nrt_operator.live import handlers
from nrt_operator.live.cluster_state import ClusterState
from nrt_operator.live.listings import BudgetList, follow_agent_pools
from nrt_operator.service.health import Health
from nrt_operator.service.lifecycle import logged_in, run_service

# At Python's 700, every reply for a thousand nodes sets off collections, and in the end of the whole cache.
GC_THRESHOLD = 50_000


async def run_extender(settings: ExtenderSettings) -> None:
    gc.set_threshold(GC_THRESHOLD)
    async with logged_in(settings.kubeconfig) as api:
        health, cluster = Health(), ClusterState()
        metrics = Metrics(health.registry)
        verbs, waker = assemble(api, cluster, settings, health, metrics)
        watches = Watches(
            api.login, handlers.registry, cluster.caches, partial(health.report, "watch"), page_size=PAGE_SIZE
        )
        server = serve(settings.listen, verbs.by_name(), metrics)
        loops = [server, waker.run(), verbs.preemptor.run(), follow_agent_pools(api, cluster, health)]
        await run_service(health, settings.port, watches, loops)


def assemble(
    api: ApiServer, cluster: ClusterState, settings: ExtenderSettings, health: Health, metrics: Metrics
) -> tuple[Verbs, Waker]:
    """Puts together all that decides, without the watches and the server."""
    judge, waiting = Judge(cluster, settings), WaitingPods(cluster)
    waker = Waker(api, cluster, judge, waiting, health, metrics)

    def held_back() -> int:
        rulings = (judge.held_back(state) for state in cluster.nodes.values() if state.node)
        return sum(bool(ruling and ruling.rejection) for ruling in rulings) if cluster.synced else 0

    cluster.on_synced.append(health.note_started)
    metrics.held_back_nodes.set_function(held_back)
    metrics.arriving_pods.set_function(lambda: sum(len(state.arrivals) for state in cluster.nodes.values()))
    chooser = Chooser(cluster, judge, waiting, waker, VolumeWaits(api, cluster, health), settings.strategy)
    planner = Planner(cluster, judge, BudgetList(api, cluster))
    preemptor = Preemptor(api, cluster, judge, planner, waiting, waker, health, metrics, frees_zones=settings.preempt)
    return Verbs(cluster, chooser, preemptor, Binder(api, cluster, judge), health), waker
