"""How many pods each kind of workload has, and what becomes of the other objects in a bundle."""

import json
import time
import timeit

import pytest

from nrt_operator.api import Manifests, ParseError
from nrt_operator.core.cluster.manifests import read_bundle

POD = {"spec": {"containers": [{"name": "app", "resources": {"limits": {"cpu": 2, "memory": "1Gi"}}}]}}
T = {"template": POD}
LWS, RAY, KUBEFLOW = "leaderworkerset.x-k8s.io/v1", "ray.io/v1", "kubeflow.org/v1"


def document(version, kind, **spec):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": "it"}, "spec": spec}


def read(*documents):
    return read_bundle([("file", documents)])


def ray(**workers):
    return {"headGroupSpec": T, "workerGroupSpecs": [T | workers]}


def jobs(**job):
    return [{"replicas": 3, "template": {"spec": T | job}}, {"template": {"spec": T}}]


@pytest.mark.parametrize(
    ("workload", "replicas"),
    [
        (document("apps/v1", "Deployment", replicas=2.0, **T), [2]),
        (document("batch/v1", "Job", parallelism=4, completions=5, **T) | {"status": {"succeeded": 3}}, [2]),
        (document("batch/v1", "CronJob", jobTemplate={"spec": T | {"parallelism": 3}}), [3]),
        (document("jobset.x-k8s.io/v1alpha2", "JobSet", replicatedJobs=jobs(parallelism=2)), [6, 1]),
        (document("jobset.x-k8s.io/v1alpha2", "JobSet", replicatedJobs=jobs(parallelism=4, completions=1)), [3, 1]),
        (document(LWS, "LeaderWorkerSet", replicas=2, leaderWorkerTemplate={"size": 3, "workerTemplate": POD}), [6]),
        (
            document(
                LWS,
                "LeaderWorkerSet",
                replicas=2,
                leaderWorkerTemplate={"size": 4, "workerTemplate": POD, "leaderTemplate": POD},
            ),
            [2, 6],
        ),
        (document(RAY, "RayCluster", **ray(replicas=2, numOfHosts=3)), [1, 6]),
        (document(RAY, "RayCluster", **ray(minReplicas=2)), [1, 2]),
        (document(RAY, "RayCluster", **ray(replicas=9, maxReplicas=4)), [1, 4]),
        (document(RAY, "RayCluster", **ray(replicas=9, suspend=True)), [1, 0]),
        (document(RAY, "RayJob", rayClusterSpec=ray(replicas=2), submitterPodTemplate=POD), [1, 2, 1]),
        (document(RAY, "RayService", rayClusterConfig=ray()), [1, 0]),
        (document(KUBEFLOW, "PyTorchJob", pytorchReplicaSpecs={"Master": T, "Worker": T | {"replicas": 7}}), [1, 7]),
        (document(KUBEFLOW, "MPIJob", mpiReplicaSpecs={"Launcher": T, "Worker": T}), [1, 0]),
        (document("batch.volcano.sh/v1alpha1", "Job", tasks=[T | {"replicas": 5}]), [5]),
    ],
    ids=lambda value: value["kind"] if isinstance(value, dict) else str(value),
)
def test_pods_are_counted_as_their_controller_counts_them(workload, replicas):
    assert [(each.replicas, each.replicas_known) for each in read(workload).templates] == [(n, True) for n in replicas]


@pytest.mark.parametrize("kind", ["Sweep", "Deployment"])
def test_the_count_of_another_controller_is_not_guessed(kind):
    (template,) = read(document("example.com/v1", kind, replicas=2, **T)).templates
    assert (template.replicas, template.replicas_known) == (None, False)


