"""The examples of values, and those in the docs. tests/cluster/chart has the other examples."""

import re

import pytest
import yaml

from chart.rendering import LINUX_ONLY, file_in, render
from lab.tools import REPOSITORY
from nrt_operator import __version__

pytestmark = LINUX_ONLY


def yaml_in(page):
    text = (REPOSITORY / "docs" / page).read_text()
    return [yaml.safe_load(block) for block in re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)]


@pytest.mark.parametrize("file", sorted(REPOSITORY.glob("examples/values/*")), ids=lambda file: file.stem)
def test_the_values_render_and_make_a_difference(file):
    assert render(yaml.safe_load(file.read_text())) != render({})


def test_the_quickstarts_kubelet_settings_are_those_that_a_real_kubelet_starts_with():
    example = yaml.safe_load((REPOSITORY / "examples/kubelet/single-numa-node.yaml").read_text())
    del example["apiVersion"], example["kind"]
    assert yaml_in("quickstart.md") == [example]


def test_the_manuals_pool_renders_and_its_profile_is_the_charts():
    (pools,), (documented,) = yaml_in("install.md"), yaml_in("plugin.md")
    objects = render(pools | {"scheduler": {"enabled": True, "kind": "plugin", "name": "topology-aware"}})
    assert ("DaemonSet", "nrt-operator-agent-gpu") in objects
    assert file_in(objects, "nrt-operator-scheduler", "scheduler.yaml")["profiles"] == documented["profiles"]


def test_the_manuals_commands_name_this_versions_files():
    text = "".join(page.read_text() for page in (REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")))
    assert set(re.findall(r"nrt[-_]operator[-:](\d+\.\d+\.\d+)", text)) == {__version__}
