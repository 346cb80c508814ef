"""The stock scheduler with the extender beside the same scheduler alone, on three real kubelets."""

import asyncio
import statistics
import sys
import time

from lab import sandbox, tools
from lab.cluster import Cluster
from lab.fleet import Fleet, outcome
from lab.fleet_workloads import run_jobs, submit_burst
from lab.pods import PODS, delete, manifest
from lab.waiting import wait

from .measure import Contender, binding_rate, contenders, cpu_seconds, print_table

RUNS, UNPINNED_PODS = 3, 600


def burst(fleet):
    began = time.monotonic()
    submit_burst(fleet)

    def six_run():
        return sum(pod["status"]["phase"] == "Running" for pod in fleet.pods().values()) >= 6

    wait("six pods", six_run)
    seconds = time.monotonic() - began
    time.sleep(3)
    pods = fleet.pods()
    delete(fleet.cluster, *sorted(pods, key=lambda name: outcome(pods[name]) == "admitted"))
    return {
        "Burst of 12: seconds until six run": seconds,
        "Burst: refused": sum(outcome(pod) == "refused" for pod in pods.values()),
    }


def queue(fleet):
    began = time.monotonic()
    results = run_jobs(fleet)
    seconds = time.monotonic() - began
    wait("the jobs to go", lambda: not fleet.pods())
    return {
        "40 jobs: seconds": seconds,
        "40 jobs: refused": results["refused"],
        "40 jobs: seconds for each that ran": seconds / results["ran"],
    }


def unpinned(fleet, extender, qps):
    """The kubelets are stopped, or starting the pods would take both cores."""
    fleet.scheduler.kill()
    pods = [
        manifest(f"plain-{number}", {"name": "app", "image": "app"}, nodeName=None) for number in range(UNPINNED_PODS)
    ]
    spent = cpu_seconds(fleet.extender) if extender else 0
    limits = {"qps": qps, "burst": 2 * qps}
    rate = asyncio.run(
        binding_rate(fleet.api, pods, lambda: fleet.scheduler.start(extender=extender, clientConnection=limits))
    )
    spent = cpu_seconds(fleet.extender) - spent if extender else 0
    fleet.api.delete(f"{PODS}?gracePeriodSeconds=0")
    return {
        f"Unpinned pods a second, at {qps} QPS": rate,
        f"The extender's CPU ms a pod, at {qps} QPS": 1000 * spent / UNPINNED_PODS,
    }


def measure(cluster, contender: Contender | None):
    cluster.reset()
    fleet, extender = Fleet(cluster), contender is not None
    if contender:
        fleet.extender.nrt, fleet.scheduler.weight = contender
    fleet.start({}, {}, {}, extender=extender)
    figures = burst(fleet) | queue(fleet)
    for program in (*fleet.nodes.values(), *fleet.agents.values()):
        program.kill()
    return figures | unpinned(fleet, extender, 50) | unpinned(fleet, extender, 5000)


def main(peer=None):
    cluster, columns = Cluster(), {"Plain scheduler": None, **contenders(peer)}
    runs = {title: [] for title in columns}
    for _ in range(RUNS):
        for title, contender in columns.items():
            runs[title].append(measure(cluster, contender))
    print_table(
        {name: {key: statistics.median(run[key] for run in found) for key in found[0]} for name, found in runs.items()}
    )


if __name__ == "__main__":
    tools.install()
    sys.exit(sandbox.run(lambda: main(*sys.argv[1:])))
