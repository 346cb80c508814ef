"""Every example of values renders. tests/cluster/chart has the other examples."""

import pytest
import yaml

from chart.rendering import LINUX_ONLY, render
from lab.tools import REPOSITORY

pytestmark = LINUX_ONLY


@pytest.mark.parametrize("file", sorted(REPOSITORY.glob("examples/values/*")), ids=lambda file: file.stem)
def test_the_values_render_and_make_a_difference(file):
    assert render(yaml.safe_load(file.read_text())) != render({})
