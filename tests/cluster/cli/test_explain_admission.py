"""The model against the real kubelet. `make agreement` is the long form, and EXPLAIN_SEED picks other pods."""

import os

import pytest

from cluster.commands import verdict
from lab.agreement import SETUPS, DeviceNode, Tally, compare
from lab.pods import container, manifest

SEED = os.environ.get("EXPLAIN_SEED", "0")
PODS = int(os.environ.get("EXPLAIN_PODS", "25"))  # For each setup


@pytest.mark.parametrize(
    "setup",
    [pytest.param(setup, marks=pytest.mark.cluster(**setup.cluster_options()), id=str(setup)) for setup in SETUPS[:10]],
)
def test_explain_agrees_with_the_kubelet(cluster, agent, topology, setup):
    tally = Tally()

    compare(DeviceNode(cluster, agent, topology), setup, SEED, PODS, tally)

    assert not tally.mistakes, "\n".join(tally.mistakes)
    assert len(tally.doubts) <= PODS // 10, "\n".join(tally.doubts)
    assert min(tally.answers["yes"], tally.answers["no"]) >= 3
    assert tally.followed["unknown"] <= PODS // 3


@pytest.mark.parametrize(
    "spec",
    [
        pytest.param({"containers": [container("app", 6)]}, id="cpus"),
        pytest.param({"containers": [container("app", "500m", "11Gi")]}, id="memory"),
        pytest.param({"containers": [container("app", 2)], "initContainers": [container("init", 8)]}, id="init"),
    ],
)
def test_as_many_copies_are_admitted_as_explain_counts(cluster, agent, topology, spec):
    node = DeviceNode(cluster, agent, topology)
    said = verdict(cluster, manifest("copy", **spec))
    assert said["copiesExact"]
    assert said["copies"] > 1
    for part in (*spec["containers"], *spec.get("initContainers", ())):
        part["image"] = "missing"
    reasons = [node.offer(manifest(f"copy-{index}", **spec)) for index in range(said["copies"] + 1)]
    assert reasons[:-1] == [None] * said["copies"]
    assert reasons[-1] is not None
