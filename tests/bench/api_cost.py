"""What one agent costs the control plane (API server and etcd together): its start, its watches and a write."""

import asyncio
import contextlib
import json
import re
import resource
import sys
import time

from lab import sandbox, tools
from lab.api import TOPOLOGIES
from lab.cluster import Cluster
from lab.services import Agent
from lab.topology import TOPOLOGY

from .measure import SERVER, cpu_seconds, print_table, session_of
from .updater import run_pods

STARTS, WRITES, WATCHING_AGENTS, IDLE_SECONDS = 20, 1000, 1000, 65  # A watch gets a bookmark once a minute.


class Meter:
    """The control plane's CPU time, less what it uses anyway."""

    def __init__(self, plane):
        self._programs, self._background = (plane.apiserver, plane.etcd), 0
        self.start()
        time.sleep(30)
        self._background = self.milliseconds() / 30

    def start(self):
        self._cpu, self._time = cpu_seconds(*self._programs), time.monotonic()

    def milliseconds(self):
        return 1000 * (cpu_seconds(*self._programs) - self._cpu) - self._background * (time.monotonic() - self._time)


def server_load(api):
    """The open watches, and the bytes in use. RSS would hide them in the room that Go keeps for garbage."""
    api.get("/debug/pprof/heap?gc=1&debug=1")
    metrics = api.get("/metrics")

    def total(pattern):
        return sum(map(float, re.findall(rf"^{pattern} (\S+)$", metrics, re.MULTILINE)))

    return total(r'apiserver_longrunning_requests\{.*verb="WATCH".*'), total(r"go_memstats_(?:heap|stack)_inuse_bytes")


def start_cost(cluster, meter):
    agent = Agent(cluster)
    agent.start()
    agent.stop()
    requests = len(cluster.control_plane.requests("agent"))
    meter.start()
    for _ in range(STARTS):
        agent.start()
        agent.stop()
    return {
        "Start: CPU ms": meter.milliseconds() / STARTS,
        "Start: requests": (len(cluster.control_plane.requests("agent")) - requests) / STARTS,
    }


async def watch_and_write_cost(cluster, meter, document):
    """Plays many agents' watches, each on a connection of its own as an agent's are, and writes beside them."""
    plane, figures = cluster.control_plane, {}
    async with contextlib.AsyncExitStack() as stack:
        session = await stack.enter_async_context(session_of(cluster.api.as_user(plane.tokens["agent"])))
        figures["A write: CPU ms"] = await write_cost(session, meter, document)
        figures["The object: KiB"] = len(json.dumps(cluster.api.get(TOPOLOGY), separators=(",", ":"))) / 1024
        watches, memory = server_load(cluster.api)
        version = cluster.api.get(TOPOLOGIES)["metadata"]["resourceVersion"]
        meter.start()
        for number in range(WATCHING_AGENTS):
            for path in (
                f"/api/v1/pods?fieldSelector=spec.nodeName=n{number}",
                f"/api/v1/nodes?fieldSelector=metadata.name=n{number}",
                f"{TOPOLOGIES}?fieldSelector=metadata.name=n{number}",
            ):
                watch = session.get(f"{path}&watch=1&allowWatchBookmarks=1&resourceVersion={version}")
                await stack.enter_async_context(watch)
        figures["Opening three watches: CPU ms"] = meter.milliseconds() / WATCHING_AGENTS
        meter.start()
        await asyncio.sleep(IDLE_SECONDS)
        figures["Holding them: millicores"] = meter.milliseconds() / IDLE_SECONDS / WATCHING_AGENTS
        later_watches, later_memory = server_load(cluster.api)
        assert later_watches - watches > 2.9 * WATCHING_AGENTS
        figures["Holding them: KiB"] = (later_memory - memory) / 1024 / WATCHING_AGENTS

        return figures | {"A write beside the watches: CPU ms": await write_cost(session, meter, document)}


async def write_cost(session, meter, document):
    path = f"{TOPOLOGIES}/{document['metadata']['name']}?fieldManager=nrt-agent&fieldValidation=Ignore&force=true"
    meter.start()
    for number in range(WRITES):
        document["zones"][0]["resources"][0]["available"] = str(number)
        async with session.patch(
            path, json=document, headers={"Content-Type": "application/apply-patch+yaml"}
        ) as reply:
            await reply.read()
    return meter.milliseconds() / WRITES


def main():
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    cluster = Cluster()
    cluster.reset(machine=SERVER, kubelet={"nodeStatusUpdateFrequency": "10s"})
    run_pods(cluster, "p", [2] * 30 + ["100m"] * 70)
    document = json.loads(cluster.run("nrt", "scan", "-o", "json").stdout)
    time.sleep(5)
    meter = Meter(cluster.control_plane)
    print_table({"One agent": start_cost(cluster, meter) | asyncio.run(watch_and_write_cost(cluster, meter, document))})


if __name__ == "__main__":
    tools.install()
    sys.exit(sandbox.run(main))
