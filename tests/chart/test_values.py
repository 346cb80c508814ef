"""The chart's values, their schema and their table in the docs keep in step with the declared settings."""

import json
import re

import pytest
import yaml

from lab.chart import CHART
from lab.control_plane import CRD_FILE
from lab.tools import REPOSITORY
from nrt_operator import __version__
from nrt_operator.agent.settings import AgentSettings
from nrt_operator.controller.settings import ControllerSettings
from nrt_operator.core.values.errors import ParseError
from nrt_operator.extender.settings import ExtenderSettings
from nrt_operator.service.settings import declared
from nrt_operator.webhook.settings import WebhookSettings

VALUES = yaml.safe_load((CHART / "values.yaml").read_text())
SCHEMA = json.loads((CHART / "values.schema.json").read_text())
COMPONENTS = {
    "agent": AgentSettings,
    "controller": ControllerSettings,
    "scheduler.extender": ExtenderSettings,
    "scheduler.webhook": WebhookSettings,
}
PORTS_IN_A_SHARED_POD = {"scheduler.extender": {"port": 8082}, "scheduler.webhook": {"port": 8083}}

FROM_THE_POD = {
    "kubeconfig",
    "nodeName",
    "nodeAddress",
    "configuration",
    "schedulerName",
    "schedulerProbes",
    "standInOwner",
}
FROM_KUBELET_VALUES = {
    "readerSocket",
    "kubeletStateDir",
    "devicePluginDir",
    "podresourcesSocket",
    "kubeletConfigFile",
    "kubeletConfigDir",
}
NOT_FOR_A_DAEMON = {"oneshot", "noPublish", "watchNamespace", "podExclude"}

each_component = pytest.mark.parametrize("component", COMPONENTS)


def settings_of(component):
    return {setting.key: setting for setting in declared(COMPONENTS[component])}


def config_schema(component):
    properties = SCHEMA["properties"]
    for key in f"{component}.config".split("."):
        properties = properties[key]["properties"]
    return {
        key: SCHEMA["definitions"][rule["$ref"].rpartition("/")[2]] if "$ref" in rule else rule
        for key, rule in properties.items()
    }


def schema_paths(schema, prefix=""):
    for key, rule in schema["properties"].items():
        if "properties" in rule and key != "updateStrategy":
            yield from schema_paths(rule, f"{prefix}{key}.")
        else:
            yield prefix + key


def expand(name):
    """In the docs, `*` stands for each component that has such a value."""
    paths = {name.replace("*", prefix) for prefix in ("scheduler", *COMPONENTS)}
    return paths & set(schema_paths(SCHEMA)) or paths


def documented():
    """Each value in the tables, with the text of its default if the table has that column."""
    rows, has_defaults = {}, False
    pages = (REPOSITORY / "docs" / name for name in ("install.md", "plugin.md"))
    for line in "".join(page.read_text().partition("\n## Values\n")[2] for page in pages).splitlines():
        if line.startswith("| Value |"):
            has_defaults = "| Default |" in line
        elif line.startswith("| `"):
            _, names, default, *_ = line.split("|")
            for name in re.findall(r"`(.+?)`", names):
                for path in expand(name):
                    rows[path] = default.strip(" `") if has_defaults else None
    return rows


def default_of(path):
    value = VALUES
    for key in path.split("."):
        value = value.get(key)
    return None if value in ("", [], {}) else value


@each_component
def test_every_setting_is_a_value_unless_the_chart_decides_it(component):
    expected = settings_of(component).keys() - FROM_THE_POD - FROM_KUBELET_VALUES - NOT_FOR_A_DAEMON
    assert config_schema(component).keys() == expected


@each_component
def test_the_values_are_the_programs_own_defaults(component):
    settings = settings_of(component)
    config = default_of(f"{component}.config")
    defaults = {key: settings[key].default for key in config}
    assert config == defaults | PORTS_IN_A_SHARED_POD.get(component, {})


@each_component
def test_the_schema_has_the_programs_choices_and_bounds(component):
    for key, rule in config_schema(component).items():
        kind = settings_of(component)[key].kind
        if "|" in (kind.placeholder or ""):
            assert rule["enum"] == kind.placeholder.split("|"), key
        elif kind.placeholder == "BOOL":
            assert rule["type"] == "boolean", key
        elif kind.placeholder == "N":
            assert [kind.parse(rule[bound]) for bound in ("minimum", "maximum")] == [rule["minimum"], rule["maximum"]]
            with pytest.raises(ParseError):
                kind.parse(rule["maximum"] + 1)


def test_the_docs_list_every_value_with_its_default():
    rows = documented()
    assert rows.keys() == set(schema_paths(SCHEMA)) - {"global", "enabled"}  # A parent chart sets those two.
    stated = {path: yaml.safe_load(text) for path, text in rows.items() if text is not None}
    assert stated == {path: default_of(path) for path in stated}


def test_the_charts_copies_are_current():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == __version__, "run make chart"
    assert (CHART / "files" / CRD_FILE.name).read_text() == CRD_FILE.read_text(), "run make chart"
