"""How soon an urgent pod is bound, beside default preemption. And the extender while very many pods wait."""

import asyncio
import json
import statistics
import sys
import threading
import time
from collections import defaultdict

from lab import sandbox, tools
from lab.api import TOPOLOGIES
from lab.cluster import Cluster
from lab.fleet import Fleet
from lab.kubelet import NODE_PATH
from lab.pods import PODS, container, delete, manifest, run
from lab.priorities import priority_class
from lab.services import Extender, Scheduler
from lab.waiting import wait

from .measure import in_parallel, print_table

TURNS, TRIALS = 7, 3
KINDS = {  # The CPUs of each zone's pod, without the extender and with it
    False: {"Default preemption, a full node": 14},
    True: {"With the extender, a full node": 14, "With the extender, a fragmented node": 9},
}
NODES, WAITING_PODS, SHAPES, FREED_ROOMS = 1000, 10_000, 2000, 11
REJECTED = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "NUMA: no aligned room"}


def seconds_to_binding(fleet, victim_cpus):
    """Each zone has one pod. With 14 CPUs each the node is full, and with 9 it is only fragmented."""
    for name in ("one", "two"):
        run(fleet.cluster, manifest(name, container("app", victim_cpus), nodeName="n0"))
    urgent = manifest("urgent", container("app", 12), priorityClassName=priority_class(fleet.api, 100))
    time.sleep(1.5)
    version, began = fleet.api.get(f"{PODS}?limit=1")["metadata"]["resourceVersion"], time.monotonic()
    fleet.submit(urgent)
    next(
        fleet.api.events(
            f"{PODS}?watch=1&resourceVersion={version}&fieldSelector=metadata.name=urgent,spec.nodeName=n0"
        )
    )
    seconds = time.monotonic() - began
    wait("the one victim to go", lambda: len(fleet.pods()) == 2)
    delete(fleet.cluster, *fleet.pods(), force=True)
    wait("empty zones", lambda: fleet.agents["n0"].metric("nrt_zone_available", zone="node-1", resource="cpu") == 16)
    time.sleep(0.3)  # For the other zone
    return seconds


def urgent_pods(cluster):
    cluster.reset()
    fleet, times = Fleet(cluster), defaultdict(list)
    fleet.join({})
    for _ in range(TURNS):  # By turns, since the machine's speed drifts.
        for extender, kinds in KINDS.items():
            fleet.extender.kill()
            fleet.start_scheduler(extender=extender)
            for kind, cpus in kinds.items():
                times[kind] += [seconds_to_binding(fleet, cpus) for _ in range(TRIALS)]
    return {kind: {"Median s": statistics.median(found), "Longest s": max(found)} for kind, found in times.items()}


def crowd(cluster):
    """Copies of the real node, with too few CPUs free in each zone for any of the pods."""

    def with_free_cpus(name, free):
        for zone in topology["zones"]:
            next(each for each in zone["resources"] if each["name"] == "cpu")["available"] = str(free)
        return topology | {"metadata": {"name": name}}

    async def add_node(session, number):
        await session.post("/api/v1/nodes", json={"metadata": {"name": f"c{number}"}, "status": node["status"]})
        await session.patch(f"/api/v1/nodes/c{number}", json={"spec": {"taints": None}}, headers=merge)
        await session.post(TOPOLOGIES, data=json.dumps(with_free_cpus(f"c{number}", number % 6)), headers=plain)

    async def add_pod(session, number):
        app = container("app", 6 + number % 10, f"{1000 + number % SHAPES // 10}Mi")
        await session.post(PODS, json=manifest(f"w{number}", app, nodeName=None))
        await session.patch(f"{PODS}/w{number}/status", json={"status": {"conditions": [REJECTED]}}, headers=merge)

    def probe():
        while not done.wait(0.05):
            began = time.monotonic()
            extender.get("/healthz")
            probes.append(time.monotonic() - began)

    cluster.reset()
    merge, plain = {"Content-Type": "application/merge-patch+json"}, {"Content-Type": "application/json"}
    node, topology = cluster.api.get(NODE_PATH), json.loads(cluster.run("nrt", "scan", "-o", "json").stdout)
    cluster.kubelet.kill()
    cluster.control_plane.clear()
    asyncio.run(in_parallel(cluster.api, add_node, range(NODES)))
    asyncio.run(in_parallel(cluster.api, add_pod, range(WAITING_PODS)))
    extender, probes, done, waits = Extender(cluster), [], threading.Event(), []
    extender.start()
    threading.Thread(target=probe, daemon=True).start()
    Scheduler(cluster).start(extender=True)  # It tries every pod, and so calls the extender throughout.
    wait(
        "its first attempts", lambda: extender.metric("nrt_extender_request_duration_seconds_count", verb="filter"), 120
    )
    for number in range(FREED_ROOMS):
        version, began = cluster.api.get(f"{PODS}?limit=1")["metadata"]["resourceVersion"], time.monotonic()
        cluster.api.patch(f"{TOPOLOGIES}/c{number}", with_free_cpus(f"c{number}", 6))  # Room for one pod in ten
        bound = f"{PODS}?watch=1&resourceVersion={version}&fieldSelector=spec.nodeName=c{number}"
        next(cluster.api.events(bound))
        waits.append(time.monotonic() - began)
    done.set()
    return {"The slowest probe, s": max(probes), "Until freed room is used, the longest s": max(waits)}


def main():
    cluster = Cluster()
    print_table(urgent_pods(cluster))
    print_table({f"{WAITING_PODS:,} pods of {SHAPES:,} shapes on {NODES:,} nodes": crowd(cluster)})


if __name__ == "__main__":
    tools.install()
    sys.exit(sandbox.run(main))
