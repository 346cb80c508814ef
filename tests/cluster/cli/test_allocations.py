"""`nrt allocations` against `kubectl describe node`."""

import re
from decimal import Decimal

import pytest

from cluster.commands import items, nrt, prose
from lab.control_plane import CRDS
from lab.kubelet import NODE
from lab.machine import GI, MI
from lab.pods import PODS, container, create, manifest, run, settle
from lab.topology import quantity
from lab.waiting import wait

GPU = "example.com/gpu"
SPARE = "spare"  # A Node with no kubelet, so that a test can give its pods any status.


def add_spare_node(cluster):
    sizes = {"cpu": "64", "memory": "256Gi", "hugepages-2Mi": "1Gi", "pods": "110", GPU: "8"}
    taints = [{"key": "dedicated", "effect": "NoSchedule"}]
    status = {"capacity": sizes, "allocatable": sizes}
    cluster.api.create("/api/v1/nodes", {"metadata": {"name": SPARE}, "spec": {"taints": taints}, "status": status})


def add_pod(cluster, name, *containers, status=None, **spec):
    create(cluster, manifest(name, *containers, **{"nodeName": SPARE} | spec))
    if status:
        cluster.api.patch(f"{PODS}/{name}/status", {"status": status})


def described(cluster):
    """The requests and limits under `Allocated resources`, in millicores, bytes and units."""
    table = cluster.run("kubectl", "describe", "node", SPARE).stdout.split("Allocated resources:")[1].split("Events")[0]
    rows = [line.split() for line in re.sub(r"\(\d+%\)", "", table).strip().splitlines()[3:]]

    def amount(name, text):
        return int(Decimal(text.replace("m", "e-3")) * 1000) if name == "cpu" else quantity(text)

    return {name: (amount(name, requested), amount(name, limit)) for name, requested, limit in rows}


def counted(cluster, *flags):
    return {each["resource"]: each for each in items(cluster, "allocations", "-z", *flags) if each["node"] == SPARE}


def resized(actual, allocated, conditions=()):
    state = {"name": "app", "image": "app", "imageID": "", "ready": True, "restartCount": 0}
    resources = {"requests": {"cpu": actual, "memory": "1Gi"}, "limits": {"cpu": actual, "memory": "1Gi"}}
    state |= {"resources": resources, "allocatedResources": {"cpu": allocated, "memory": "1Gi"}}
    return {"phase": "Running", "containerStatuses": [state], "conditions": list(conditions)}


@pytest.mark.cluster(version="1.34.3")  # Resizes are off in older ones.
def test_requests_and_limits_are_those_of_kubectl_describe_node(cluster):
    add_spare_node(cluster)
    if not cluster.api.exists("/apis/node.k8s.io/v1/runtimeclasses/heavy"):
        body = {
            "metadata": {"name": "heavy"},
            "handler": "vm",
            "overhead": {"podFixed": {"cpu": "250m", "memory": "1M"}},
        }
        cluster.api.create("/apis/node.k8s.io/v1/runtimeclasses", body)
    app, sidecar = container("app", 2), container("sidecar", "700m", "3Gi") | {"restartPolicy": "Always"}
    burstable = {"name": "app", "image": "app", "resources": {"requests": {"cpu": "100m"}, "limits": {"cpu": "3"}}}
    infeasible = {"type": "PodResizePending", "status": "True", "reason": "Infeasible"}
    kinds = {  # With the millicores that each adds
        "pending": (2000, [container("app", 2, more={GPU: 3, "hugepages-2Mi": "4Mi"})], {}),
        "burstable": (100, [burstable], {"status": {"phase": "Running"}}),
        "terminating": (2000, [app], {"terminationGracePeriodSeconds": 600}),
        "succeeded": (0, [app], {"status": {"phase": "Succeeded"}}),
        "failed": (0, [app], {"status": {"phase": "Failed"}}),
        "unbound": (0, [app], {"nodeName": None}),
        "init": (5000, [app], {"initContainers": [container("init", 5, "100Mi")]}),
        "sidecar": (2700, [app], {"initContainers": [sidecar]}),
        "sidecar-then-init": (5700, [app], {"initContainers": [sidecar, container("init", 5)]}),
        "init-then-sidecar": (5000, [app], {"initContainers": [container("init", 5), sidecar]}),
        "overhead": (2250, [app], {"runtimeClassName": "heavy"}),
        "growing": (2000, [app], {"status": resized("1", "1")}),
        "shrinking": (3000, [app], {"status": resized("3", "2")}),
        "infeasible": (1000, [app], {"status": resized("1", "1", [infeasible])}),
    }
    expected = 0
    for name, (millicores, containers, options) in kinds.items():
        add_pod(cluster, name, *containers, **options)
        if name == "terminating":
            cluster.api.delete(f"{PODS}/{name}")
        expected += millicores
        ours, theirs = counted(cluster), described(cluster)
        assert ours["cpu"]["requested"] == expected, name
        for resource in ("cpu", "memory", "hugepages-2Mi", GPU):
            assert (ours[resource]["requested"], ours[resource]["limit"]) == theirs[resource], (name, resource)
    assert ours["cpu"]["free"] == 64000 - expected


