"""Runs the agent on a real kubelet with a made-up two-socket machine, and shows what it publishes."""

import argparse
import os
import shlex
import subprocess
import sys
from pathlib import Path

from . import picture, pods, sandbox, tools
from .cluster import Cluster
from .pods import container, manifest
from .program import LOGS
from .services import Agent
from .topology import Recorder

GPU = "example.com/gpu"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", action="store_true", help="end in a shell inside the cluster")
    parser.add_argument("--picture", type=Path, metavar="FILE", help="draw the last commands' output as an SVG")
    options = parser.parse_args()
    tools.install()
    try:
        return sandbox.run(lambda: _demonstrate(keep=options.keep, drawing=options.picture))
    except sandbox.UnavailableError as error:
        print(f"{error}.\nSee docs/contributing.md. `.venv/bin/nrt scan --sample` works anywhere.", file=sys.stderr)
        return 1


def _demonstrate(*, keep: bool, drawing: Path | None) -> None:
    _say(f"Starting etcd, an API server and kubelet {tools.NEWEST}.")
    _say("The machine has two zones, each with 16 CPUs and 2 GPUs. CPU 0 is reserved.")
    cluster = Cluster()
    cluster.reset()
    cluster.plugin(GPU, {"gpu-0": [0], "gpu-1": [0], "gpu-2": [1], "gpu-3": [1]})
    topology = Recorder(cluster.api)

    def show_free_cpus(*expected: int) -> None:
        topology.expect("cpu", expected)
        _show(cluster, "kubectl get noderesourcetopologies")

    _say("Starting nrt agent.")
    Agent(cluster).start()
    show_free_cpus(15, 16)

    _say("Pod `vm` pins 5 CPUs and takes a GPU. Its second container runs on the shared CPUs.")
    pods.run(cluster, manifest("vm", container("compute", 5, "8Gi", {GPU: 1}), container("log", "500m")))
    show_free_cpus(10, 16)

    _say("Pod `batch` pins 12 CPUs, which only the second zone has.")
    pods.run(cluster, manifest("batch", container("work", 12, "16Gi"), restartPolicy="Never"))
    show_free_cpus(10, 4)

    _say("`batch` finishes. The pod stays, and its CPUs are free at once.")
    pods.finish(cluster, "batch")
    show_free_cpus(10, 16)

    _say("Pod `train` pins 8 CPUs and takes two GPUs.")
    pods.run(cluster, manifest("train", container("model", 8, "12Gi", {GPU: 2, "hugepages-1Gi": "2Gi"})))
    show_free_cpus(10, 8)
    _show(cluster, "nrt zones")
    _show(cluster, "nrt holders")

    _say("Pod `big` wants 12 CPUs. The node has 18 free, but no zone has 12.")
    pods.create(cluster, manifest("big", container("app", 12), nodeName=None))
    _show(cluster, "nrt explain big", exit_code=1)

    if drawing:
        picture.draw(cluster, ["kubectl nrt zones", "kubectl nrt explain big"], drawing)
    if keep:
        _say(f"This shell has kubectl and nrt. No scheduler runs, so give pods `nodeName: worker`. Logs: {LOGS}")
        subprocess.run([os.environ.get("SHELL", "sh")], env=cluster.environment, check=False)
    _say("Done. Nothing is left running." + ("" if keep else " To explore the cluster: make demo KEEP=1"))


def _say(text: str) -> None:
    print(f"\n\033[1m# {text}\033[0m" if sys.stdout.isatty() else f"\n# {text}", flush=True)


def _show(cluster: Cluster, command: str, exit_code: int = 0) -> None:
    print(f"$ {command}", flush=True)
    result = subprocess.run(shlex.split(command), env=cluster.environment, check=False)
    assert result.returncode == exit_code, f"{command} exited with {result.returncode}"


if __name__ == "__main__":
    sys.exit(main())
