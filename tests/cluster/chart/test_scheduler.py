"""The chart's scheduler pod, as it is rendered: the real kube-scheduler and the extender, under their own account."""

import re

import pytest

from cluster.chart.rights import WOKEN, refusal, token, unused_rights
from lab import tools
from lab.chart import NAMESPACE
from lab.fleet import complaint
from lab.kubelet import NODE_PATH
from lab.pods import PODS, container, create, delete, exists, manifest, settle
from lab.topology import TOPOLOGY
from lab.waiting import wait

pytestmark = pytest.mark.cluster(controllers=True)

# The lab's pods share one network, so there is room for one replica.
VALUES = {"scheduler": {"enabled": True, "replicas": 1}, "controller": {"enabled": False}}
LEASES = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases"
# Rights that only pods with volumes or DRA claims call for, a repeated Event, and the admission policy's marker
NOT_EXERCISED = "persistentvolume|resourceclaims|devicetaintrules|events patch|policies"


def pod(name, cpus, **spec):
    return manifest(name, container("app", cpus), nodeName=None, schedulerName="nrt-scheduler", **spec)


@pytest.mark.parametrize("version", [tools.OLDEST, tools.NEWEST], indirect=True)
def test_it_places_wakes_and_preempts_with_its_own_rights_and_no_more(cluster, release, topology, version):
    assert "schedulerName: nrt-scheduler" in release.apply(VALUES)
    topology.expect("cpu", [15, 16], within=90)
    extender, scheduler = release.ready("scheduler", "extender"), release.running("scheduler", "kube-scheduler")

    for name in ("first", "second"):
        create(cluster, pod(name, 10))
        settle(cluster, name, "Running")
    topology.expect("cpu", [5, 6])
    # The scheduler retries by itself when a pod goes. Room that shows only later calls for a wake-up.
    agent = release.running("agent")
    agent.pause()
    delete(cluster, "first")
    create(cluster, pod("third", 10))
    wait("a reason", lambda: "NUMA: " in cluster.api.get(f"{PODS}/third")["status"]["conditions"][0]["message"])
    assert cluster.api.get(f"{LEASES}/nrt-scheduler")["spec"]["holderIdentity"]

    api = cluster.api.as_user(token(extender))
    label = {"metadata": {"labels": {"a": "b"}}}
    wait("policy in force", lambda: refusal(api.patch, f"{PODS}/third", label))
    assert not refusal(api.patch, f"{PODS}/third", WOKEN)
    assert "may change only" in refusal(api.patch, f"{PODS}/third/status", label)
    for change in (
        label,
        {"metadata": {"annotations": {"other": "a"}}},
        {"metadata": {"finalizers": ["example.com/keep"]}},
        {"spec": {"activeDeadlineSeconds": 1}},
    ):
        assert "may change only" in refusal(api.patch, f"{PODS}/third", change), change
    assert "cannot create" in refusal(api.create, PODS, pod("new", 1))
    for path in (NODE_PATH, TOPOLOGY):
        assert "cannot patch" in refusal(api.patch, path, label)
    for path in ("/api/v1/secrets", f"{LEASES.replace(NAMESPACE, 'kube-system')}/kube-scheduler"):
        assert refusal(api.get, path)

    agent.resume()
    settle(cluster, "third", "Running")

    cluster.run("kubectl", "create", "priorityclass", "urgent", "--value=1000")
    create(cluster, pod("urgent", 14, priorityClassName="urgent"))
    settle(cluster, "urgent", "Running")
    assert [exists(cluster, "second"), exists(cluster, "third")].count(True) == 1

    ready = ["wait", "--for=condition=Available", "--timeout=90s", "deployment/nrt-operator-scheduler"]
    cluster.run("kubectl", f"--namespace={NAMESPACE}", *ready)
    for process in (scheduler, extender):
        assert process.running
        assert "forbidden" not in process.log.lower()
    if version == tools.NEWEST:  # Older schedulers read less.
        unused = map(" ".join, unused_rights(cluster, NAMESPACE, "nrt-operator-scheduler"))
        assert not [right for right in unused if not re.match(NOT_EXERCISED, right)]


def test_a_node_whose_agent_cannot_be_created_is_held_back_past_any_grace(cluster, release):
    no_host_paths = {"name": NAMESPACE, "labels": {"pod-security.kubernetes.io/enforce": "baseline"}}
    cluster.api.create("/api/v1/namespaces", {"metadata": no_host_paths})
    release.apply(VALUES, "--set=scheduler.extender.config.agentGrace=0s")
    extender = release.ready("scheduler", "extender")
    create(cluster, pod("wide", 20))
    wait("a reason", lambda: "NUMA: " in complaint(cluster.api.get(f"{PODS}/wide")))
    assert (release.pods("agent"), extender.metric("nrt_extender_held_back_nodes")) == ([], 1)
