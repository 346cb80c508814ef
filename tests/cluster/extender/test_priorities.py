"""Urgent pods get a zone from the real scheduler and real kubelets, and no pod dies for nothing."""

import os

import pytest

from cluster.commands import prose
from lab import tools
from lab.fleet import GPU, complaint
from lab.pods import PODS, container, create, delete, manifest, run, settle
from lab.priorities import BUDGETS, EVENTS, PreemptionSoak, priority_class
from lab.services import Extender, Scheduler
from lab.waiting import wait

BOTH_VERSIONS = pytest.mark.parametrize("version", [tools.OLDEST, tools.NEWEST], indirect=True)
PREEMPTIONS, SOAK_SEED = int(os.environ.get("PREEMPTIONS", 4)), int(os.environ.get("SOAK_SEED", 0))
CLAIMS = "/api/v1/namespaces/default/persistentvolumeclaims"


def pod(fleet, name, priority, cpus, image="app", gpus=0, **spec):
    app = container("app", cpus, more={GPU: gpus} if gpus else {}, image=image)
    body = manifest(name, app, priorityClassName=priority_class(fleet.api, priority), **spec)
    body["metadata"]["labels"] = {"app": name}
    return body


def fill(fleet, *pods):
    """In that order, so that zone 0 fills first."""
    delete(fleet.cluster, *sorted(fleet.pods(), key=lambda name: not complaint(fleet.pods()[name])), force=True)
    wait("empty zones", lambda: fleet.agents["n0"].metric("nrt_zone_available", zone="node-1", resource="cpu") == 16)
    for body in pods:
        body["spec"]["nodeName"] = "n0"
        run(fleet.cluster, body)


def survivors(fleet, *urgent):
    for name in urgent:
        settle(fleet.cluster, name, "Running")
    return {name for name, body in fleet.pods().items() if "deletionTimestamp" not in body["metadata"]} - {*urgent}


@BOTH_VERSIONS
def test_a_zone_is_freed_and_kept_for_an_urgent_pod(fleet):
    fleet.start({})
    standby = Extender(fleet.cluster, 8084)
    standby.start("--listen=127.0.0.1:8889")
    fill(fleet, pod(fleet, "slow", 1, 9, "stubborn", terminationGracePeriodSeconds=5), pod(fleet, "dear", 2, 13))
    fleet.submit(pod(fleet, "urgent", 100, 9))
    wait("a nomination", lambda: fleet.pods()["urgent"]["status"]["nominatedNodeName"] == "n0")
    fleet.submit(pod(fleet, "tiny", 1, 5))
    victim = fleet.pods()["slow"]
    assert "waits for the pods that were preempted there" in prose(fleet.cluster, "explain", "urgent", code=1)
    (mark,) = (each for each in victim["status"]["conditions"] if each["type"] == "DisruptionTarget")
    assert (mark["reason"], victim["metadata"]["deletionGracePeriodSeconds"]) == ("PreemptionByScheduler", 5)
    assert survivors(fleet, "urgent") == {"dear", "tiny"}
    assert [event["involvedObject"]["name"] for event in fleet.api.items(EVENTS)] == ["slow"]
    counts = [each.metric("nrt_extender_victims_total", by="extender") for each in (fleet.extender, standby)]
    assert counts == [1, 0]

    # Room that comes free goes to the most important pod that waits, and not to one that comes just then.
    fill(fleet, pod(fleet, "one", 1000, 9, gpus=2), pod(fleet, "two", 1000, 9, gpus=2))
    fleet.submit(pod(fleet, "important", 100, 10, gpus=4))
    fleet.submit(pod(fleet, "humble", 1, 9, gpus=2))
    fleet.expect(admitted=2, unschedulable=2)
    fleet.api.delete(f"{PODS}/one")
    fleet.submit(pod(fleet, "late", 1, 9, gpus=2))
    settle(fleet.cluster, "important", "Running")


