"""A trial beside another updater."""

import pytest
import yaml

from cluster.chart.rights import empty_object
from lab.api import TOPOLOGIES
from lab.chart import NAMESPACE
from lab.kubelet import NODE
from lab.pods import container, manifest, run
from lab.tools import REPOSITORY
from lab.topology import TOPOLOGY
from lab.waiting import wait

pytestmark = pytest.mark.cluster(controllers=True)

FREE_CPUS = {"zone": "node-0", "resource": "cpu", "figure": "available"}


def zones(available):
    cpu = {"name": "cpu", "capacity": "16", "allocatable": "15", "available": str(available)}
    return {"zones": [{"name": "node-0", "type": "Node", "resources": [cpu]}]}


def test_a_trial_shows_the_difference_and_writes_nothing(cluster, release):
    """Their figure misses what the init container keeps."""
    cluster.api.create(TOPOLOGIES, empty_object(NODE) | zones(13))
    run(cluster, manifest("p", container("app", 2), initContainers=[container("init", 10, image="done")]))
    notes = release.apply(yaml.safe_load((REPOSITORY / "examples/values/trial.yaml").read_text()))
    assert "This is a trial" in notes
    agent = release.ready("agent")
    wait("the difference", lambda: agent.metric("nrt_trial_excess", **FREE_CPUS) == 8)
    assert 'trial: differs on="node-0 cpu available" ours=5 theirs=13' in agent.log

    theirs = cluster.api.patch(TOPOLOGY, zones(5))
    wait("agreement", lambda: 'trial: agrees again on="node-0 cpu available"' in agent.log)
    assert cluster.api.get(TOPOLOGY) == theirs
    requests = cluster.control_plane.requests(f"system:serviceaccount:{NAMESPACE}:nrt-operator-agent")
    assert {request.is_write for request in requests} == {False}
    assert not release.pods("controller")
