"""How far an updater lags behind a real kubelet, and what it costs. Any updater can run beside ours.

Allocation lag runs from the kubelet's last write of a state file for the pod. Release lag runs from when a watcher
sees the pod finished, which is when the scheduler uses the room. One floor is a write reaching a watcher on an idle
machine. The other is the allocation lag of an updater that does nothing but write.
"""

import argparse
import contextlib
import http.client
import json
import random
import shlex
import ssl
import statistics
import sys
import threading
import time
from pathlib import Path

from lab import sandbox, tools
from lab.api import HOST, PORT
from lab.cluster import Cluster
from lab.kubelet import KUBELET_DIR
from lab.pods import PODS, container, create, delete, manifest, settle
from lab.program import Program
from lab.services import Agent
from lab.topology import TOPOLOGY, Recorder
from lab.waiting import wait

from .measure import SERVER, cpu_seconds, print_table, rss_mib

FREE, FREE_WITH_PROBE = [67, 128], [63, 128]
READER_SOCKET = sandbox.SCRATCH / "reader.sock"
THROUGH_THE_READER = [tools.NRT, "agent", f"--reader-socket={READER_SOCKET}"]


def run_pods(cluster, prefix, cpus):
    for number, cpu in enumerate(cpus):
        create(cluster, manifest(f"{prefix}{number}", container("a", cpu, "256Mi")))
    for number in range(len(cpus)):
        settle(cluster, f"{prefix}{number}", "Running")


def first_seen(topology, mark, cpus):
    return wait(
        "update", lambda: next((v.seen for v in topology.versions[mark:] if v.per_zone("cpu") == cpus), None), 90
    )


def idle_cost(updater, seconds):
    time.sleep(5)
    cpu, writes = cpu_seconds(updater), len(updater.writes())
    time.sleep(seconds)
    return {
        "Idle CPU, millicores": 1000 * (cpu_seconds(updater) - cpu) / seconds,
        "Idle writes a minute": 60 * (len(updater.writes()) - writes) / seconds,
        "RSS, MiB": rss_mib(updater),
    }


def lags(cluster, topology, rounds):
    finished, taken, freed, pause = {}, [], [], random.Random(1)

    def follow_pods():
        with contextlib.suppress(OSError, http.client.HTTPException):
            for event in cluster.api.watch(PODS):
                if event["type"] == "DELETED" or event["object"]["status"]["phase"] in ("Succeeded", "Failed"):
                    finished.setdefault(event["object"]["metadata"]["name"], time.time())

    threading.Thread(target=follow_pods, daemon=True).start()
    for name in (f"probe{number}" for number in range(rounds)):
        time.sleep(pause.uniform(0.1, 1.1))
        mark = topology.mark()
        create(cluster, manifest(name, container("a", 4)))
        seen = first_seen(topology, mark, FREE_WITH_PROBE)
        settle(cluster, name, "Running")
        taken.append(seen - last_grant())
        mark = topology.mark()
        delete(cluster, name)
        freed.append(first_seen(topology, mark, FREE) - wait("pod finished", lambda name=name: finished.get(name)))
    figures = {}
    for kind, samples in (("Allocation", taken), ("Release", freed)):
        ordered = sorted(1000 * max(0, sample) for sample in samples)
        figures[f"{kind} lag, median ms"] = statistics.median(ordered)
        figures[f"{kind} lag, 95th percentile ms"] = ordered[round(0.95 * (len(ordered) - 1))]
    return figures


def burst(cluster):
    started = time.time()
    run_pods(cluster, "burst", ["100m"] * 100)
    time.sleep(1)
    times = [each.time for each in cluster.control_plane.requests("agent") if each.is_write and each.time > started]
    busiest = max((sum(start <= other < start + 1 for other in times) for start in times), default=0)
    return {"Writes for a burst of 100 pods": len(times), "Writes in its busiest second": busiest}


