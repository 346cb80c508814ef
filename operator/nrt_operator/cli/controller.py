"""`nrt controller`"""

import asyncio

import click

from nrt_operator.cli.setting_flags import SettingsCommand
from nrt_operator.controller.settings import ControllerSettings
from nrt_operator.kube.lean_imports import lean_imports
from nrt_operator.service.logs import configure_logs


@click.command("controller", cls=SettingsCommand, settings=ControllerSettings)
def command(settings: ControllerSettings) -> None:
    """Wake the scheduler while pods wait on stale figures."""
    with lean_imports():
        from nrt_operator.controller.run import run_controller

    configure_logs(settings.log_format, settings.log_level)
    asyncio.run(run_controller(settings))
