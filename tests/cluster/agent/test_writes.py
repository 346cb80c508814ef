"""When the agent writes, and how it shares its object with others."""

import time

import pytest

from lab.api import TOPOLOGIES
from lab.kubelet import NODE, NODE_PATH
from lab.pods import container, create, manifest, run, settle
from lab.topology import TOPOLOGY
from lab.waiting import wait


def edit_as_rival(cluster, number):
    body = {"zones": [{"name": f"edit-{number}", "type": "Node"}]}
    cluster.api.patch(f"{TOPOLOGY}?fieldManager=other-updater", body)


def test_a_quiet_node_causes_no_writes_and_no_log_lines(cluster, agent, topology):
    run(cluster, manifest("p", container("a", 4)))
    agent.start("--sleep-interval=100ms")
    writes, log, scans = agent.writes(), agent.log, agent.metric("nrt_scan_duration_seconds_count")
    cluster.api.patch(TOPOLOGY, {"metadata": {"annotations": {"nrt-operator/woken-at": "x"}, "labels": {"a": "b"}}})
    wait("ten more scans", lambda: agent.metric("nrt_scan_duration_seconds_count") > scans + 10)
    assert agent.log == log
    agent.stop()
    agent.start()
    assert agent.writes() == writes == [f"patch {TOPOLOGY}?fieldManager=nrt-agent&fieldValidation=Ignore&force=true"]
    assert topology.deletions == 0


def test_a_burst_of_pods_is_written_at_most_ten_times_a_second(cluster, agent, topology):
    agent.start()
    names = [f"p{number}" for number in range(60)]
    started, before = time.monotonic(), len(agent.writes())
    for name in names:
        create(cluster, manifest(name, container("a", "10m", "64Mi")))
    for name in names:
        settle(cluster, name, "Running")
    topology.until("memory", lambda version: sum(version.per_zone("memory")), (53 * 1024 - 60 * 64) * 2**20)
    assert len(agent.writes()) - before <= 5 + 5 * (time.monotonic() - started)


def test_an_edited_or_deleted_object_is_restored(cluster, agent, topology):
    agent.start()
    edit_as_rival(cluster, 1)
    wait("repair", lambda: cluster.api.get(TOPOLOGY)["zones"][0]["name"] == "node-0", 5)
    cluster.api.delete(TOPOLOGY)
    wait("restoration", lambda: cluster.api.exists(TOPOLOGY), 5)
    topology.expect("cpu", [15, 16])
    agent.wait_ready()


def test_no_object_is_written_for_a_node_that_is_gone(cluster, agent):
    """The garbage collector would delete it again, and the two would go on for ever."""
    agent.start()
    time.sleep(3.5)  # Until the kubelet's answers are trusted without asking again
    cluster.api.delete(NODE_PATH)
    agent.wait_unready("no Node named")
    errors = agent.metric("nrt_errors_total")
    cluster.api.delete(TOPOLOGY)
    wait("more attempts", lambda: agent.metric("nrt_errors_total") > errors + 2)
    assert not cluster.api.exists(TOPOLOGY)


def test_a_rival_is_named_and_not_raced(cluster, agent, topology):
    agent.start()
    for number in range(3):
        edit_as_rival(cluster, number)
        wait("repair", lambda: cluster.api.get(TOPOLOGY)["zones"][0]["name"] == "node-0", 5)
    agent.wait_unready("other-updater")
    scans = agent.metric("nrt_scan_duration_seconds_count")
    edit_as_rival(cluster, 3)
    wait("two more scans", lambda: agent.metric("nrt_scan_duration_seconds_count") > scans + 1)
    assert cluster.api.get(TOPOLOGY)["zones"][0]["name"] == "edit-3"
    assert agent.get("/healthz")[0] == 200

    def reports():
        events = cluster.api.items("/api/v1/namespaces/default/events")
        return [each["message"] for each in events if each["reason"] == "TopologyContested"]

    assert "other-updater" in wait("an Event", reports)[0]
    assert "TopologyContested" in cluster.run("kubectl", "describe", "node", NODE).stdout

    run(cluster, manifest("p", container("a", 4)))  # News doesn't wait for the next repair.
    topology.expect("cpu", [11, 16])
    assert len(reports()) == 1


def test_another_updaters_object_is_taken_over_in_place(cluster, agent, topology):
    namespace = cluster.api.get("/api/v1/namespaces/default")["metadata"]
    figures = {"capacity": 1, "allocatable": 1, "available": 1}
    before = cluster.api.create(
        f"{TOPOLOGIES}?fieldManager=nfd-topology-updater",
        {
            "apiVersion": "topology.node.k8s.io/v1alpha2",
            "kind": "NodeResourceTopology",
            "metadata": {
                "name": NODE,
                "labels": {"team": "hpc"},
                "annotations": {
                    "topology.node.k8s.io/fingerprint": "pfp0v001stale",
                    "k8stopoawareschedwg/rte-update": "periodic",
                    "note": "mine",
                },
                "ownerReferences": [
                    {"apiVersion": "v1", "kind": "Namespace", "name": "default", "uid": namespace["uid"]}
                ],
            },
            "attributes": [{"name": "old", "value": "old"}],
            "topologyPolicies": ["None"],
            "zones": [{"name": "node-0", "type": "Node", "resources": [{"name": "example.com/kvm", **figures}]}],
        },
    )
    agent.start("--topology-policies=false")
    topology.expect("cpu", [15, 16])
    after = topology.latest
    metadata = after.body["metadata"]
    assert metadata["uid"] == before["metadata"]["uid"]
    assert metadata["labels"] == {"team": "hpc", "app.kubernetes.io/managed-by": "nrt-operator"}
    assert set(metadata["annotations"]) == {"note", "nrt-operator/free-cpus", "nrt-operator/holders"}
    assert [owner["kind"] for owner in metadata["ownerReferences"]] == ["Node"]
    assert after.attribute("old") is None
    assert "topologyPolicies" not in after.body
    assert len(agent.writes()) == 1

    agent.stop()
    agent.start("--publish-holders=false")
    assert "nrt-operator/holders" not in cluster.api.get(TOPOLOGY)["metadata"]["annotations"]


@pytest.mark.parametrize("publish", [True, False])
def test_oneshot_exits_after_one_pass(cluster, agent, publish):
    agent.start("-oneshot", f"-no-publish={not publish}", ready=False)
    assert agent.process.wait(30) == 0
    assert cluster.api.exists(TOPOLOGY) == publish
    assert ("would publish" in agent.log) != publish