@BOTH_VERSIONS
def test_default_preemption_takes_the_right_victims(fleet):
    fleet.start({})
    fleet.agents["n0"].kill()
    fleet.agents["n0"].start("--publish-holders=false")

    def two_in_each_zone(*priorities, **spec):
        names = ("a0", "b0", "a1", "b1")
        return [pod(fleet, name, value, 7, **spec) for name, value in zip(names, priorities, strict=True)]

    # The scheduler picks a0 and a1, and the budget rules out zone 1.
    fill(fleet, *two_in_each_zone(1, 3, 1, 2))
    guard = {"metadata": {"name": "b1"}, "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "b1"}}}}
    fleet.api.create(BUDGETS, guard)
    fleet.submit(pod(fleet, "hopeless", 2, 14))
    fleet.expect(admitted=4, unschedulable=1)
    fleet.submit(pod(fleet, "urgent", 100, 14))
    assert survivors(fleet, "urgent") == {"a1", "b1", "hopeless"}
    fleet.api.delete(f"{BUDGETS}/b1")

    # a1 has the host port, so it goes though zone 0 is freed. The figures lag at the first attempt.
    pods, urgent = two_in_each_zone(1, 2, 1, 100), pod(fleet, "urgent", 100, 14)
    for body in (pods[2], urgent):
        body["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 8099}]
    fill(fleet, *pods[:3])
    fleet.agents["n0"].pause()
    run(fleet.cluster, pods[3] | {"spec": pods[3]["spec"] | {"nodeName": "n0"}})
    fleet.submit(urgent)
    fleet.expect(admitted=4, unschedulable=1)
    fleet.agents["n0"].resume()
    assert survivors(fleet, "urgent") == {"b1"}

    fill(fleet, *two_in_each_zone(1, 2, 1, 2, image="stubborn", terminationGracePeriodSeconds=2))
    for name in ("first", "second"):
        fleet.submit(pod(fleet, name, 100, 14))
    assert survivors(fleet, "first", "second") == set()


@BOTH_VERSIONS
def test_a_pod_counts_against_its_node_while_its_volume_is_made(fleet):
    fleet.start({}, {})
    run(fleet.cluster, manifest("small", container("app", 4), nodeName="n0"))  # Each node now has room for two.
    kind = {
        "metadata": {"name": "local"},
        "provisioner": "example.com/disk",
        "volumeBindingMode": "WaitForFirstConsumer",
    }
    fleet.api.create("/apis/storage.k8s.io/v1/storageclasses", kind)
    size, names = {"storage": "1Gi"}, ["db-0", "db-1", "db-2"]
    common = {"accessModes": ["ReadWriteOnce"], "storageClassName": "local"}
    for name in names:
        fleet.api.create(CLAIMS, {"metadata": {"name": name}, "spec": common | {"resources": {"requests": size}}})
        volume = {"name": "data", "persistentVolumeClaim": {"claimName": name}}
        fleet.submit(manifest(name, container("db", 9), volumes=[volume]))

    def chosen(name):
        return fleet.api.get(f"{CLAIMS}/{name}")["metadata"]["annotations"]["volume.kubernetes.io/selected-node"]

    for name, node in wait("every choice", lambda: {each: chosen(each) for each in names}).items():
        here = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]}
        disk = {
            "capacity": size,
            "hostPath": {"path": "/run"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [here]}},
        }
        fleet.api.create("/api/v1/persistentvolumes", {"metadata": {"name": name}, "spec": common | disk})
        bound = {"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": name}}
        fleet.api.patch(f"{CLAIMS}/{name}", bound)
    fleet.expect(admitted=4)


@BOTH_VERSIONS
def test_memory_that_a_restart_takes_back_is_not_given_away(cluster, agent):
    agent.start()
    Extender(cluster).start()
    Scheduler(cluster).start(extender=True)
    init = container("load", 2, "20Gi", image="done")
    run(cluster, manifest("loader", container("app", 2, "2Gi"), initContainers=[init], nodeName=None))
    run(cluster, manifest("modest", container("app", 2, "2Gi"), nodeName=None))
    wait(
        "the init container's memory",
        lambda: agent.metric("nrt_zone_available", zone="node-0", resource="memory") > 20 * 2**30,
    )
    create(cluster, manifest("greedy", container("app", 2, "20Gi"), nodeName=None))
    wait("a reason", lambda: "a kubelet restart" in complaint(cluster.api.get(f"{PODS}/greedy")))
    cluster.kubelet.restart()
    settle(cluster, "greedy", "Running")  # Zone 0 has no room for it now, so it gets zone 1.
    assert {body["status"]["phase"] for body in cluster.api.items(PODS)} == {"Running"}


@pytest.mark.cluster(controllers=True)
def test_urgent_pods_among_deployments_budgets_and_slow_victims(fleet):
    """`make soak` runs it at length."""
    fleet.cluster.control_plane.scheduler.kill()
    tally = PreemptionSoak(fleet, SOAK_SEED, pools=1 if PREEMPTIONS < 10 else 3).run(PREEMPTIONS)
    print(dict(tally))
    assert tally["kills"] > 0
