"""Puts the webhook together."""

from nrt_operator.service.health import Health
from nrt_operator.service.lifecycle import logged_in, run_service
from nrt_operator.webhook.certificates import CertificateKeeper
from nrt_operator.webhook.scheduler_probes import SchedulerProbes
from nrt_operator.webhook.server import Adopter, serve
from nrt_operator.webhook.settings import WebhookSettings


async def run_webhook(settings: WebhookSettings) -> None:
    async with logged_in(settings.kubeconfig) as api:
        health = Health()
        keeper = CertificateKeeper(api, settings.configuration, health)
        probes = SchedulerProbes(settings.scheduler_probes, health)
        adopter = Adopter(settings.scheduler_name, lambda: probes.passing, health.registry)
        loops = [keeper.run(), probes.run(), serve(adopter, settings.webhook_port, keeper.tls)]
        await run_service(health, settings.port, None, loops)
