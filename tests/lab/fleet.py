"""Several real kubelets on one control plane, each with an agent, and a scheduler that places pods on them."""

import json
import sys
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from . import sandbox, tools
from .api import TOPOLOGIES
from .cluster import Cluster
from .kubelet import KUBELET_DIR, NODE_PATH
from .pods import PODS, create, delete, manifest, settle
from .program import Program
from .random_pods import GPU, NIC
from .services import Agent, Extender, Scheduler
from .waiting import wait

DEVICES = {
    GPU: {f"gpu-{number}": [number // 4] for number in range(8)},
    NIC: {"nic-0": [0], "nic-1": [0], "nic-2": [1]},
}


class Fleet:
    """Takes the place of the cluster's own node. Each of its nodes is the cluster's machine, with DEVICES."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.api = cluster, cluster.api
        self.agents: dict[str, Agent] = {}
        self.nodes: dict[str, Program] = {}
        self.extender, self.scheduler = Extender(cluster), Scheduler(cluster)
        self._config = json.loads(cluster.kubelet.config_file.read_text())
        cluster.kubelet.kill()
        self.api.delete(NODE_PATH)

    def start(self, *kubelets: Mapping[str, object], extender: bool = True, flags: tuple[str, ...] = ()) -> None:
        """A node for each set of KubeletConfiguration fields. Returns once the scheduler places pods."""
        self.join(*kubelets)
        self.start_scheduler(extender=extender, flags=flags)

    def start_scheduler(self, *, extender: bool, flags: tuple[str, ...] = ()) -> None:
        self.scheduler.kill()
        if extender and not self.extender.running:
            self.extender.start(*flags)
        self.scheduler.start(extender=extender)
        self.submit(manifest("first", {"name": "app", "image": "app"}))
        settle(self.cluster, "first", "Running")
        delete(self.cluster, "first")

    def join(self, *kubelets: Mapping[str, object], agents: bool = True) -> list[str]:
        """Returns once the nodes take pods, and with `agents` once their objects are complete."""
        names = [self._spawn_node(settings) for settings in kubelets]
        for name in names:
            wait(f"node {name}", lambda name=name: self.nodes[name].require_running() and self._has_devices(name), 120)
            self.api.patch(f"/api/v1/nodes/{name}", {"spec": {"taints": []}})  # No node controller lifts the first.
            if agents:
                self.agents[name].start(ready=False)
        for name in names if agents else ():
            wait(f"object {name}", lambda name=name: NIC in json.dumps(self.api.get(f"{TOPOLOGIES}/{name}")["zones"]))
        return names

    def submit(self, pod: dict) -> None:
        create(self.cluster, pod | {"spec": pod["spec"] | {"nodeName": None}})

    def pods(self) -> dict[str, dict]:
        return {pod["metadata"]["name"]: pod for pod in self.api.items(PODS)}

    def outcomes(self) -> Counter[str]:
        return Counter(map(outcome, self.pods().values()))

    def expect(self, seconds: float = 30, **wanted: int) -> None:
        """Waits until the pods have those outcomes and no others. Fails at once on a refusal that isn't wanted."""
        __tracebackhide__ = True

        def reached() -> bool:
            found = self.outcomes()
            assert found["refused"] <= wanted.get("refused", 0), found
            if found != Counter(wanted):
                raise LookupError(dict(found))
            return True

        wait(f"pods {wanted}", reached, seconds, every=0.1)

    def _spawn_node(self, settings: Mapping[str, object]) -> str:
        number = len(self.nodes)
        name, folder = f"n{number}", self.cluster.dir / f"n{number}"
        for part in ("root", "cwd", "manifests"):
            (folder / part).mkdir(parents=True)
        own = {"containerRuntimeEndpoint": f"unix://{folder}/cri.sock", "staticPodPath": f"{folder}/manifests"}
        own |= {"port": 10251 + number, "healthzPort": 0}
        (folder / "root/config.yaml").write_text(json.dumps(self._config | own | dict(settings)))
        plane = self.cluster.control_plane
        command = [
            str(tools.folder(plane.version) / "kubelet"),
            f"--config={KUBELET_DIR}/config.yaml",
            f"--kubeconfig={plane.kubeconfig}",
            f"--hostname-override={name}",
            f"--node-ip={sandbox.NODE_ADDRESS}",
        ]
        self.nodes[name] = Program(f"node-{name}")
        job = json.dumps([str(folder), command, DEVICES])
        self.nodes[name].spawn([sys.executable, "-m", "lab.fleet_node", job], cwd=Path(__file__).parents[1])
        paths = [f"--kubelet-state-dir={folder}/root", f"--device-plugin-dir={folder}/root/device-plugins"]
        port = 9000 + number
        self.agents[name] = Agent(
            self.cluster, [tools.NRT, "agent", f"--node-name={name}", f"--port={port}", *paths], port
        )
        return name

    def _has_devices(self, name: str) -> bool:
        status = self.api.get(f"/api/v1/nodes/{name}")["status"]
        ready = any(
            condition["type"] == "Ready" and condition["status"] == "True" for condition in status["conditions"]
        )
        return ready and all(status["allocatable"][resource] == str(len(ids)) for resource, ids in DEVICES.items())


def outcome(pod: dict) -> str:
    """`admitted`, `refused`, `unschedulable`, or `on its way`."""
    status = pod["status"]
    if status["phase"] == "Failed" and status.get("reason"):
        return "refused"
    if "startTime" in status:
        return "admitted"
    return "unschedulable" if complaint(pod) else "on its way"


def complaint(pod: dict) -> str:
    """Why the scheduler has marked the pod Unschedulable, if it has."""
    conditions = pod["status"].get("conditions", ())
    return "".join(each["message"] for each in conditions if each.get("reason") == "Unschedulable")
