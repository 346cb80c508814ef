"""What adoption adds to creating a pod, and how often two schedulers race for a node's last room without `allPods`."""

import http.client
import json
import random
import ssl
import statistics
import sys
import time
from collections import Counter

from lab import sandbox, tools
from lab.api import HOST, PORT
from lab.chart import Release
from lab.cluster import Cluster
from lab.pods import PODS, container, create, manifest
from lab.waiting import wait

from .measure import print_table, rss_mib

CREATIONS, JOBS = 150, 60
BURSTABLE = {"name": "app", "image": "app", "resources": {"requests": {"cpu": "4"}}}


def creation_times(cluster):
    """The kinds take turns, so that they meet the same noise. A scheduling gate keeps the schedulers out of it."""
    tls = ssl.create_default_context(cafile=cluster.api.authority)
    connection = http.client.HTTPSConnection(HOST, PORT, context=tls)
    headers = {"Authorization": f"Bearer {cluster.api.token}", "Content-Type": "application/json"}
    kinds = {
        "that has opted out": (container("app", 4), {"nrt-operator/adopt": "false"}),
        "that is Burstable": (BURSTABLE, {}),
        "that is Guaranteed": (container("app", 4), {}),
    }
    samples = {kind: [] for kind in kinds}
    for _ in range(CREATIONS):
        for kind, (app, labels) in kinds.items():
            pod = manifest("", app, nodeName=None, schedulingGates=[{"name": "example.com/wait"}])
            pod["metadata"] = {"generateName": "p-", "labels": labels}
            time.sleep(0.02)
            started = time.perf_counter()
            connection.request("POST", PODS, json.dumps(pod), headers)
            reply = connection.getresponse()
            assert reply.status == 201, reply.read()
            reply.read()
            samples[kind].append(1000 * (time.perf_counter() - started))
    cluster.api.delete(PODS)
    return {f"Creating a pod {kind}, median ms": statistics.median(times) for kind, times in samples.items()}


def race(cluster):
    """Jobs of four CPUs queue for a full node, and every other one is pinned. They end one at a time."""
    chance, outcomes, submitted = random.Random(1), Counter(), 0

    def submit():
        nonlocal submitted
        submitted += 1
        app = container("app", 4) if submitted % 2 else BURSTABLE
        create(cluster, manifest(f"job-{submitted}", app, nodeName=None, restartPolicy="Never"))

    def in_phase(phase):
        pods = [pod for pod in cluster.api.items(PODS) if "deletionTimestamp" not in pod["metadata"]]
        return [pod for pod in pods if pod["status"]["phase"] == phase]

    while submitted < 15:
        submit()
        time.sleep(0.3)
    while outcomes["Jobs that ran"] < JOBS:
        running = wait("a full node", lambda: len(pods := in_phase("Running")) >= 6 and pods)
        time.sleep(chance.uniform(0.3, 0.7))
        refused = in_phase("Failed")
        outcomes.update(["Jobs that ran", *(f"Refused with {pod['status']['reason']}" for pod in refused)])
        for pod in (*refused, chance.choice(running)):
            cluster.api.delete(f"{PODS}/{pod['metadata']['name']}")
            submit()
    return {"Refused with OutOfcpu": 0} | outcomes


def measure(cluster, adopt):
    cluster.reset(controllers=True)
    release = Release(cluster)
    release.apply({"scheduler": {"enabled": True, "replicas": 1, "adopt": adopt}, "controller": {"enabled": False}})
    release.ready("agent")
    release.ready("scheduler", "extender")
    if not adopt["enabled"]:
        return creation_times(cluster)
    release.wait_adopting()
    figures = creation_times(cluster) | race(cluster)
    return figures | {"The webhook's RSS, MiB": rss_mib(release.running("scheduler", "webhook"))}


def main():
    cluster = Cluster()
    columns = {
        "Adoption off": measure(cluster, {"enabled": False}),
        "allPods=false": measure(cluster, {"enabled": True, "allPods": False}),
        "allPods=true": measure(cluster, {"enabled": True, "allPods": True}),
    }
    rows = {row: None for figures in columns.values() for row in figures}
    print_table({name: {row: figures.get(row, float("nan")) for row in rows} for name, figures in columns.items()})


if __name__ == "__main__":
    tools.install()
    sys.exit(sandbox.run(main))
