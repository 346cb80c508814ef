"""What the random walk has found, each in the fewest steps."""

import pytest

from lab.ledger import Ledger
from lab.machine import GI
from lab.pods import admits, container, delete, manifest, run, settle
from lab.random_pods import NIC
from lab.services import SOCKET_ONLY
from lab.tools import OLDEST
from lab.waiting import wait


def hold(cluster, name, *containers, phase="Pending"):
    run(cluster, manifest(name, *(each | {"image": "missing"} for each in containers)), phase)


@pytest.mark.accounting
@pytest.mark.cluster(kubelet={"topologyManagerPolicy": "best-effort", "topologyManagerScope": "pod"})
def test_memory_that_the_kubelet_releases_from_the_wrong_zone_is_counted_where_it_counts_it(cluster, agent, topology):
    agent.start()
    # Both join one group. A release begins with zone 0, and so leaves room there.
    hold(cluster, "wide", container("app", "100m", "30Gi"))
    hold(cluster, "brief", container("app", "100m", "4Gi"))
    delete(cluster, "brief", force=True)
    topology.expect("memory", [4 * GI, 19 * GI])
    # Memory has no say on a pod that fits nowhere. Its first container lands in zone 0, and undoes the group there.
    hold(cluster, "too-big", container("first", 2), container("second", 1, "100Gi"), phase="Failed")
    hold(cluster, "narrow", container("app", 2, "2Gi"))
    topology.expect("memory", [2 * GI, 19 * GI])

    for name in ("wide", "narrow"):
        delete(cluster, name, force=True)
        topology.expect("memory", [26 * GI, 25 * GI])
        assert admits(cluster, {"name": "purge", "image": "app"})
        assert Ledger(cluster).written_as_free()["memory"] == [26 * GI, 25 * GI]
        topology.expect("memory", [26 * GI, 25 * GI])

    # No pod is left, and only the state file shows that zone 1 has lost 2 GiB for good.
    agent.kill()
    agent.start(*SOCKET_ONLY)
    topology.expect_attribute("accounting", "estimated")
    assert topology.latest.per_zone("memory") == [26 * GI, 0]


@pytest.mark.cluster(version=OLDEST, kubelet={"topologyManagerPolicy": "restricted"})
def test_an_old_kubelet_drifts_under_restricted_too(cluster, agent, topology):
    """It lets a block span a zone that holds memory of its own, and then releases the wrong part."""
    agent.start()
    hold(cluster, "narrow", container("app", 2, "4Gi"))
    hold(cluster, "wide", container("app", 20, "30Gi"))
    delete(cluster, "wide", force=True)

    topology.expect("memory", [26 * GI, 23 * GI])
    assert admits(cluster, {"name": "purge", "image": "app"})
    assert Ledger(cluster).written_as_free()["memory"] == [26 * GI, 23 * GI]


@pytest.mark.accounting
def test_a_running_pod_that_a_new_kubelet_refuses_gives_back_its_cpus(cluster, agent, topology):
    """Its init container has ended, so the device is asked for again. The API then says that the pod succeeded."""
    plugin = cluster.plugin(NIC, {"nic-0": [0]})
    agent.start()
    first = container("first", 1, more={NIC: 1}, image="done")
    run(cluster, manifest("refused", container("app", 4), initContainers=[first]))
    plugin.unhealthy = {"nic-0"}
    plugin.announce()
    wait("no healthy device", lambda: not cluster.kubelet.allocatable().get("devices"))
    topology.expect("cpu", [10, 16])

    cluster.kubelet.restart()
    plugin.register()
    settle(cluster, "refused", "Succeeded")
    topology.expect("cpu", [15, 16])
    assert admits(cluster, {"name": "purge", "image": "app"})
    assert Ledger(cluster).written_as_free()["cpu"] == [15, 16]
