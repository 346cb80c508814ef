"""Puts the agent together."""

import asyncio
import logging
from functools import partial

from nrt_operator.agent import handlers
from nrt_operator.agent.api_view import ApiView
from nrt_operator.agent.file_triggers import FileTriggers
from nrt_operator.agent.kubelet_triggers import follow_kubelet, follow_plugins
from nrt_operator.agent.metrics import Metrics
from nrt_operator.agent.node_events import NodeEvents
from nrt_operator.agent.publisher import Publisher
from nrt_operator.agent.rate_limiter import RateLimiter
from nrt_operator.agent.reconciler import Reconciler
from nrt_operator.agent.refusal_events import RefusalEvents
from nrt_operator.agent.refusals import Refusal
from nrt_operator.agent.scanner import Scanner
from nrt_operator.agent.settings import AgentSettings
from nrt_operator.agent.trial import Trial
from nrt_operator.agent.triggers import Triggers
from nrt_operator.core.topology.schema import Document
from nrt_operator.core.values.errors import NrtError
from nrt_operator.kube.kopf_runner import Watches
from nrt_operator.service.health import Health
from nrt_operator.service.lifecycle import logged_in, run_service

ONESHOT_SECONDS = 30

logger = logging.getLogger(__name__)


async def run_agent(settings: AgentSettings) -> None:
    node_name = settings.require_node_name()
    async with logged_in(settings.kubeconfig, node=node_name) as api:
        for key in settings.ignored:
            logger.warning("setting ignored, because hiding pods would overstate what is free", extra={"setting": key})
        health, triggers, limiter = Health(), Triggers(), RateLimiter(settings.max_writes_per_second)
        metrics, scanner = Metrics(health.registry, node_name), Scanner(settings, api.login)
        publisher = Publisher(api, limiter, metrics, dry_run=settings.no_publish)
        writes_events = not (settings.no_publish or settings.trial)

        def on_object(current: Document | None) -> None:
            if publisher.observe(current):
                triggers.fire(ask_kubelet=False)

        def on_refusal(refusal: Refusal) -> None:
            metrics.refused_pods.labels(refusal.reason).inc()
            if writes_events:
                events.note_refusal(refusal)

        view = ApiView(settings, triggers, on_object, publisher.stored.listed, on_refusal)
        events = RefusalEvents(api, node_name, view.refused_pods)
        watches = Watches(api.login, handlers.registry, view.caches, partial(health.report, "watch"))
        files = FileTriggers(scanner.state, settings.socket, triggers, health, sysfs=settings.sysfs_root)
        trial = Trial(health.registry) if settings.trial else None
        reconciler = Reconciler(
            settings,
            triggers,
            files,
            view,
            scanner,
            publisher,
            limiter,
            health,
            metrics,
            watches.retry_now,
            trial,
            events.note_figures,
        )
        health.liveness_checks.append(reconciler.why_stuck)

        loops = [
            reconciler.run(),
            files.run(),
            follow_kubelet(scanner.kubelet, triggers),
            follow_plugins(scanner.kubelet, triggers),
        ]
        if writes_events:
            loops += [NodeEvents(api, health, node_name).run(), events.run()]
        if settings.oneshot:
            loops.append(_give_up(health))
        await run_service(health, settings.port, watches, loops)


async def _give_up(health: Health) -> None:
    await asyncio.sleep(ONESHOT_SECONDS)
    raise NrtError(f"nothing was published in {ONESHOT_SECONDS} s: {'; '.join(health.why_not_ready())}")
