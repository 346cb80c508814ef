"""Puts together the parts of the controller that watch every pod, Node and object."""

from collections.abc import Coroutine
from typing import Any

from nrt_operator.controller.scale_up import ScaleUp
from nrt_operator.controller.settings import ControllerSettings
from nrt_operator.controller.shape_metrics import ShapeMetrics
from nrt_operator.controller.stand_ins import StandIns
from nrt_operator.controller.waiting import Queue
from nrt_operator.controller.wishes import wait_of
from nrt_operator.kube.client import ApiServer
from nrt_operator.kube.kopf_runner import Registry
from nrt_operator.kube.watch_cache import WatchCache
from nrt_operator.live import handlers
from nrt_operator.live.cluster_state import ClusterState
from nrt_operator.service.health import Health


def watch_cluster(
    api: ApiServer, settings: ControllerSettings, queue: Queue, health: Health
) -> tuple[Registry, list[WatchCache[Any]], list[Coroutine[Any, Any, None]]]:
    """Returns the handlers, their caches, and the loops that work from those."""
    cluster, loops = ClusterState(), []
    cluster.on_synced.append(health.note_started)
    cluster.on_pod.append(lambda old, new: queue.note(wait_of(old), wait_of(new)))
    if settings.scale_up != "none":
        stand_ins = StandIns(api, cluster, api.login.namespace, settings)
        loops.append(ScaleUp(api, cluster, stand_ins, settings, health).run())
    if settings.shapes:
        loops.append(ShapeMetrics(cluster, settings.shapes, health).run())
    return handlers.registry, cluster.caches, loops
