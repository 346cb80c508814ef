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
from collections import defaultdict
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


def follow_endings(cluster):
    """When a watcher first saw each pod finished, by name. A thread keeps it current."""
    finished = {}

    def follow():
        with contextlib.suppress(OSError, http.client.HTTPException):
            for event in cluster.api.watch(PODS):
                if event["type"] == "DELETED" or event["object"]["status"]["phase"] in ("Succeeded", "Failed"):
                    finished.setdefault(event["object"]["metadata"]["name"], time.time())

    threading.Thread(target=follow, daemon=True).start()
    return finished


def lags(cluster, topology, finished):
    """Starts and deletes one pod."""
    time.sleep(random.uniform(0.1, 1.1))
    name, mark = f"probe{len(finished)}", topology.mark()
    create(cluster, manifest(name, container("a", 4)))
    seen = first_seen(topology, mark, FREE_WITH_PROBE)
    settle(cluster, name, "Running")
    taken, mark = seen - last_grant(), topology.mark()
    delete(cluster, name)
    freed = first_seen(topology, mark, FREE) - wait("pod finished", lambda: finished.get(name))
    return {"Allocation lag, ms": 1000 * max(0, taken), "Release lag, ms": 1000 * max(0, freed)}


def burst(cluster):
    started = time.time()
    run_pods(cluster, "burst", ["100m"] * 100)
    time.sleep(1)
    times = [each.time for each in cluster.control_plane.requests("agent") if each.is_write and each.time > started]
    busiest = max((sum(start <= other < start + 1 for other in times) for start in times), default=0)
    delete(cluster, *(f"burst{number}" for number in range(100)), force=True)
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
    return [{"Floor on an idle machine, ms": 1000 * sample} for sample in samples]


def floor_at_admission(cluster, topology, rounds):
    writer, samples = Program("ready-made"), []
    command = [sys.executable, "-m", "bench.ready_made", cluster.api.authority, cluster.api.token]
    writer.spawn(command, cwd=Path(__file__).parents[1])
    wait("the writer", lambda: writer.require_running() and writer.log.count(f"{writer.process.pid} is watching"))
    for name in (f"floor{topology.mark()}-{number}" for number in range(rounds)):
        time.sleep(0.3)
        mark = topology.mark()
        create(cluster, manifest(name, container("a", 4)))
        seen = wait("update", lambda mark=mark: topology.versions[mark].seen)
        settle(cluster, name, "Running")
        samples.append(max(0, seen - last_grant()))
        delete(cluster, name)
    writer.kill()
    return [{"Floor at an admission, ms": 1000 * sample} for sample in samples]


def last_grant():
    return (KUBELET_DIR / "memory_manager_state").stat().st_mtime


def start_reader():
    names = ["cpu_manager_state", "memory_manager_state", "device-plugins/kubelet_internal_checkpoint"]
    files = [f"--file={KUBELET_DIR / name}" for name in (*names, "config.yaml", "kubeadm-flags.env", "pki/kubelet.crt")]
    reader = Program("reader")
    reader.spawn([tools.NRT, "reader", f"--socket={READER_SOCKET}", *files])
    return reader


@contextlib.contextmanager
def running(cluster, topology, command):
    """An updater that has published the object anew, and the time that this took."""
    if cluster.api.exists(TOPOLOGY):
        cluster.api.delete(TOPOLOGY)
    updater, mark, started = Agent(cluster, command), topology.mark(), time.time()
    updater.start(ready=False)
    yield updater, {"Start to first object, s": first_seen(topology, mark, FREE) - started}
    updater.kill()


def summary(samples):
    """The median of each figure, and the 95th percentile of each lag."""
    values, figures = defaultdict(list), {}
    for sample in samples:
        for name, value in sample.items():
            values[name].append(value)
    for name, found in values.items():
        figures[name] = statistics.median(found)
        if name.endswith(", ms"):
            figures[f"{name}, 95th percentile"] = sorted(found)[round(0.95 * (len(found) - 1))]
    return figures


def main(options):
    cluster = Cluster()
    cluster.reset(machine=SERVER, kubelet={"nodeStatusUpdateFrequency": "10s"})
    run_pods(cluster, "p", [2] * 30 + ["100m"] * 70)
    topology, finished, reader = Recorder(cluster.api), follow_endings(cluster), start_reader()
    commands = {"nrt agent": None, "… through the reader": THROUGH_THE_READER}
    commands |= {each: shlex.split(each) for each in options.commands}
    samples, floors = defaultdict(list), []
    for _ in range(options.turns):  # On one node, by turns, since the machine's speed drifts.
        for name, command in reversed(commands.items()):  # Ours last, so that the floors write our object.
            with running(cluster, topology, command) as (_, start):
                samples[name] += [start, *(lags(cluster, topology, finished) for _ in range(options.rounds))]
        floors += floor(cluster, topology) + floor_at_admission(cluster, topology, options.rounds)
    for name, command in commands.items():
        with running(cluster, topology, command) as (updater, _):
            samples[name] += [idle_cost(updater, options.idle_seconds), burst(cluster)]
    print_table({name: summary(samples[name]) for name in commands})
    print_table({"": summary(floors) | {"The reader's RSS, MiB": rss_mib(reader)}})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", nargs="*", help="other updaters; each gets a pod's credentials and NODE_NAME")
    parser.add_argument("--turns", type=int, default=5, help="how often each updater is started")
    parser.add_argument("--rounds", type=int, default=10, help="pods started and deleted in each turn")
    parser.add_argument("--idle-seconds", type=int, default=60)
    arguments = parser.parse_args()
    tools.install()
    sys.exit(sandbox.run(lambda: main(arguments)))
