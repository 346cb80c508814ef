"""docs/settings.md is made from the declarations. Run this file to print its tables."""

from pathlib import Path

from nrt_operator.agent.settings import AgentSettings
from nrt_operator.controller.settings import ControllerSettings
from nrt_operator.extender.settings import ExtenderSettings
from nrt_operator.service.settings import SWITCH, ServiceSettings, declared
from nrt_operator.webhook.settings import WebhookSettings

PAGE = Path(__file__).parents[3] / "docs/settings.md"


def row(setting):
    kind = setting.kind
    names = [f"`{setting.flag}`"] * bool(kind.placeholder) + [f"`{key}`" for key in (setting.key, *setting.other_keys)]
    names += [f"`${setting.env}`"] * bool(setting.env)
    value = "`true`, `false`" if kind is SWITCH else (kind.placeholder or "config file only").lower()
    if "|" in value:
        value = ", ".join(f"`{each}`" for each in kind.placeholder.split("|"))
    default = f"`{setting.default_text}`" if setting.default_text else ""
    return f"| {'<br>'.join(names)} | {value} | {default} | {setting.help.replace('<', '&lt;')} |"


def tables():
    shared = declared(ServiceSettings)
    groups = [shared] + [
        declared(each)[len(shared) :] for each in (AgentSettings, ControllerSettings, ExtenderSettings, WebhookSettings)
    ]
    head = ["| Flag and key | Value | Default | Meaning |", "|---|---|---|---|"]
    return ["\n".join([*head, *map(row, group)]) for group in groups]


def test_the_page_has_exactly_the_declared_settings():
    assert [block.strip() for block in PAGE.read_text().split("\n\n") if block.startswith("|")] == tables()


if __name__ == "__main__":
    print(*tables(), sep="\n\n")
