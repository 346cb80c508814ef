"""Shows the product on three real kubelets: pods that are refused under the default scheduler run under ours."""

import argparse
import os
import shlex
import subprocess
import sys
from pathlib import Path

from . import picture, sandbox, tools
from .adoption import start_adopting
from .api import TOPOLOGIES
from .cluster import Cluster
from .fleet import Fleet
from .pods import container, delete, manifest, run, settle
from .priorities import priority_class
from .program import LOGS
from .random_pods import GPU
from .waiting import wait

RESIDENTS = (
    manifest("infer", container("app", 6, more={GPU: 3}), nodeName="n0"),
    manifest("render", container("app", 7, more={GPU: 3}), nodeName="n0"),
    manifest("db-0", container("app", 15), nodeName="n1"),
    manifest("db-1", container("app", 15), nodeName="n2"),
)
ARRIVALS = ("train-0", "train-1")
LIST_PODS = (
    "kubectl get pods -o custom-columns=NAME:.metadata.name,SCHEDULER:.spec.schedulerName,NODE:.spec.nodeName,"
    "PHASE:.status.phase,REASON:.status.reason"
)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", action="store_true", help="end in a shell inside the cluster")
    parser.add_argument("--picture", type=Path, metavar="FILE", help="draw two commands' output as an SVG")
    options = parser.parse_args()
    tools.install()
    try:
        return sandbox.run(lambda: _start_and_demonstrate(keep=options.keep, drawing=options.picture))
    except sandbox.UnavailableError as error:
        print(f"{error}.\nSee docs/contributing.md. `.venv/bin/nrt scan --sample` works anywhere.", file=sys.stderr)
        return 1


def _start_and_demonstrate(*, keep: bool, drawing: Path | None) -> None:
    _say(f"Starting etcd, an API server, the stock scheduler and three kubelets ({tools.NEWEST}), each with nrt agent.")
    _say("Each node has two zones, each with 16 CPUs and 4 GPUs. CPU 0 is reserved.")
    cluster = Cluster()
    cluster.reset()
    demonstrate(Fleet(cluster), drawing)
    if keep:
        _say(f"This shell has kubectl and nrt. No container really runs, so any image will do. Logs: {LOGS}")
        subprocess.run([os.environ.get("SHELL", "sh")], env=cluster.environment, check=False)
    _say("Done. Nothing is left running." + ("" if keep else " To explore the cluster: make demo KEEP=1"))


def demonstrate(fleet: Fleet, drawing: Path | None = None) -> None:
    cluster = fleet.cluster
    fleet.start({}, {}, {}, extender=False)
    for node in fleet.nodes:
        _add_chart_pod(cluster, "agent", node, **_owned_by("DaemonSet"))

    _say("Some pinned pods run already. n0 has the most free CPUs, but they are split between its zones.")
    for pod in RESIDENTS:
        run(cluster, pod | {"metadata": pod["metadata"] | _owned_by("StatefulSet")})
    _show_free_cpus(fleet, n0="9,9", n1="0,16", n2="0,16")

    _say("Two pods of 10 CPUs arrive. The default scheduler sees 18 free on n0, and its kubelet refuses both.")
    assert _submit_arrivals(fleet) == ["Failed", "Failed"]
    _show(cluster, LIST_PODS)
    delete(cluster, *ARRIVALS)

    _say("Our scheduler starts, and adopts new pods. The same two arrive again, and still name no scheduler.")
    start_adopting(fleet)
    _add_chart_pod(cluster, "scheduler", "n1", annotations={"nrt-operator/adopts": "all"})
    assert _submit_arrivals(fleet) == ["Running", "Running"]
    _show(cluster, LIST_PODS)
    _show_free_cpus(fleet, n0="9,9", n1="0,6", n2="0,6")

    _say("Pod `big` wants 12 CPUs, which no zone has. It waits, and isn't refused.")
    fleet.submit(manifest("big", container("app", 12)))
    fleet.expect(admitted=len(RESIDENTS) + len(ARRIVALS), unschedulable=1)
    commands = {"nrt zones -r cpu": 0, "nrt explain big --make-room": 1}
    for command, exit_code in commands.items():
        _show(cluster, command, exit_code)
    if drawing:
        picture.draw(cluster, [f"kubectl {command}" for command in commands], drawing)
    delete(cluster, "big")

    _say("Could n0 be drained? The other nodes have 6 CPUs free each, so `infer` would find a zone and `render` none.")
    _show(cluster, "nrt explain --drain n0", exit_code=1)

    _say("Pod `urgent` wants 12 CPUs too, and has a higher priority. One pod is preempted to free a zone for it.")
    fleet.submit(manifest("urgent", container("app", 12), priorityClassName=priority_class(cluster.api, 1000)))
    settle(cluster, "urgent", "Running")
    _show(cluster, LIST_PODS)


def _owned_by(kind: str) -> dict:
    """Metadata that tells a drain whether a pod is made again elsewhere. No controller runs to miss the owner."""
    return {
        "ownerReferences": [{"apiVersion": "apps/v1", "kind": kind, "name": "demo", "uid": "1", "controller": True}]
    }


def _add_chart_pod(cluster: Cluster, component: str, node: str, **metadata: object) -> None:
    """The lab runs the components as processes. `nrt` looks for the pods that the chart would run them in."""
    name, pods = f"{component}-{node}", "/api/v1/namespaces/kube-system/pods"
    pod = manifest(name, {"name": component, "image": "app"}, nodeName=node)
    labels = {"app.kubernetes.io/name": "nrt-operator", "app.kubernetes.io/component": component}
    pod["metadata"] |= {"labels": labels} | metadata
    cluster.api.create(pods, pod)
    wait(f"pod {name}", lambda: cluster.api.get(f"{pods}/{name}")["status"]["containerStatuses"][0]["ready"])


def _submit_arrivals(fleet: Fleet) -> list[str]:
    """One after the other. Returns their phases."""
    phases = []
    for name in ARRIVALS:
        fleet.submit(manifest(name, container("app", 10)))
        phases.append(settle(fleet.cluster, name, "Running", "Failed")["phase"])
    return phases


def _show_free_cpus(fleet: Fleet, **expected: str) -> None:
    def published() -> dict[str, str]:
        objects = (body["metadata"] for body in fleet.api.items(TOPOLOGIES))
        return {metadata["name"]: metadata["annotations"]["nrt-operator/free-cpus"] for metadata in objects}

    wait(f"free CPUs {expected}", lambda: published() == expected)
    _show(fleet.cluster, "kubectl get noderesourcetopologies")


def _say(text: str) -> None:
    print(f"\n\033[1m# {text}\033[0m" if sys.stdout.isatty() else f"\n# {text}", flush=True)


def _show(cluster: Cluster, command: str, exit_code: int = 0) -> None:
    print(f"$ {command}", flush=True)
    result = subprocess.run(shlex.split(command), env=cluster.environment, check=False)
    assert result.returncode == exit_code, f"{command} exited with {result.returncode}"


if __name__ == "__main__":
    sys.exit(main())
