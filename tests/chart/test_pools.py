"""Node pools: each has its own values, and every node belongs to one DaemonSet."""

import pytest

from chart.rendering import LINUX_ONLY, agent_pod, file_in, refusal, render
from lab import tools

pytestmark = LINUX_ONLY

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def pools(**pools):
    return {"nodePoolLabel": "pool", "nodePools": pools}


def daemon_sets_for(objects, labels):
    def holds(requirement):
        return (labels.get(requirement["key"]) in requirement["values"]) == (requirement["operator"] == "In")

    def wants(name):
        terms = agent_pod(objects, name)["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
        return any(all(map(holds, term["matchExpressions"])) for term in terms)

    return [name for kind, name in objects if kind == "DaemonSet" and wants(name)]


def test_a_node_has_one_daemon_set_whatever_the_users_affinity():
    terms = [{"matchExpressions": [{"key": "rack", "operator": "In", "values": [rack]}]} for rack in "ab"]
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}
    objects = render(pools(gpu={"labelValues": ["a100", "h100"]}, edge={}) | {"agent": {"affinity": affinity}})
    for labels, suffix in [({}, ""), ({"pool": "gpu"}, ""), ({"pool": "h100"}, "-gpu"), ({"pool": "edge"}, "-edge")]:
        for rack in "ab":
            assert daemon_sets_for(objects, labels | {"rack": rack}) == [f"nrt-operator-agent{suffix}"]
        assert daemon_sets_for(objects, labels | {"rack": "c"}) == []


@pytest.mark.parametrize("version", [tools.OLDEST, tools.NEWEST], ids=["helm3", "helm4"])
def test_a_pool_overrides_only_what_it_names_even_with_false_or_nothing(version):
    own = {"kubelet": {"rootDir": "/data"}, "agent": {"config": {"publishHolders": False}, "tolerations": []}}
    objects = render(pools(a=own, b={}) | {"agent": {"config": {"logLevel": "debug"}}}, version=version)

    def seen(name):
        config, spec = file_in(objects, name), agent_pod(objects, name)["spec"]
        volumes = {volume["name"]: volume for volume in spec["volumes"]}
        assert volumes["config"]["configMap"]["name"] == name
        return (
            config["logLevel"],
            config["publishHolders"],
            volumes["kubelet"]["hostPath"]["path"],
            "tolerations" in spec,
        )

    assert seen("nrt-operator-agent-a") == ("debug", False, "/data", False)
    assert seen("nrt-operator-agent-b") == seen("nrt-operator-agent") == ("debug", True, "/var/lib/kubelet", True)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"nodePools": {"a": {}}}, "nodePoolLabel is needed"),
        (pools(a={}, b={"labelValues": ["a"]}), "a and b both have the nodes with pool=a"),
        (pools(Big_Ones={}), "Big_Ones"),
        (pools(a={"kubelet": {"rootdir": "/data"}}), "rootdir"),
        (pools(a={"agent": {"serviceAccount": {"name": "other"}}}), "nodePools.a cannot set"),
        (pools(a={"agent": {"config": {"trial": False}}}), "nodePools.a cannot set"),
        (pools(a={"agent": {"updateStrategy": {"rollingUpdate": {"maxSurge": 1}}}}), "maxSurge"),
    ],
)
def test_pools_that_cannot_work_are_refused(values, message):
    assert message in refusal(values)
