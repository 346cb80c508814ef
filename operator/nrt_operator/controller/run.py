"""Puts the controller together."""

from functools import partial

from nrt_operator.controller import handlers
from nrt_operator.controller.settings import ControllerSettings
from nrt_operator.controller.waiting import Queue, watch_unbound_pods
from nrt_operator.controller.waker import PluginWaker
from nrt_operator.kube.kopf_runner import PAGE_SIZE, Watches
from nrt_operator.service.health import Health
from nrt_operator.service.lifecycle import logged_in, run_service


async def run_controller(settings: ControllerSettings) -> None:
    async with logged_in(settings.kubeconfig) as api:
        health = Health()
        waker = PluginWaker(api, health, settings.wake_period)
        health.liveness_checks.append(waker.why_stuck)
        queue = Queue(health, waker.set_waiting)
        if settings.scale_up != "none" or settings.shapes:
            from nrt_operator.controller.whole_cluster import watch_cluster  # Only these settings need the node model.

            registry, caches, loops = watch_cluster(api, settings, queue, health)
        else:
            registry, caches, loops = handlers.registry, [watch_unbound_pods(queue, health)], []
        watches = Watches(api.login, registry, caches, partial(health.report, "watch"), page_size=PAGE_SIZE)
        await run_service(health, settings.port, watches, [waker.run(), *loops])
