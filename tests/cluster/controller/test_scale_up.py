"""Stand-ins beside real kubelets and the real scheduler. The test plays the autoscaler's part, and adds the nodes."""

import pytest

from cluster.chart.rights import event_about, refusal, token
from lab import tools
from lab.chart import NAMESPACE
from lab.fleet import Fleet, complaint
from lab.kubelet import NODE, NODE_PATH
from lab.pods import PODS, container, create, manifest, run, settle
from lab.waiting import wait

SMALL_ZONES = {"reservedSystemCPUs": "0-6,8-14"}  # It leaves each zone 9 CPUs.
OUR_PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"


def stand_ins(cluster):
    return cluster.api.items("/api/v1/pods?labelSelector=nrt-operator/stand-in-for")


def reasons(cluster):
    """The reason in each stand-in's condition, by the pod that it stands in for."""
    return {
        each["metadata"]["annotations"]["nrt-operator/pod"]: each["status"]["conditions"][0]["reason"]
        for each in stand_ins(cluster)
    }


def test_a_node_of_the_wrong_kind_brings_a_pause_and_the_right_one_takes_the_pod(cluster, controller):
    fleet, flags = Fleet(cluster), ("--scale-up=cluster-autoscaler", "--scale-up-after=2s")
    fleet.start({})
    controller.start(*flags)
    for count, name in enumerate("ab", 1):
        fleet.submit(manifest(name, container("app", 7 + count)))
        fleet.expect(admitted=count)
    fleet.submit(manifest("never", container("app", 20)))
    fleet.submit(manifest("big", container("app", 10)))
    wait("a stand-in", lambda: reasons(cluster) == {"default/big": "Unschedulable"})
    assert "stand-in" not in cluster.run("nrt", "explain", "--pending", "-A", check=False).stdout
    assert controller.metric("nrt_waiting_pods", reason="zone") == 1

    fleet.join(SMALL_ZONES)
    wait("a pause", lambda: reasons(cluster) == {"default/big": "Paused"})
    (event,) = wait("an Event", lambda: cluster.api.items("/api/v1/events?fieldSelector=reason=ScaleUpDidNotHelp"))
    assert (event["involvedObject"]["name"], event["message"][:15]) == ("big", "Node n1 arrived")

    controller.kill()
    fleet.join({})
    settle(cluster, "big", "Running")
    controller.start(*flags)
    wait("the stand-in's end", lambda: not stand_ins(cluster))


@pytest.mark.cluster(controllers=True)
@pytest.mark.parametrize("version", [tools.OLDEST, tools.NEWEST], indirect=True)
def test_the_charts_controller_can_make_only_stand_ins_and_they_go_when_it_is_switched_off(cluster, release, version):
    config = {"scaleUp": "karpenter", "scaleUpAfter": "1s", "shapes": {"ten": {"resources": {"cpu": 10}}}}
    release.apply({"controller": {"config": config}})
    release.ready("agent")
    process = release.ready("controller")
    for name in "ab":
        run(cluster, manifest(name, container("app", 9)))
    create(cluster, manifest("big", container("app", 10), nodeName=None, schedulerName="topology-aware"))
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "cannot align pod"}
    cluster.api.patch(f"{PODS}/big/status", {"status": {"conditions": [condition]}})
    (stand_in,) = wait("a stand-in", lambda: [each for each in stand_ins(cluster) if complaint(each)])
    assert stand_in["metadata"]["namespace"] == NAMESPACE
    assert cluster.api.get(NODE_PATH)["metadata"]["labels"]["nrt-operator/hostname"] == NODE
    wait("the shape's room", lambda: process.metric("nrt_shape_pods_node_wide", shape="ten") == 1)
    assert process.metric("nrt_shape_stranded", shape="ten", resource="cpu") > 12

    api, label = cluster.api.as_user(token(process)), {"metadata": {"labels": {"a": "b"}}}
    copy = {"metadata": {"name": "copy", "labels": stand_in["metadata"]["labels"]}, "spec": stand_in["spec"]}
    assert not refusal(api.create, OUR_PODS, copy)
    for runnable in ({"schedulerName": "default-scheduler"}, {"nodeName": NODE}):
        assert "only stand-ins" in refusal(api.create, OUR_PODS, copy | {"spec": copy["spec"] | runnable})
    assert "cannot create" in refusal(api.create, PODS, copy)
    agent_pod = f"{OUR_PODS}/{release.pods('agent')[0]['metadata']['name']}"
    assert "only stand-ins" in refusal(api.delete, agent_pod)
    for path in (agent_pod, f"{agent_pod}/status"):
        assert "only stand-ins" in refusal(api.patch, path, label)
    for change in (label, {"spec": {"unschedulable": True}}, {"metadata": {"labels": {"kubernetes.io/os": None}}}):
        assert "only a Node's label" in refusal(api.patch, NODE_PATH, change)
    assert "only Events about" in refusal(api.create, "/api/v1/namespaces/default/events", event_about("Node", NODE))
    assert "problem" not in process.log

    release.apply({"controller": {"enabled": False}})
    wait("the stand-in's end", lambda: not stand_ins(cluster))
