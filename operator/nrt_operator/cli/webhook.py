"""`nrt webhook`"""

import asyncio

import click

from nrt_operator.cli.setting_flags import SettingsCommand
from nrt_operator.kube.lean_imports import lean_imports
from nrt_operator.service.logs import configure_logs
from nrt_operator.webhook.settings import WebhookSettings


@click.command("webhook", cls=SettingsCommand, settings=WebhookSettings)
def command(settings: WebhookSettings) -> None:
    """Send new pods that name the default scheduler to ours."""
    with lean_imports():
        from nrt_operator.webhook.run import run_webhook

    configure_logs(settings.log_format, settings.log_level)
    asyncio.run(run_webhook(settings))
