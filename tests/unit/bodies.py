"""Builds pods, Nodes and NodeResourceTopology objects as the API server gives them."""

from nrt_operator.core.topology.coverage import encode_coverage, pod_token
from nrt_operator.core.values import names
from nrt_operator.kube.client import format_timestamp

GPU = "example.com/gpu"


def pod(name, *cpus, node=None, init=(), phase=None, gpus=0, priority=0, **metadata):
    """A container for each number of CPUs. The first gets the GPUs."""

    def container(name, cpu, gpus=0):
        amounts = {"cpu": str(cpu), "memory": "1Gi"} | ({GPU: str(gpus)} if gpus else {})
        return {"name": name, "resources": {"requests": amounts, "limits": amounts} if cpu else {}}

    spec = {
        "nodeName": node,
        "priority": priority,
        "initContainers": [container(f"init-{index}", cpu) for index, cpu in enumerate(init)],
        "containers": [container(f"app-{index}", cpu, gpus * (not index)) for index, cpu in enumerate(cpus)],
    }
    status = {"phase": phase, "startTime": "2030-01-01T00:00:00Z"} if phase else {"phase": "Pending"}
    return {"metadata": {"name": name, "namespace": "ns", "uid": name} | metadata, "spec": spec, "status": status}


def node(name, created=0):
    allocatable = {"cpu": "32", "memory": "64Gi", "pods": "110", GPU: "4"}
    status = {"allocatable": allocatable, "nodeInfo": {"kubeletVersion": "v1.34.3"}}
    return {"metadata": {"name": name, "uid": name, "creationTimestamp": format_timestamp(created)}, "status": status}


def topology(name, free, covers=(), policy="single-numa-node", gpus=(2, 2), **attributes):
    """Two zones of 16 CPUs and two GPUs, with the memory manager off. `covers=None` is as an older agent writes it."""
    attributes = {
        names.TOPOLOGY_POLICY: policy,
        names.TOPOLOGY_SCOPE: "container",
        names.CPU_POLICY: "static",
        names.MEMORY_POLICY: "None",
        names.THREADS_PER_CORE: "2",
        names.COVERED_PODS: None if covers is None else encode_coverage(covers),
    } | attributes
    zones = [
        {
            "name": f"node-{index}",
            "type": "Node",
            "resources": [
                {"name": resource, "capacity": whole, "allocatable": whole, "available": available}
                for resource, whole, available in (("cpu", 16, cpus), (GPU, 2, gpus[index]))
            ],
        }
        for index, cpus in enumerate(free)
    ]
    pairs = [{"name": key, "value": value} for key, value in attributes.items() if value]
    return {"metadata": {"name": name, "uid": name}, "attributes": pairs, "zones": zones}


def occupied(name, *zones, **attributes):
    """The object and the running pods of a node. Each zone is a list of pods of one container."""
    free, entries, pods = [], [], []
    for index, members in enumerate(zones):
        sizes = [int(body["spec"]["containers"][0]["resources"]["limits"]["cpu"]) for body in members]
        free.append(16 - sum(sizes))
        for body, cpus in zip(members, sizes, strict=True):
            entries.append(f"cpu@{index}={cpus}:{pod_token(body['metadata']['uid'])}")
            status = {"phase": "Running", "startTime": f"2030-01-01T00:{len(pods) // 60:02}:{len(pods) % 60:02}Z"}
            pods.append(body | {"spec": body["spec"] | {"nodeName": name}, "status": status})
    attributes = {names.POD_PORTIONS: "v1:" + ";".join(entries)} | attributes
    return topology(name, free, [body["metadata"]["uid"] for body in pods], **attributes), *pods
