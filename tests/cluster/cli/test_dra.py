"""DRA's objects on the real API server. No driver runs, so the test writes the claims' status."""

import json

import pytest

from cluster.commands import items, prose, verdict
from lab import tools
from lab.kubelet import NODE
from lab.pods import container, manifest, run

ROOT = "/apis/resource.k8s.io/v1"
SLICES, CLASSES, CLAIMS = (
    f"{ROOT}/{plural}" for plural in ("resourceslices", "deviceclasses", "namespaces/default/resourceclaims")
)
DRIVER = "gpu.example.com"

pytestmark = pytest.mark.cluster(version=tools.NEWEST)


@pytest.fixture
def gpus(cluster):
    """Two in each zone."""
    devices = [{"name": f"gpu-{number}", "attributes": {"numaNode": {"int": number // 2}}} for number in range(4)]
    pool = {"name": NODE, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": DRIVER, "nodeName": NODE, "pool": pool, "devices": devices}
    cluster.api.create(SLICES, {"metadata": {"name": "gpus"}, "spec": spec})
    selectors = [{"cel": {"expression": f'device.driver == "{DRIVER}"'}}]
    cluster.api.create(CLASSES, {"metadata": {"name": "gpus"}, "spec": {"selectors": selectors}})
    yield
    for collection in (CLAIMS, SLICES, CLASSES):
        cluster.api.delete(collection)


def allocate(cluster, pod, device):
    requests = [{"name": "gpu", "exactly": {"deviceClassName": "gpus"}}]
    cluster.api.create(CLAIMS, {"metadata": {"name": pod}, "spec": {"devices": {"requests": requests}}})
    results = [{"request": "gpu", "driver": DRIVER, "pool": NODE, "device": device}]
    users = [{"resource": "pods", "name": pod, "uid": pod}]
    status = {"allocation": {"devices": {"results": results}}, "reservedFor": users}
    cluster.api.patch(f"{CLAIMS}/{pod}/status", {"status": status})


def test_the_commands_show_dra_devices_in_their_zones(cluster, agent, topology, gpus):
    agent.start()
    for pod, device in {"near": "gpu-0", "far": "gpu-2"}.items():
        run(cluster, manifest(pod, container("app", 2)))
        allocate(cluster, pod, device)
    topology.expect("cpu", [11, 16])

    (node,) = items(cluster, "zones")
    assert [(stock["zone"], stock["held"], stock["available"]) for stock in node["dra"]] == [
        ("node-0", 1, 1),
        ("node-1", 1, 1),
    ]
    assert DRIVER not in json.dumps(node["zones"])
    assert f"{DRIVER} DRA, not aligned by the kubelet node-0 2 2 1 1" in prose(cluster, "zones", "-r", "gpu")
    claims = [(each["pod"], each["zones"]) for each in items(cluster, "holders")[0]["holders"] if each["claims"]]
    assert claims == [("near", ["node-0"]), ("far", ["node-1"])]
    assert [each["message"] for each in items(cluster, "doctor", code=1) if each["check"] == "dra"] == [
        "default/far has its CPUs in node-0, and DRA devices in node-1"
    ]
    for count, fits in {2: "yes", 3: "no"}.items():
        wanted = container("app", 2, more={"deviceclass.resource.kubernetes.io/gpus": count})
        said = verdict(cluster, manifest("new", wanted, nodeName=None))
        assert (said["fits"], said["kubelet"]["admits"]) == (fits, "yes")