def floor(cluster, topology):
    connection = http.client.HTTPSConnection(
        HOST, PORT, context=ssl.create_default_context(cafile=cluster.api.authority)
    )
    headers = {"Authorization": f"Bearer {cluster.api.token}", "Content-Type": "application/merge-patch+json"}
    connection.connect()
    samples = []
    for number in range(30):
        mark, start = topology.mark(), time.time()
        connection.request("PATCH", TOPOLOGY, json.dumps({"metadata": {"labels": {"n": str(number)}}}), headers)
        connection.getresponse().read()
        samples.append(wait("update", lambda mark=mark: topology.versions[mark].seen, every=0.02) - start)
    return {"Floor on an idle machine, ms": 1000 * statistics.median(samples)}


def floor_at_admission(cluster, topology, rounds):
    writer, samples = Program("ready-made"), []
    command = [sys.executable, "-m", "bench.ready_made", cluster.api.authority, cluster.api.token]
    writer.spawn(command, cwd=Path(__file__).parents[1])
    wait("the writer", lambda: writer.require_running() and "watching" in writer.log)
    for name in (f"floor{number}" for number in range(rounds)):
        time.sleep(0.3)
        mark = topology.mark()
        create(cluster, manifest(name, container("a", 4)))
        seen = wait("update", lambda mark=mark: topology.versions[mark].seen)
        settle(cluster, name, "Running")
        samples.append(max(0, seen - last_grant()))
        delete(cluster, name)
    writer.kill()
    return {"Floor at an admission, ms": 1000 * statistics.median(samples)}


def last_grant():
    return (KUBELET_DIR / "memory_manager_state").stat().st_mtime


def start_reader():
    names = ["cpu_manager_state", "memory_manager_state", "device-plugins/kubelet_internal_checkpoint"]
    files = [f"--file={KUBELET_DIR / name}" for name in (*names, "config.yaml", "kubeadm-flags.env", "pki/kubelet.crt")]
    reader = Program("reader")
    reader.spawn([tools.NRT, "reader", f"--socket={READER_SOCKET}", *files])
    return reader


def measure(cluster, command, options):
    cluster.reset(machine=SERVER, kubelet={"nodeStatusUpdateFrequency": "10s"})
    run_pods(cluster, "p", [2] * 30 + ["100m"] * 70)
    with contextlib.closing(Recorder(cluster.api)) as topology:
        reader = start_reader() if command is THROUGH_THE_READER else None
        updater, started = Agent(cluster, command), time.time()
        updater.start(ready=False)
        figures = {"Start to first object, s": first_seen(topology, 0, FREE) - started}
        figures |= idle_cost(updater, options.idle_seconds) | lags(cluster, topology, options.rounds)
        figures["The reader's RSS, MiB"] = rss_mib(reader) if reader else 0
        updater.kill()
        figures |= floor(cluster, topology) | floor_at_admission(cluster, topology, options.rounds)
        updater.start(ready=False)
        time.sleep(3)
        return figures | burst(cluster)


def main(options):
    cluster = Cluster()
    commands = {"nrt agent": None, "… through the reader": THROUGH_THE_READER}
    commands |= {each: shlex.split(each) for each in options.commands}
    runs = {name: [] for name in commands}
    for _ in range(options.runs):  # They take turns, since the machine's speed drifts.
        for name, command in commands.items():
            runs[name].append(measure(cluster, command, options))
    print_table(
        {name: {key: statistics.median(run[key] for run in found) for key in found[0]} for name, found in runs.items()}
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", nargs="*", help="other updaters; each gets a pod's credentials and NODE_NAME")
    parser.add_argument("--runs", type=int, default=3, help="each figure is the median of this many runs")
    parser.add_argument("--rounds", type=int, default=20, help="pods started and deleted in each run")
    parser.add_argument("--idle-seconds", type=int, default=60)
    arguments = parser.parse_args()
    tools.install()
    sys.exit(sandbox.run(lambda: main(arguments)))
