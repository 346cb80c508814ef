"""Models of empty nodes with any number of zones, and pods of any width for them."""

from nrt_operator.core.cluster.nodes import parse_node
from nrt_operator.core.cluster.requests import count_pod
from nrt_operator.core.planning.model import NodeModel
from nrt_operator.core.topology.reading import parse_topology

GPU, GI = "example.com/gpu", 2**30


def node_model(
    zones=2, policy="single-numa-node", *, per_socket=1, free=None, reserved=1, bare=0, version="1.34.3", **attributes
):
    """Each zone has 16 CPUs, 32Gi and two GPUs, and the first has the reserved CPUs. `bare` empty zones follow."""
    allocatable = [16 - reserved, *[16] * (zones - 1)]
    attributes = {
        "topologyManagerPolicy": policy,
        "topologyManagerScope": "container",
        "cpuManagerPolicy": "static",
        "memoryManagerPolicy": "Static",
        "policyOptions": "known",
        "threadsPerCore": "2",
        "podPortions": "v1:",
    } | attributes

    def zone(index):
        figures = {"cpu": (0, 0, 0)}
        if index < zones:
            figures = {"cpu": (16, allocatable[index], (free or allocatable)[index]), GPU: (2, 2, 2)}
            figures["memory"] = (32 * GI,) * 3
        resources = [
            dict(zip(("name", "capacity", "allocatable", "available"), (name, *amounts), strict=True))
            for name, amounts in figures.items()
        ]
        socket = [{"name": "socketId", "value": str(index // per_socket)}]
        return {"name": f"node-{index}", "type": "Node", "resources": resources, "attributes": socket}

    pairs = [{"name": name, "value": value} for name, value in attributes.items()]
    body = {"metadata": {"name": "n"}, "attributes": pairs, "zones": [zone(index) for index in range(zones + bare)]}
    totals = {"cpu": str(sum(allocatable)), "memory": str(32 * GI * zones), GPU: str(2 * zones), "pods": "110"}
    status = {"allocatable": totals, "capacity": totals, "nodeInfo": {"kubeletVersion": f"v{version}"}}
    return NodeModel.of(parse_node({"metadata": {"name": "n", "uid": "n"}, "status": status}), parse_topology(body))


def part(cpu, memory="1Gi", gpus=0, **fields):
    amounts = {"cpu": str(cpu), "memory": memory} | ({GPU: str(gpus)} if gpus else {})
    return {"resources": {"requests": amounts, "limits": amounts}} | fields


def counted(*apps, init=(), name="new", **spec):
    spec["containers"] = [each | {"name": f"app-{index}"} for index, each in enumerate(apps)]
    spec["initContainers"] = [each | {"name": f"first-{index}"} for index, each in enumerate(init)]
    metadata = {"name": name, "namespace": "ns", "uid": name}
    return count_pod({"metadata": metadata, "spec": spec, "status": {"qosClass": "Guaranteed"}})


def random_shape(random, zones, name="new"):
    """Up to five containers, of which about every third needs several zones."""

    def some_part(**fields):
        cpu = random.choices(["100m", 1, 2, 4, 7, 12, 20, random.randint(17, 14 * zones)], [4, 3, 4, 3, 2, 2, 2, 3])[0]
        memory = random.choices(["100Mi", "2Gi", "8Gi", "20Gi", "40Gi"], [4, 4, 4, 2, 2])[0]
        return part(cpu, memory, random.choices([0, 1, 2, 3], [14, 3, 2, 1])[0], **fields)

    kinds = random.choices([{}, {"restartPolicy": "Always"}], [3, 2], k=random.choices([0, 1, 2], [5, 4, 1])[0])
    apps = [some_part() for _ in range(random.choices([1, 2, 3], [4, 4, 2])[0])]
    return counted(*apps, init=[some_part(**kind) for kind in kinds], name=name)
