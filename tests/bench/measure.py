"""What the benchmarks share: a large machine, reading a process's cost, and printing a table."""

import ssl
import time
from pathlib import Path

import aiohttp

from lab import api
from lab.machine import GI, Machine

SERVER = Machine(cores_per_node=64, memory_per_node=512 * GI)


def session_of(client):
    """For many requests at once, as the user of the lab's blocking client."""
    connector = aiohttp.TCPConnector(limit=0, ssl=ssl.create_default_context(cafile=client.authority))
    headers = {"Authorization": f"Bearer {client.token}"}
    return aiohttp.ClientSession(api.SERVER, connector=connector, headers=headers, raise_for_status=True)


def cpu_seconds(*programs):
    """Of the threads that have ended, too. A process's CPU clock is named after its id."""
    return sum(time.clock_gettime((~program.process.pid << 3) | 2) for program in programs)


def rss_mib(program):
    status = dict(line.split(":", 1) for line in Path(f"/proc/{program.process.pid}/status").read_text().splitlines())
    return int(status["VmRSS"].split()[0]) / 1024


def print_table(columns):
    """`columns` maps a heading to its figures by name. Prints Markdown."""
    print("\n| | " + " | ".join(columns) + " |\n|---|" + "---|" * len(columns))
    for name in next(iter(columns.values())):
        cells = (
            f"{figures[name]:.3g}" if figures[name] < 1000 else f"{figures[name]:,.0f}" for figures in columns.values()
        )
        print(f"| {name} | " + " | ".join(cells) + " |", flush=True)
