"""A node that changes pools changes agents, and never has two."""

import pytest

from lab.chart import NAMESPACE
from lab.kubelet import NODE_PATH

pytestmark = pytest.mark.cluster(controllers=True)


def test_the_new_agent_waits_until_the_old_one_has_gone(cluster, release, topology):
    pools = {"small": {"kubelet": {"socketOnly": True, "configPath": "/var/lib/kubelet/config.yaml"}}}
    notes = release.apply({"controller": {"enabled": False}, "nodePoolLabel": "pool", "nodePools": pools})
    assert "Socket-only mode in the pool small" in notes
    topology.expect_attribute("accounting", "exact", within=90)

    events = cluster.api.watch(f"/api/v1/namespaces/{NAMESPACE}/pods")
    on_the_node = {next(events)["object"]["metadata"]["name"]}
    cluster.api.patch(NODE_PATH, {"metadata": {"labels": {"pool": "small"}}})
    topology.expect_attribute("accounting", "estimated", within=90)
    for event in events:
        pod = event["object"]
        if event["type"] == "DELETED" or pod["status"]["phase"] in ("Succeeded", "Failed"):
            on_the_node.discard(pod["metadata"]["name"])
        elif "nodeName" in pod["spec"]:
            on_the_node.add(pod["metadata"]["name"])
            assert len(on_the_node) == 1
            if pod["metadata"]["labels"].get("nrt-operator/pool") == "small":
                break
    assert topology.deletions == 0
