"""Installs Prometheus for the test that needs it. The sandbox has no network, so it happens before the tests begin."""

import sys

from lab import tools


def pytest_collection_finish(session):
    wanted = any(item.path.name == "test_monitoring.py" for item in session.items)
    if wanted and sys.platform == "linux" and not session.config.option.collectonly:
        tools.install("prometheus")
