"""Puts the controller together."""

import logging
from contextlib import aclosing

from nrt_operator import __version__
from nrt_operator.controller import handlers
from nrt_operator.controller.settings import ControllerSettings
from nrt_operator.controller.waiting import Queue, watch_unbound_pods
from nrt_operator.controller.waker import PluginWaker
from nrt_operator.kube.client import ApiServer
from nrt_operator.kube.kopf_runner import PAGE_SIZE, Watches
from nrt_operator.kube.login import log_in
from nrt_operator.service.health import Health
from nrt_operator.service.lifecycle import run_service

logger = logging.getLogger(__name__)


async def run_controller(settings: ControllerSettings) -> None:
    login, health = log_in(settings.kubeconfig), Health()
    logger.info("starting", extra={"version": __version__, "server": login.server})
    async with aclosing(ApiServer(login)) as api:
        waker = PluginWaker(api, health, settings.wake_period)
        health.liveness_checks.append(waker.why_stuck)
        queue = Queue(health, waker.set_waiting)
        if settings.scale_up != "none" or settings.shapes:
            from nrt_operator.controller.whole_cluster import watch_cluster  # Only these settings need the node model.

            registry, caches, loops = watch_cluster(api, settings, queue, health)
        else:
            registry, caches, loops = handlers.registry, [watch_unbound_pods(queue, health)], []
        watches = Watches(login, registry, caches, lambda error: health.report("watch", error), page_size=PAGE_SIZE)
        await run_service(health, settings.port, watches, [waker.run(), *loops])
    logger.info("stopped")
