"""How the agent's scan time and memory grow with its input, and whether memory stays flat under churn.

The API server and the agent are real. The kubelet is a stand-in, because a real one stalls on 64 zones.
"""

import json
import shutil
import sys
import time
from collections import Counter

import grpc

from lab import sandbox, tools, wire
from lab.cluster import Cluster
from lab.kubelet import KUBELET_DIR, POD_RESOURCES
from lab.machine import GI, MI, Machine
from lab.pods import PODS, container, create, manifest
from lab.proto import holdings_pb2 as pb
from lab.services import Agent
from lab.waiting import wait

from .measure import print_table, rss_mib

SIZES = [(110, 2, 0), (1100, 2, 0), (110, 64, 0), (110, 2, 4000), (1100, 64, 4000)]  # Pods, zones, devices
DEVICE, BLOCK = "example.com/vf", 16 * MI
CHURN_EVENTS = 10_000


def on(zone):
    return pb.Topology(nodes=[pb.Numa(ID=zone)])


def play_kubelet(cluster, pods, devices):
    """Every pod holds memory. Each of the first 100 holds a CPU, and each holds a device while they last."""
    machine = cluster.machine
    zones = range(machine.nodes)
    listed, cpu_state, memory_state, device_state, blocks = [], {}, {}, [], Counter()
    for number in range(pods):
        zone, name = number % machine.nodes, f"p{number}"
        cpus = [machine.cpus(zone)[number // machine.nodes]] if number < 100 else []
        ids = [f"vf{number}"] if number < devices else []
        spec = container("a", 1 if cpus else "10m", str(BLOCK), {DEVICE: 1} if ids else None)
        uid = create(cluster, manifest(name, spec))["metadata"]["uid"]
        cluster.api.patch(f"{PODS}/{name}/status", {"status": {"phase": "Running"}})
        held = pb.Container(
            name="a", cpu_ids=cpus, memory=[pb.Memory(memory_type="memory", size=BLOCK, topology=on(zone))]
        )
        memory_state[uid] = {"a": [{"numaAffinity": [zone], "type": "memory", "size": BLOCK}]}
        blocks[zone] += 1
        if cpus:
            cpu_state[uid] = {"a": str(cpus[0])}
        if ids:
            held.devices.add(resource_name=DEVICE, device_ids=ids, topology=on(zone))
            device_state.append({"PodUID": uid, "ContainerName": "a", "ResourceName": DEVICE, "DeviceIDs": {zone: ids}})
        listed.append(pb.Pod(name=name, namespace="default", containers=[held]))
    totals = {
        z: {"numberOfAssignments": blocks[z], "memoryMap": {"memory": {"reserved": blocks[z] * BLOCK}}, "cells": [z]}
        for z in zones
    }
    for name, state in {
        "cpu_manager_state": {"policyName": "static", "defaultCpuSet": "", "entries": cpu_state},
        "memory_manager_state": {"policyName": "Static", "machineState": totals, "entries": memory_state},
        "device-plugins/kubelet_internal_checkpoint": {"Data": {"PodDeviceEntries": device_state}},
    }.items():
        (KUBELET_DIR / name).write_text(json.dumps(state))
    replies = {
        "List": pb.Pods(pod_resources=listed),
        "GetAllocatableResources": pb.Allocatable(
            cpu_ids=[cpu for zone in zones for cpu in machine.cpus(zone)],
            memory=[pb.Memory(memory_type="memory", size=26 * GI, topology=on(zone)) for zone in zones],
            devices=[
                pb.Devices(resource_name=DEVICE, device_ids=[f"vf{n}"], topology=on(n % machine.nodes))
                for n in range(devices)
            ],
        ),
    }
    methods = {
        name: grpc.unary_unary_rpc_method_handler(lambda *_, encoded=reply.SerializeToString(): encoded)  # noqa: B008
        for name, reply in replies.items()
    }
    shutil.rmtree(POD_RESOURCES.parent)
    POD_RESOURCES.parent.mkdir()
    return wire.serve(POD_RESOURCES, {"v1.PodResourcesLister": methods})


def scan_cost(agent):
    def totals():
        return agent.metric("nrt_scan_duration_seconds_count"), agent.metric("nrt_scan_duration_seconds_sum")

    time.sleep(4)
    scans, seconds = totals()
    wait("scans", lambda: totals()[0] >= scans + 30, every=2)
    later_scans, later_seconds = totals()
    assert agent.metric("nrt_accounting_exact") == 1
    return {"Scan, mean ms": 1000 * (later_seconds - seconds) / (later_scans - scans), "RSS, MiB": rss_mib(agent)}


def churn(cluster, agent):
    """Each pod makes four events: created, Running, Succeeded and deleted."""
    readings = {}
    for number in range(CHURN_EVENTS // 4 + 1):
        if number % (CHURN_EVENTS // 20) == 0:
            readings[f"{4 * number:,} events"] = {"RSS, MiB": rss_mib(agent)}
        name = create(cluster, manifest(f"churn{number}", {"name": "a", "image": "app"}))["metadata"]["name"]
        for phase in ("Running", "Succeeded"):
            cluster.api.patch(f"{PODS}/{name}/status", {"status": {"phase": phase}})
        cluster.api.delete(f"{PODS}/{name}?gracePeriodSeconds=0")
    return readings


def main():
    cluster, columns, readings = Cluster(), {}, None
    for pods, zones, devices in SIZES:
        cluster.reset()
        cluster.kubelet.kill()
        cluster.machine = Machine(nodes=zones, cores_per_node=128 // zones)
        cluster.machine.mount()
        kubelet = play_kubelet(cluster, pods, devices)
        agent = Agent(cluster)
        agent.start("--sleep-interval=200ms")
        columns[f"{pods:,} pods, {zones} zones, {devices:,} devices"] = scan_cost(agent)
        readings = readings or churn(cluster, agent)
        kubelet.stop(0).wait()
    print_table(columns)
    print_table(readings)


if __name__ == "__main__":
    tools.install()
    sys.exit(sandbox.run(main))
