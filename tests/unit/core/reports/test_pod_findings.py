"""What `nrt doctor` says of the pods, and what it keeps quiet about."""

import json

import pytest

from nrt_operator.core.cluster.schedulers import OurScheduler, Schedulers
from nrt_operator.core.reports import pod_findings
from nrt_operator.core.values.names import HOLDERS_ANNOTATION
from unit.bodies import GPU, pod, topology
from unit.surveys import survey

BOTH_MANAGERS = {"memoryManagerPolicy": "Static"}
EXTENDER = OurScheduler("numa", "extender", ready=True)
REPLICA = {
    "labels": {"pod-template-hash": "5d4"},
    "ownerReferences": [{"kind": "ReplicaSet", "name": "web-5d4", "controller": True}],
}


def running(*cpus, gpus=1, **metadata):
    return pod("train", *cpus, node="n", phase="Running", gpus=gpus, **metadata)


def unaligned(body, *, gpu_zone=0, **attributes):
    """The findings on a node that has given the pod CPUs of zone 0, and a GPU."""
    object_ = topology("n", [14, 16], ["train"], **attributes)
    for zone in object_["zones"]:
        zone["resources"].append({"name": "memory", "capacity": "8Gi", "allocatable": "8Gi", "available": "4Gi"})
    grants = {"ns/train": {"app-0": {"c": "0-1", "d": {GPU: {str(gpu_zone): ["gpu"]}}}}}
    holders = {"v": 1, "cpus": ["0-15", "16-31"], "reserved": "", "pods": grants}
    object_["metadata"]["annotations"] = {HOLDERS_ANNOTATION: json.dumps(holders)}
    return [finding.message for finding in pod_findings.find_unaligned_pods(survey(object_, pods=[body]).models["n"])]


@pytest.mark.parametrize(
    ("body", "node", "cause"),
    [
        (running(2, 0), BOTH_MANAGERS, "container app-1 keeps it from being Guaranteed"),
        (running(2), {}, "doesn't pin its memory"),
        (running("1500m"), BOTH_MANAGERS, "container app-0 runs on the shared CPUs"),
        (running(2), BOTH_MANAGERS | {"policy": "best-effort", "gpu_zone": 1}, "split across node-0, node-1"),
    ],
)
def test_a_pod_with_a_device_that_is_not_aligned_is_named_with_the_cause(body, node, cause):
    (message,) = unaligned(body, **node)
    assert message.startswith("ns/train: ")
    assert cause in message


@pytest.mark.parametrize(
    ("body", "node"),
    [
        (running(2), BOTH_MANAGERS | {"policy": "best-effort"}),
        (running(20), BOTH_MANAGERS | {"policy": "best-effort", "gpu_zone": 1}),  # No zone could hold it.
        (running(2, 0, gpus=0), BOTH_MANAGERS),
        (running(2, 0), {"policy": "none", "cpuManagerPolicy": "none"}),
    ],
)
def test_a_pod_that_is_aligned_or_was_never_meant_to_be_is_left_alone(body, node):
    assert unaligned(body, **node) == []


@pytest.mark.parametrize(
    ("body", "policy", "schedulers", "listed"),
    [
        (running(2, **REPLICA), "single-numa-node", Schedulers({}), True),
        (running(2, **REPLICA), "restricted", Schedulers({"numa": EXTENDER}), True),
        (running(2, **REPLICA), "best-effort", Schedulers({}), False),
        (running(0, gpus=0, **REPLICA), "single-numa-node", Schedulers({}), False),
        (running(2, **REPLICA), "single-numa-node", Schedulers({}, "extender"), False),
        (running(2, **REPLICA), "single-numa-node", Schedulers({"numa": EXTENDER._replace(adopts_all=True)}), False),
    ],
)
def test_a_workload_is_listed_if_its_next_pinned_pod_could_be_refused(body, policy, schedulers, listed):
    cluster = survey(topology("n", [14, 16], ["train"], policy=policy), pods=[body])
    found = list(pod_findings.find_unchecked_workloads(cluster, schedulers))
    assert [finding.message.endswith("Deployment ns/web") for finding in found] == [True] * listed


@pytest.mark.parametrize(
    ("cpus", "spec", "ours", "cause", "fix"),
    [
        (8, {}, {}, "default-scheduler doesn't check zones", "turn on the chart's scheduler"),
        (8, {}, {"numa": EXTENDER}, "default-scheduler doesn't check zones", "give the pods `schedulerName: numa`"),
        (8, {"schedulerName": "numa"}, {"numa": EXTENDER}, "a pod that numa didn't place", "send all pinned pods"),
        (17, {}, {}, "the node couldn't hold it even if it were empty", "request no more than one zone has"),
    ],
)
def test_a_refusal_is_laid_at_the_scheduler_that_placed_the_pod(cpus, spec, ours, cause, fix):
    body = pod("late", cpus, node="n", phase="Failed")
    body |= {"spec": body["spec"] | spec, "status": body["status"] | {"reason": "TopologyAffinityError"}}
    cluster = survey(topology("n", [7, 7]), pods=[body])

    (finding,) = pod_findings.find_refusals(cluster.models["n"], cluster.origins, Schedulers(ours))

    assert f"(ns/late): {cause}" in finding.message
    assert finding.fix.startswith(fix)
    assert "plugin" not in finding.message + finding.fix


@pytest.mark.parametrize(("kind", "findings"), [("extender", 1), ("plugin", 0)])
def test_a_second_scheduler_with_an_extender_is_reported(kind, findings):
    ours = {"numa": EXTENDER, "other": OurScheduler("other", kind, ready=True)}
    assert len(list(pod_findings.find_rival_extenders(Schedulers(ours)))) == findings
