"""How well a scheduler fills a fleet. Pods arrive until they have asked for all of its GPUs, or else of its CPUs.

The API server, the scheduler and the extender are real. The kubelets and agents are fakes.
"""

import argparse
import csv
import math
import os
import sys
import time
from collections.abc import Iterator
from itertools import count
from operator import attrgetter
from pathlib import Path
from random import Random
from typing import NamedTuple

from lab import sandbox, tools
from lab.cluster import Cluster
from lab.paper_fleet import PaperFleet, PaperNode, Size
from lab.services import Scheduler
from lab.waiting import wait

from .measure import Contender, contenders, print_table

UNDECIDED = 8  # Pods that wait for the scheduler's first answer at one time
GI = 1024


class Scenario(NamedTuple):
    """A kind of fleet, and how pods come to it."""

    title: str
    gpus: bool = True
    zones: int = 2
    policy: str = "restricted"
    rounds: int = 0  # In each, a third of the pods leave, and others come.


SCENARIOS = [
    Scenario("GPUs"),
    Scenario("Pods come and go", rounds=2),
    Scenario("No GPUs", gpus=False),
    Scenario("Four zones", zones=4, policy="single-numa-node"),
]


def made_up(nodes: int) -> tuple[list[Size], list[Size]]:
    """Nodes of three kinds, and mostly small pods, with a few that take half of a large node or all of it."""
    random = Random(0)
    kinds = [Size(96, 512 * GI, 8), Size(64, 256 * GI, 4), Size(128, 1024 * GI, 8)]
    pods = [Size(cpus, 4 * GI * cpus, 1) for cpus in (2, 4, 6, 8, 10, 12, 14, 20) for _ in range(11)]
    pods += [Size(cpus, 2 * GI * cpus) for cpus in (4, 8, 14, 22) for _ in range(3)]
    pods += [Size(16, 64 * GI, 2)] * 4 + [Size(40, 160 * GI, 4)] * 2 + [Size(80, 400 * GI, 8)]
    return random.choices(kinds, [6, 3, 1], k=nodes), pods


def from_trace(folder: Path, nodes: int) -> tuple[list[Size], list[Size]]:
    """Reads the openb format. CPUs are rounded up to whole ones, and a share of a GPU to a whole GPU."""

    def sizes(name: str, gpus: str) -> list[Size]:
        with (folder / name).open(encoding="utf-8-sig") as file:
            return [
                Size(max(1, math.ceil(int(row["cpu_milli"]) / 1000)), max(1, int(row["memory_mib"])), int(row[gpus]))
                for row in csv.DictReader(file)
            ]

    all_nodes = sizes("openb_node_list_gpu_node.csv", "gpu")
    return all_nodes[:: max(1, len(all_nodes) // nodes)], sizes("openb_pod_list_default.csv", "num_gpu")


def prepare(scenario: Scenario, sizes: list[Size], pods: list[Size]) -> tuple[list[PaperNode], list[Size]]:
    """Gives the nodes, and the pods that would fit one of them if it were empty."""
    if not scenario.gpus:
        sizes, pods = ([size._replace(gpus=0) for size in each] for each in (sizes, pods))
    nodes = [PaperNode(f"n{number}", size, scenario.zones, scenario.policy) for number, size in enumerate(sizes)]
    kinds = {node.size: node for node in nodes}.values()
    possible = {pod for pod in set(pods) if any(kind.zones_for(pod) for kind in kinds)}
    return nodes, [pod for pod in pods if pod in possible]


def steps(scenario: Scenario, supply: int, pods: list[Size]) -> Iterator[tuple[str, Size | None]]:
    """Lists each pod that comes with its size, and each that leaves with None."""
    random, present, numbers, scarce = Random(1), {}, count(), "gpus" if scenario.gpus else "cpus"
    for _ in range(scenario.rounds + 1):
        for name in random.sample(sorted(present), len(present) // 3):
            del present[name]
            yield name, None
        while getattr(pod := random.choice(pods), scarce) <= supply - sum(map(attrgetter(scarce), present.values())):
            present[name := f"p{next(numbers)}"] = pod
            yield name, pod


def upper_bound(pods: list[Size], supply: Size, scarce: str) -> float:
    """The most of the scarce resource that could be used if the fleet were one node with no zones."""
    bounds = []
    for other, whole in supply._asdict().items():
        used, left = 0, whole
        takers = (pod for pod in pods if getattr(pod, scarce))
        for pod in sorted(takers, key=lambda pod, other=other: getattr(pod, other) / getattr(pod, scarce)):
            part = min(1, left / getattr(pod, other)) if getattr(pod, other) else 1
            used, left = used + part * getattr(pod, scarce), left - part * getattr(pod, other)
        bounds.append(used)
    return min(bounds)


def replay(cluster: Cluster, contender: Contender | None, scenario: Scenario, workload: tuple) -> tuple[dict, dict]:
    """Returns the contender's figures, and those of the upper bound."""
    cluster.reset()
    cluster.kubelet.kill()
    cluster.control_plane.clear()
    nodes, pods = prepare(scenario, *workload)
    supply = Size(*map(sum, zip(*(node.size._replace(cpus=node.size.cpus - 1) for node in nodes), strict=True)))
    fleet, scarce = PaperFleet(cluster.api, nodes), "gpus" if scenario.gpus else "cpus"
    if contender:
        contender.start_extender(cluster)
        contender.start_scheduler(cluster)
    else:
        Scheduler(cluster).start(extender=False, clientConnection={"qps": 500, "burst": 500})
    for name, size in steps(scenario, getattr(supply, scarce), pods):
        if size:
            fleet.submit(name, size)
            wait("the scheduler", lambda: len(fleet.sizes.keys() - fleet.decided) <= UNDECIDED, 120, 0.005)
        else:
            fleet.remove(name)
    wait("the last pods", lambda: fleet.sizes.keys() <= fleet.decided, 120)
    bound = -1
    while bound != (bound := len(fleet.placed)):
        time.sleep(4)  # Pods that were rejected on lagging figures come again after a back-off.
    fleet.close()
    running = [size for name, size in fleet.sizes.items() if name in fleet.placed and name not in fleet.refused]
    used, percent = f"{scenario.title}: % in use", 100 / getattr(supply, scarce)
    refused = f"{scenario.title}: refused"
    return (
        {used: percent * sum(getattr(size, scarce) for size in running), refused: len(fleet.refused)},
        {used: percent * upper_bound(list(fleet.sizes.values()), supply, scarce), refused: 0},
    )


def main(given: argparse.Namespace) -> None:
    cluster, columns, bounds = Cluster(), {}, {}
    workload = from_trace(given.trace, given.nodes) if given.trace else made_up(given.nodes)
    for title, contender in {"Stock scheduler": None, **contenders(given.peer)}.items():
        for scenario in SCENARIOS:
            figures, bound = replay(cluster, contender, scenario, workload)
            columns[title], bounds = columns.get(title, {}) | figures, bounds | bound
    print_table(columns | {"Node-wide upper bound": bounds})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", nargs="?", help="the command of another release, to run beside this one")
    parser.add_argument("--trace", type=Path, default=os.environ.get("TRACE") or None, help="a folder with a trace")
    parser.add_argument("--nodes", type=int, default=60)
    arguments = parser.parse_args()
    tools.install()
    sys.exit(sandbox.run(lambda: main(arguments)))
