"""Puts the webhook together."""

import logging
from contextlib import aclosing

from nrt_operator import __version__
from nrt_operator.kube.client import ApiServer
from nrt_operator.kube.login import log_in
from nrt_operator.service.health import Health
from nrt_operator.service.lifecycle import run_service
from nrt_operator.webhook.certificates import CertificateKeeper
from nrt_operator.webhook.scheduler_probes import SchedulerProbes
from nrt_operator.webhook.server import Adopter, serve
from nrt_operator.webhook.settings import WebhookSettings

logger = logging.getLogger(__name__)


async def run_webhook(settings: WebhookSettings) -> None:
    login, health = log_in(settings.kubeconfig), Health()
    logger.info("starting", extra={"version": __version__, "server": login.server})
    async with aclosing(ApiServer(login)) as api:
        keeper = CertificateKeeper(api, settings.configuration, health)
        probes = SchedulerProbes(settings.scheduler_probes, health)
        adopter = Adopter(settings.scheduler_name, lambda: probes.passing, health.registry)
        loops = [keeper.run(), probes.run(), serve(adopter, settings.webhook_port, keeper.tls)]
        await run_service(health, settings.port, None, loops)
    logger.info("stopped")