@pytest.mark.cluster(version="1.34.3")
def test_pod_level_requests_count_as_the_kubelet_counts_them(cluster):
    """This kubectl leaves them out of `describe node`, so the kubelet's refusal is the judge."""
    whole_pod = {"requests": {"cpu": "4"}, "limits": {"cpu": "6", "memory": "2Gi"}}
    run(cluster, manifest("pod-level", container("app", 2), resources=whole_pod))
    (row,) = items(cluster, "allocations", "-r", "cpu")

    create(cluster, manifest("too-big", container("app", f"{row['free'] + 1}m")))

    assert (row["requested"], row["limit"]) == (4000, 6000)
    assert "used: 4000," in settle(cluster, "too-big", "Failed")["message"]


def test_a_pod_that_cannot_pull_its_image_leaves_no_gpu_free(cluster):
    cluster.plugin(GPU, {f"gpu-{index}": [0] for index in range(16)})
    create(cluster, manifest("stuck", container("app", 1, more={GPU: 16}, image="missing")))
    wait(
        "the pull to fail",
        lambda: (
            "Image" in cluster.api.get(f"{PODS}/stuck")["status"]["containerStatuses"][0]["state"]["waiting"]["reason"]
        ),
    )

    (row,) = items(cluster, "allocations", "-r", "gpu")

    assert (row["node"], row["requested"], row["allocatable"], row["free"]) == (NODE, 16, 16, 0)


@pytest.mark.cluster(crd=False)
def test_namespaces_stay_apart_and_usage_comes_from_the_metrics_api(cluster):
    add_spare_node(cluster)
    add_pod(cluster, "web", container("app", 2))
    cluster.api.create("/api/v1/namespaces/kube-public/pods", manifest("web", container("app", 5), nodeName=SPARE))

    pods = items(cluster, "allocations", "-g", "pod", "-r", "cpu", "-s", "requested")
    assert [(each["namespace"], each["pod"], each["requested"]) for each in pods] == [
        ("kube-public", "web", 5000),
        ("default", "web", 2000),
    ]
    own = counted(cluster, "-n", "default")
    assert (own["cpu"]["requested"], own["cpu"]["free"], own[GPU]["free"]) == (2000, 57000, 8)
    assert "spare 7 10% 7 10% 64 57" in prose(cluster, "allocations")
    assert "install metrics-server" in nrt(cluster, "allocations", "-u", code=2).stderr

    metrics = serve_pod_metrics(cluster)
    containers = [{"usage": {"cpu": "1499000001n", "memory": "1Gi"}}, {"usage": {"cpu": "0", "memory": "1024Ki"}}]
    containers += [{"usage": {"cpu": "200u"}}] * 4  # Together they stay within the same millicore.
    body = {"apiVersion": "metrics.k8s.io/v1beta1", "kind": "PodMetrics", "metadata": {"name": "web"}}
    cluster.api.create(metrics, body | {"containers": containers})
    used = counted(cluster, "-u")
    assert (used["cpu"]["used"], used["memory"]["used"], used[GPU]["used"]) == (1500, GI + MI, None)


def serve_pod_metrics(cluster):
    """metrics-server needs containers that really run, so a CRD serves its path."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {"group": "metrics.k8s.io", "scope": "Namespaced", "names": {"kind": "PodMetrics", "plural": "pods"}}
    spec["versions"] = [{"name": "v1beta1", "served": True, "storage": True, "schema": schema}]
    metadata = {"name": "pods.metrics.k8s.io", "annotations": {"api-approved.kubernetes.io": "unapproved, a test"}}
    cluster.api.create(CRDS, {"metadata": metadata, "spec": spec})
    path = "/apis/metrics.k8s.io/v1beta1/namespaces/default/pods"
    wait("the metrics API", lambda: cluster.api.get(path))
    return path
