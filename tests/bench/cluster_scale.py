"""The commands beside kubectl, and the controller's memory, on a real API server that holds a large cluster.

The Nodes, objects and pods are copies of those of the lab's one real node.
"""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import time

from lab import sandbox, tools
from lab.api import TOPOLOGIES
from lab.cluster import Cluster
from lab.kubelet import NODE_PATH
from lab.pods import PODS, container, manifest, run
from lab.services import Controller
from lab.waiting import wait

from .measure import SERVER, print_table, rss_mib, session_of

NODES, PODS_PER_NODE, WAITING_PODS, RUNS = 5000, 3, 1000, 3
GPU = "example.com/gpu"
COMMANDS = [
    "nrt zones -o json",
    "kubectl get noderesourcetopologies -o json",
    "nrt allocations",
    "kubectl get pods -A -o json",
    "nrt holders -o json",
    "nrt explain waiting-0 -o json",
]
REJECTED = {"type": "PodScheduled", "status": "False", "message": "0/5000 nodes are available: cannot align container"}


def take_originals(cluster):
    cluster.plugin(GPU, {f"gpu-{number}": [number // 4] for number in range(8)})
    for number in range(PODS_PER_NODE):
        run(cluster, manifest(f"p{number}", container("app", 8, "16Gi", {GPU: 1}), container("log", "100m")))
    topology = json.loads(cluster.run("nrt", "scan", "-o", "json").stdout)
    node, pods = cluster.api.get(NODE_PATH), cluster.api.items(PODS)
    cluster.kubelet.kill()
    cluster.control_plane.clear()
    return node, topology, pods


async def load(cluster, node, topology, pods):
    async def send(method, path, body, kind="json"):
        async with session.request(
            method, path, data=json.dumps(body), headers={"Content-Type": f"application/{kind}"}
        ):
            pass

    async def add_pod(name, spec, status):
        await send("POST", PODS, {"metadata": {"name": name}, "spec": spec})
        await send("PATCH", f"{PODS}/{name}/status", {"status": status}, "merge-patch+json")

    async def add_nodes(numbers):
        for number in numbers:
            name = f"node-{number}"
            await send(
                "POST", "/api/v1/nodes", node | {"metadata": {"name": name, "labels": node["metadata"]["labels"]}}
            )
            copy = json.loads(json.dumps(topology).replace("default/p", f"default/{name}-p"))
            copy["metadata"]["name"] = name
            await send("PATCH", f"{TOPOLOGIES}/{name}?fieldManager=nrt-agent", copy, "apply-patch+yaml")
            for pod in pods:
                await add_pod(f"{name}-{pod['metadata']['name']}", pod["spec"] | {"nodeName": name}, pod["status"])
            if number < WAITING_PODS:
                await add_pod(f"waiting-{number}", pods[0]["spec"] | {"nodeName": None}, {"conditions": [REJECTED]})

    async with session_of(cluster.api) as session:
        remaining = iter(range(NODES))
        await asyncio.gather(*(add_nodes(remaining) for _ in range(8)))


def cost_of(cluster, command):
    started = time.monotonic()
    with subprocess.Popen(command.split(), env=cluster.environment, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return {"Seconds": time.monotonic() - started, "Peak RSS, MiB": usage.ru_maxrss / 1024}


def main():
    cluster = Cluster()
    cluster.reset(machine=SERVER)
    asyncio.run(load(cluster, *take_originals(cluster)))
    runs = [{command: cost_of(cluster, command) for command in COMMANDS} for _ in range(RUNS)]
    print_table(
        {
            figure: {f"`{command}`": statistics.median(each[command][figure] for each in runs) for command in COMMANDS}
            for figure in runs[0][COMMANDS[0]]
        }
    )
    controller = Controller(cluster)
    controller.start()
    wait("a wake-up", lambda: controller.metric("nrt_controller_wakeups_total"))
    assert controller.metric("nrt_controller_waiting_pods") == WAITING_PODS
    print_table({"RSS, MiB": {f"The controller, with {WAITING_PODS:,} waiting pods": rss_mib(controller)}})


if __name__ == "__main__":
    tools.install()
    sys.exit(sandbox.run(main))