@pytest.mark.parametrize(
    ("other", "why"),
    [
        (document("kubevirt.io/v1", "VirtualMachine", running=True), "explain vm/it"),
        (document("serving.kserve.io/v1beta1", "InferenceService", predictor=POD["spec"]), "no pod template"),
        (document("trainer.kubeflow.org/v1alpha1", "TrainJob", runtimeRef={"name": "torch"}), "no pod template"),
        (document(RAY, "RayJob", clusterSelector={"name": "other"}), "no pod template"),
        (document("example.com/v1", "Sweep", containers=[{"resources": {"limits": {"cpu": "${N}"}}}]), "no"),
    ],
)
def test_a_workload_that_cannot_be_judged_is_named_and_alone_is_an_error(other, why):
    (skipped,) = read(POD, other).skipped
    assert skipped.startswith(f"{other['kind']} it: ")
    assert why in skipped
    with pytest.raises(ParseError, match=f"holds nothing that can be judged: {other['kind']} it"):
        read(other)


@pytest.mark.parametrize(
    "other",
    [
        document("kyverno.io/v1", "ClusterPolicy", rules=[{"pattern": {"spec": {"containers": [{"name": "*"}]}}}]),
        document("monitoring.coreos.com/v1", "Prometheus", containers=[]),
        document("apiextensions.k8s.io/v1", "CustomResourceDefinition", properties={"replicas": {"type": "integer"}}),
        {"apiVersion": "v1", "kind": "ConfigMap", "data": {"image": "web"}},
    ],
)
def test_what_runs_no_pod_is_passed_over(other):
    bundle = read(other, POD)
    assert ([each.title for each in bundle.templates], bundle.skipped) == (["Pod unnamed"], [])


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [
        ({"template": POD["spec"]}, "it has no `spec.template.spec.containers`"),
        ({"template": []}, "spec.template must hold"),
        (T | {"replicas": "3"}, "replicas must be a whole number"),
    ],
)
def test_a_malformed_workload_of_a_known_kind_is_an_error_beside_any_other(spec, complaint):
    with pytest.raises(ParseError, match=f"file: Deployment it: {complaint}"):
        read(POD, document("apps/v1", "Deployment", **spec))


def test_a_null_is_a_key_that_is_not_there():
    resources = {"requests": {"cpu": 1}, "limits": {"cpu": None, "memory": "1Gi"}}
    pod = document("v1", "Pod", containers=[{"name": "app", "resources": resources}], nodeSelector={"pool": None})

    (template,) = read(pod).templates

    assert template.counted().limits == {"memory": 2**30}
    assert "nodeSelector" not in template.body["spec"]


@pytest.mark.parametrize(
    ("workload", "selector"),
    [
        (document(RAY, "RayCluster", **ray()), "ray.io/cluster=it"),
        (document(KUBEFLOW, "PyTorchJob", pytorchReplicaSpecs={"Worker": T}), "training.kubeflow.org/job-name=it"),
        (document("batch.volcano.sh/v1alpha1", "Job", tasks=[T]), "volcano.sh/job-name=it"),
        (document("batch/v1", "Job", **T), None),
        (document(RAY, "RayCluster", **ray()) | {"metadata": {"name": "it,other"}}, None),
    ],
)
def test_a_running_custom_workload_is_found_by_its_controllers_label(workload, selector):
    assert {template.own_pods for template in read(workload).templates} == {selector}


def test_several_files_are_one_bundle():
    runtime = {"kind": "RuntimeClass", "metadata": {"name": "kata"}, "overhead": {"podFixed": {"cpu": "50m"}}}
    bundle = read_bundle([("a", [runtime]), ("b", [{"kind": "DeploymentList", "items": [{"spec": T}]}])])

    assert bundle.runtime_classes["kata"]["overhead"] == {"cpu": "50m"}
    assert [each.title for each in bundle.templates] == ["Deployment unnamed"]


@pytest.mark.parametrize("item", [0, [0], {"a": 0}])
def test_a_long_key_above_many_values_costs_no_more_than_its_bytes(item):
    def seconds(size):
        """`timeit` stops the garbage collector, whose time depends on the tests that came before."""
        text = json.dumps({"k" * size: [item] * size}) + json.dumps(POD)
        return timeit.timeit(lambda: Manifests(text), timer=time.process_time, number=1)

    assert seconds(200_000) < 30 * seconds(20_000)  # It would be 100 times if the key were copied for each.
