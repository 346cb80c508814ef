"""The extender and the controller on a real API server that holds a large cluster.

The Nodes, objects and pods are copies of those of the lab's one real node. No kubelet runs on the copies.
"""

import asyncio
import copy
import http.client
import json
import os
import random
import statistics
import sys
import time

from lab import sandbox, tools
from lab.api import TOPOLOGIES
from lab.cluster import Cluster
from lab.kubelet import NODE_PATH
from lab.pods import PODS, container, manifest, run
from lab.services import Controller
from lab.waiting import wait
from nrt_operator.core.topology.coverage import encode_coverage

from .measure import SERVER, binding_rate, contenders, cpu_seconds, in_parallel, print_table, rss_mib

GPU = "example.com/gpu"
PINNED_PODS, PENDING_PODS, PODS_PER_NODE = 1000, 15_000, 3
SHAPES = [container("app", cpus, memory, {GPU: 1}) for cpus in (2, 4, 8, 12) for memory in ("4Gi", "16Gi")]
MERGE = {"Content-Type": "application/merge-patch+json"}
APPLY = {"Content-Type": "application/apply-patch+yaml"}
REJECTED = {"type": "PodScheduled", "status": "False", "message": "0/5000 nodes are available: cannot align container"}


class Copies:
    """Copies of the real node, each with figures of its own, and a stand-in for their agents."""

    def __init__(self, cluster):
        cluster.plugin(GPU, {f"gpu-{number}": [number // 4] for number in range(8)})
        for number in range(PODS_PER_NODE):
            run(cluster, manifest(f"p{number}", container("app", 8, "16Gi", {GPU: 1}), container("log", "100m")))
        self._topology = json.loads(cluster.run("nrt", "scan", "-o", "json").stdout)
        del self._topology["metadata"]["ownerReferences"]
        self._node, self._pods = cluster.api.get(NODE_PATH), cluster.api.items(PODS)
        self._covered, self._free = {}, {}
        cluster.kubelet.kill()
        cluster.control_plane.clear()

    async def add(self, session, number):
        name = f"node-{number}"
        self._covered[name] = []
        metadata = {"name": name, "labels": self._node["metadata"]["labels"]}
        await session.post("/api/v1/nodes", json=self._node | {"metadata": metadata, "spec": {}})
        await session.patch(f"/api/v1/nodes/{name}", json={"spec": {"taints": None}}, headers=MERGE)
        for pod in self._pods:
            body = {"metadata": {"name": f"{name}-{pod['metadata']['name']}"}, "spec": pod["spec"] | {"nodeName": name}}
            reply = await session.post(PODS, json=body)
            self._covered[name].append((await reply.json())["metadata"]["uid"])
        await self.reset(session, number)

    async def reset(self, session, number):
        """Writes the node's first figures."""
        name = f"node-{number}"
        del self._covered[name][PODS_PER_NODE:]
        self._free[name] = [random.Random(number + zone).randrange(100) for zone in range(2)]
        await self._write(session, name)

    async def cover(self, session, pod):
        """What the node's agent would write once the kubelet has admitted the pod."""
        name, cpus = pod["spec"]["nodeName"], int(pod["spec"]["containers"][0]["resources"]["limits"]["cpu"])
        self._free[name][self._free[name][0] < cpus] -= cpus
        assert min(self._free[name]) >= 0, f"{name} would have refused {pod['metadata']['name']}"
        self._covered[name].append(pod["metadata"]["uid"])
        await self._write(session, name)

    async def _write(self, session, name):
        """With server-side apply, as an agent writes."""
        await session.patch(f"{TOPOLOGIES}/{name}?fieldManager=agent", json=self._object(name), headers=APPLY)

    def _object(self, name):
        body = copy.deepcopy(self._topology)
        body["metadata"]["name"] = name
        for attribute in body["attributes"]:
            if attribute["name"] == "coveredPods":
                attribute["value"] = encode_coverage(self._covered[name])
        for zone, cpus in zip(body["zones"], self._free[name], strict=True):
            next(resource for resource in zone["resources"] if resource["name"] == "cpu")["available"] = str(cpus)
        return body


def throughput(cluster, copies, contender):
    extender, started = contender.start_extender(cluster), []
    pods = [manifest(f"new-{number}", SHAPES[number % len(SHAPES)], nodeName=None) for number in range(PINNED_PODS)]
    for pod in pods:
        pod["metadata"]["labels"] = {"new": "true"}
    spent = cpu_seconds(extender)
    rate = asyncio.run(
        binding_rate(cluster.api, pods, lambda: started.append(contender.start_scheduler(cluster)), copies.cover)
    )
    (scheduler,) = started
    figures = {
        "1,000 nodes: pinned pods a second": rate,
        "1,000 nodes: the extender's CPU ms a pod": 1000 * (cpu_seconds(extender) - spent) / PINNED_PODS,
        "1,000 nodes: the scheduler's CPU ms a pod": 1000 * cpu_seconds(scheduler) / PINNED_PODS,
    }
    scheduler.kill()
    extender.kill()
    cluster.api.delete(f"{PODS}?labelSelector=new&gracePeriodSeconds=0")
    asyncio.run(in_parallel(cluster.api, copies.reset, range(1000)))
    return figures


def latency(cluster, nodes, contender):
    began = time.monotonic()
    extender = contender.start_extender(cluster)
    figures, times = {"5,000 nodes: seconds to ready": time.monotonic() - began}, {"filter": [], "prioritize": []}
    connection, names = http.client.HTTPConnection("127.0.0.1", 8888), [f"node-{number}" for number in range(nodes)]
    for number in range(200):
        pod = cluster.api.create(f"{PODS}?dryRun=All", manifest("new", SHAPES[number % len(SHAPES)], nodeName=None))
        pod["metadata"]["uid"] = f"new-{number}"
        request = json.dumps({"Pod": pod, "NodeNames": names})
        time.sleep(0.06)  # No bind follows, which the next filter would wait for.
        for verb, samples in times.items():
            began = time.monotonic()
            connection.request("POST", f"/{verb}", request)
            reply = connection.getresponse().read()
            samples.append(1000 * (time.monotonic() - began))
            assert b"node-" in reply, reply
    figures["5,000 nodes: the very first filter, ms"] = times["filter"][0]
    for verb, ms in times.items():
        figures[f"5,000 nodes: the first {verb} for a shape, ms"] = statistics.median(ms[: len(SHAPES)])
    figures |= {f"5,000 nodes: {verb}, median ms": statistics.median(ms[len(SHAPES) :]) for verb, ms in times.items()}
    figures["5,000 nodes: the extender's peak RSS, MiB"] = rss_mib(extender, peak=True)
    extender.kill()
    return figures


def controller_memory(cluster):
    async def add_pending(session, number):
        await session.post(PODS, json=manifest(f"waiting-{number}", SHAPES[0], container("log", "100m"), nodeName=None))
        await session.patch(
            f"{PODS}/waiting-{number}/status", json={"status": {"conditions": [REJECTED]}}, headers=MERGE
        )

    controllers = {"watching them come": Controller(cluster), "listing them": Controller(cluster, 8083)}
    controllers["watching them come"].start()
    asyncio.run(in_parallel(cluster.api, add_pending, range(PENDING_PODS)))
    controllers["listing them"].start()
    for controller in controllers.values():
        wait("every pod", lambda it=controller: it.metric("nrt_controller_waiting_pods") == PENDING_PODS)
    return {
        f"15,000 pending pods: the controller's peak RSS {how}, MiB": rss_mib(it, peak=True)
        for how, it in controllers.items()
    }


def main(peer=None):
    os.environ.setdefault("GOGC", "400")  # At Go's 100, the API server and the scheduler set the rate on two cores.
    cluster = Cluster()
    cluster.reset(machine=SERVER)
    copies, releases = Copies(cluster), contenders(peer)
    asyncio.run(in_parallel(cluster.api, copies.add, range(1000)))
    print_table({title: throughput(cluster, copies, each) for title, each in releases.items()})
    asyncio.run(in_parallel(cluster.api, copies.add, range(1000, 5000)))
    print_table({title: latency(cluster, 5000, each) for title, each in releases.items()})
    print_table({"": controller_memory(cluster)})


if __name__ == "__main__":
    tools.install()
    sys.exit(sandbox.run(lambda: main(*sys.argv[1:])))
