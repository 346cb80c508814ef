"""The commands beside kubectl, on a real API server that holds a large cluster.

Each Node is a copy of the lab's one real node at some stage of filling up, with its object and pods of that time.
"""

import base64
import http.client
import json
import os
import subprocess
import sys
import time
import uuid
from itertools import chain, islice

from lab import sandbox, tools
from lab.api import TOPOLOGIES
from lab.cluster import Cluster
from lab.kubelet import NODE, NODE_PATH
from lab.pods import PODS, container, create, manifest, run
from lab.services import Agent
from lab.topology import Recorder
from lab.waiting import wait
from nrt_operator.core.topology.coverage import pod_token

from .measure import SERVER, print_table

NODES, WAITING_PODS, RUNS = 5000, 1000, 2
STAGES = 5  # With one to five pods, so three on average
MOST_MIB = 300
GPU = "example.com/gpu"
SHAPES = [container("app", 16, "64Gi", {GPU: gpus}) for gpus in (1, 2, 4, 5)]  # The last fits no zone.
KUBECTL = "kubectl get nodes,noderesourcetopologies,pods -A -o json"
RIVALS = [  # Each must be as quick as KUBECTL, and stay within MOST_MIB.
    "nrt explain waiting-2",
    "nrt explain waiting-2 -o json",
    "nrt explain --pending",
    "nrt explain --drain node-4",
    f"nrt capacity --cpu 16 --memory 64Gi -r {GPU}=2",
]
# BASELINE is another version's `nrt`, which then runs these too.
COMPARED = [f"{os.environ['BASELINE']} {RIVALS[at].removeprefix('nrt ')}" for at in (0, -1) if "BASELINE" in os.environ]
OTHERS = ["nrt zones -o json", "nrt holders -o json", "nrt allocations"]


def take_originals(cluster):
    """The Node, its object and its pods at each stage, and a waiting pod of each shape."""
    cluster.plugin(GPU, {f"gpu-{number}": [number // 4] for number in range(8)})
    agent, topology, stages = Agent(cluster), Recorder(cluster.api), []
    agent.start()
    for count in range(1, STAGES + 1):
        run(cluster, manifest(f"{NODE}-{count}", container("app", 8, "16Gi", {GPU: 1}), container("log", "100m")))
        topology.expect(GPU, [max(0, 4 - count), min(4, 8 - count)])
        stages.append([cluster.api.get(NODE_PATH), cluster.api.get(f"{TOPOLOGIES}/{NODE}"), *cluster.api.items(PODS)])
    waiting = [create(cluster, manifest(f"waiting-{at}", shape, nodeName=None)) for at, shape in enumerate(SHAPES)]
    topology.close()
    agent.kill()
    cluster.kubelet.kill()
    cluster.control_plane.clear()
    return stages, waiting


def copies(stages, waiting):
    """Each with its key in etcd."""
    for number in range(NODES):
        stage = stages[number % STAGES]
        text = json.dumps(stage).replace(NODE, f"node-{number}")
        for pod in stage[2:]:  # The object names its pods by a hash of their UIDs.
            old, new = pod["metadata"]["uid"], str(uuid.uuid4())
            text = text.replace(old, new).replace(pod_token(old), pod_token(new))
        node, topology, *pods = json.loads(text)
        node["spec"].pop("taints", None)
        yield _stored("minions", node)
        yield _stored("topology.node.k8s.io/noderesourcetopologies", topology)
        yield from (
            _stored("pods/default", pod | {"apiVersion": "v1", "kind": "Pod"}, uid=pod["metadata"]["uid"])
            for pod in pods
        )
    for number in range(WAITING_PODS):
        yield _stored("pods/default", waiting[number % len(waiting)], name=f"waiting-{number}")


def _stored(folder, body, **changes):
    metadata = body["metadata"] | {"uid": str(uuid.uuid4()), "resourceVersion": ""} | changes
    return f"/registry/{folder}/{metadata['name']}", json.dumps(body | {"metadata": metadata})


def load(cluster, objects):
    """Straight into etcd, which takes seconds where the API server's 40,000 writes take minutes."""
    etcd = next(word for word in map(str, cluster.control_plane.etcd.process.args) if "--listen-client-urls" in word)
    connection = http.client.HTTPConnection(etcd.rpartition("//")[2])
    while batch := list(islice(objects, 100)):
        encoded = ((base64.b64encode(text.encode()).decode() for text in pair) for pair in batch)
        puts = [{"requestPut": {"key": key, "value": value}} for key, value in encoded]
        connection.request("POST", "/v3/kv/txn", json.dumps({"success": puts}))
        assert (reply := json.load(connection.getresponse())).get("succeeded"), reply
    wait("the API server's cache", lambda: cluster.api.get(f"{PODS}/waiting-{WAITING_PODS - 1}?resourceVersion=0"), 240)


def cost_of(cluster, command):
    started = time.monotonic()
    with subprocess.Popen(command.split(), env=cluster.environment, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == ("--pending" in command), command
    return {
        "Seconds": time.monotonic() - started,
        "CPU seconds": usage.ru_utime + usage.ru_stime,
        "Peak RSS, MiB": usage.ru_maxrss / 1024,
    }


def main():
    cluster = Cluster()
    cluster.reset(machine=SERVER)
    load(cluster, copies(*take_originals(cluster)))
    runs = [
        {command: cost_of(cluster, command) for command in chain([KUBECTL], RIVALS, COMPARED, OTHERS)}
        for _ in range(RUNS)
    ]
    best = {command: min((run[command] for run in runs), key=lambda cost: cost["Seconds"]) for command in runs[0]}
    print_table({figure: {f"`{name}`": cost[figure] for name, cost in best.items()} for figure in best[KUBECTL]})
    missed = [
        command
        for command in RIVALS
        if best[command]["Seconds"] > best[KUBECTL]["Seconds"] or best[command]["Peak RSS, MiB"] > MOST_MIB
    ]
    for command in missed:
        print(f"`{command}` is slower than kubectl, or takes over {MOST_MIB} MiB")
    return int(bool(missed))


if __name__ == "__main__":
    tools.install()
    sys.exit(sandbox.run(main))
