"""Makes a command's flags from its declared settings."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

import click

from nrt_operator.service.settings import SWITCH, ServiceSettings, Setting, declared, load_settings


class SettingsCommand(click.Command):
    """A command that passes its callback one `settings` argument in place of the flags and the config file."""

    def __init__(self, *args: Any, settings: type[ServiceSettings], hide: Collection[str] = (), **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._settings = settings
        self._flags = [option for option in declared(settings) if option.kind.placeholder and option.name not in hide]
        self.params += [
            click.Option(["--config"], type=Path, metavar="FILE", help="A YAML file of settings. Flags override it."),
            *map(_option, self._flags),
        ]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Go programs take `-name` for `--name`, and so the updaters that this one replaces do.
        known = {name for param in self.params for name in param.opts}
        return super().parse_args(ctx, [f"-{arg}" if f"-{arg.partition('=')[0]}" in known else arg for arg in args])

    def invoke(self, ctx: click.Context) -> Any:
        flags = {option.name: ctx.params.pop(option.name) for option in self._flags}
        ctx.params["settings"] = load_settings(self._settings, flags, os.environ, ctx.params.pop("config"))
        return super().invoke(ctx)


def _option(setting: Setting) -> click.Option:
    notes = [f"{label}: {value}" for label, value in (("default", setting.default_text), ("env", setting.env)) if value]
    help = f"{setting.help}  [{'; '.join(notes)}]" if notes else setting.help
    if setting.kind is SWITCH:  # Both `--name` and `--name=false`
        return click.Option([setting.flag], is_flag=False, flag_value="true", metavar="[BOOL]", help=help)
    return click.Option([setting.flag], metavar=setting.kind.placeholder, help=help)
