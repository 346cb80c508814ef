"""Gives each test a running cluster. docs/contributing.md shows how to use it."""

import functools
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from lab import program, sandbox, tools
from lab.busy_node import BusyNode
from lab.chart import Release
from lab.cluster import Cluster
from lab.fleet import Fleet
from lab.remote import SandboxedRunner
from lab.services import Agent, Controller
from lab.topology import Recorder

RUNNER = pytest.StashKey[SandboxedRunner]()
WHY_NO_RUNNER = pytest.StashKey[str]()


@functools.cache
def _shared_cluster():
    """It lasts as long as the sandbox, whichever fixtures pytest tears down on the way."""
    return Cluster()


@pytest.fixture
def version(request):
    """The version of Kubernetes under test."""
    return _version(request.node)


@pytest.fixture
def cluster(request, version):
    """An empty node, as the test's `cluster` marks describe it."""
    shared = _shared_cluster()
    shared.reset(**_options(request.node) | {"version": version})
    return shared


@pytest.fixture
def topology(cluster):
    """Every version of the node's object."""
    recorder = Recorder(cluster.api)
    yield recorder
    recorder.close()


@pytest.fixture
def agent(cluster):
    """`nrt agent`, not yet started."""
    return Agent(cluster)


@pytest.fixture
def node(cluster, agent, topology):
    """Pods for a fault to put at risk, and the checks that follow it."""
    return BusyNode(cluster, agent, topology)


@pytest.fixture
def controller(cluster):
    """`nrt controller`, not yet started."""
    return Controller(cluster)


@pytest.fixture
def fleet(cluster):
    """A cluster with no node yet, for several kubelets, the stock scheduler and `nrt extender`."""
    return Fleet(cluster)


@pytest.fixture
def release(cluster):
    """The Helm chart, not yet installed."""
    return Release(cluster)


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("accounting"):
        versions = _chosen_versions() or [tools.OLDEST, tools.NEWEST]
        metafunc.parametrize("version", versions, indirect=True)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Neighbours share a control plane if they want the same one."""
    items.sort(key=lambda item: (_version(item), "controllers" in _options(item)) if _needs_sandbox(item) else ("",))


def pytest_collection_finish(session):
    config = session.config
    wanted = [item for item in session.items if _needs_sandbox(item)]
    if wanted and not config.option.collectonly:
        try:
            config.stash[RUNNER] = SandboxedRunner(session.items)
        except sandbox.UnavailableError as error:
            config.stash[WHY_NO_RUNNER] = str(error)
            return
        config.add_cleanup(config.stash[RUNNER].close)
        for version in sorted({_version(item) for item in wanted}):
            tools.install(version)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item, nextitem):
    if _needs_sandbox(item) and RUNNER in item.config.stash:
        item.config.stash[RUNNER].run(item, nextitem if nextitem and _needs_sandbox(nextitem) else None)
        return True
    return None


def pytest_runtest_setup(item):
    if _needs_sandbox(item) and (reason := item.config.stash.get(WHY_NO_RUNNER, None)):
        if os.environ.get("CI") == "true":
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Show the end of our own programs' logs with a failure, and keep all logs."""
    report = yield
    if report.failed and _needs_sandbox(item) and program.LOGS.exists():
        kept = Path(tempfile.mkdtemp(prefix=re.sub(r"\W+", "-", item.name)[:80] + "-"))
        shutil.copytree(program.LOGS, kept, dirs_exist_ok=True)
        for log in sorted(kept.glob("*.log")):
            if re.fullmatch(r"agent.*|extender.*|controller(-\d+)?", log.stem) and (
                text := log.read_text(errors="replace")
            ):
                report.sections.append((log.name, "\n".join(text.splitlines()[-40:])))
        report.sections.append(("all logs", str(kept)))
    return report


def _needs_sandbox(item):
    return item.path.is_relative_to(Path(__file__).parent) and "cluster" in getattr(item, "fixturenames", ())


def _options(item):
    """The keywords of `Cluster.reset`. Those of a test's marks replace those of its module's."""
    marks = reversed(list(item.iter_markers("cluster")))
    return {name: value for mark in marks for name, value in mark.kwargs.items()}


def _version(item):
    parameter = item.callspec.params.get("version") if hasattr(item, "callspec") else None
    return parameter or _options(item).get("version") or (_chosen_versions() or [tools.NEWEST])[-1]


def _chosen_versions():
    chosen = os.environ.get("LAB_VERSIONS", "")
    return list(tools.VERSIONS) if chosen == "all" else chosen.replace(",", " ").split()
