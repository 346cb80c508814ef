"""`nrt extender`"""

import asyncio

import click

from nrt_operator.cli.setting_flags import SettingsCommand
from nrt_operator.extender.settings import ExtenderSettings
from nrt_operator.kube.lean_imports import lean_imports
from nrt_operator.service.logs import configure_logs


@click.command("extender", cls=SettingsCommand, settings=ExtenderSettings)
def command(settings: ExtenderSettings) -> None:
    """Keep a kube-scheduler from binding pods that a kubelet would refuse."""
    with lean_imports():
        from nrt_operator.extender.run import run_extender

    configure_logs(settings.log_format, settings.log_level)
    asyncio.run(run_extender(settings))
