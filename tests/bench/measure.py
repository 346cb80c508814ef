"""What the benchmarks share: a large machine, reading a process's cost, and printing a table."""

import asyncio
import json
import shlex
import ssl
import time
from pathlib import Path
from typing import NamedTuple

import aiohttp

from lab import api
from lab.machine import GI, Machine
from lab.pods import PODS
from lab.services import Extender, Scheduler
from lab.tools import NRT

SERVER = Machine(cores_per_node=64, memory_per_node=512 * GI)


class Contender(NamedTuple):
    """A release of the extender, with the weight that its chart gives it."""

    nrt: str = NRT
    weight: int = Scheduler.weight

    def start_extender(self, cluster):
        extender = Extender(cluster)
        extender.nrt = self.nrt
        extender.start()
        return extender

    def start_scheduler(self, cluster):
        scheduler = Scheduler(cluster)
        scheduler.weight = self.weight
        scheduler.start(extender=True)
        return scheduler


def contenders(peer=None):
    """This release, and the peer if its command is an `nrt`, as 0.2.0's chart sets that up."""
    program = shlex.split(peer)[0] if peer else ""
    return ({"Peer": Contender(program, weight=1)} if Path(program).name == "nrt" else {}) | {"Ours": Contender()}


def session_of(client):
    """For many requests at once, as the user of the lab's blocking client."""
    connector = aiohttp.TCPConnector(limit=0, ssl=ssl.create_default_context(cafile=client.authority))
    headers = {"Authorization": f"Bearer {client.token}"}
    return aiohttp.ClientSession(api.SERVER, connector=connector, headers=headers, raise_for_status=True)


async def in_parallel(client, work, items):
    """Calls `work(session, item)` for each item, eight at a time."""

    async def worker():
        for item in remaining:
            await work(session, item)

    async with session_of(client) as session:
        remaining = iter(items)
        await asyncio.gather(*(worker() for _ in range(8)))


async def binding_rate(client, pods, start_scheduler, on_bound=None):
    """Pods a second, from the first binding to the last, for pods that all wait when the scheduler starts."""
    await in_parallel(client, lambda session, pod: session.post(PODS, json=pod), pods)
    version, times = client.get(f"{PODS}?limit=1")["metadata"]["resourceVersion"], {}
    start_scheduler()
    async with session_of(client) as session, asyncio.TaskGroup() as writes:
        watch = None
        while len(times) < len(pods):
            if not (watch and (line := await watch.content.readline())):  # The server ends a watch that falls behind.
                watch = await session.get(f"{PODS}?watch=1&fieldSelector=spec.nodeName!=&resourceVersion={version}")
                continue
            pod = json.loads(line)["object"]
            version = pod["metadata"]["resourceVersion"]
            if pod["metadata"]["uid"] not in times:
                times[pod["metadata"]["uid"]] = time.monotonic()
                if on_bound:
                    writes.create_task(on_bound(session, pod))
    return (len(pods) - 1) / (max(times.values()) - min(times.values()))


def cpu_seconds(*programs):
    """Of the threads that have ended, too. A process's CPU clock is named after its id."""
    return sum(time.clock_gettime((~program.process.pid << 3) | 2) for program in programs)


def rss_mib(program, *, peak=False):
    status = dict(line.split(":", 1) for line in Path(f"/proc/{program.process.pid}/status").read_text().splitlines())
    return int(status["VmHWM" if peak else "VmRSS"].split()[0]) / 1024


def print_table(columns):
    """`columns` maps a heading to its figures by name. Prints Markdown."""
    print("\n| | " + " | ".join(columns) + " |\n|---|" + "---|" * len(columns))
    for name in next(iter(columns.values())):
        cells = (
            f"{figures[name]:.3g}" if figures[name] < 1000 else f"{figures[name]:,.0f}" for figures in columns.values()
        )
        print(f"| {name} | " + " | ".join(cells) + " |", flush=True)
