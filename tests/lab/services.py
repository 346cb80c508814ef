"""The real operators, run with what a pod would give them, and a scheduler."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from .api import IN_CLUSTER
from .cluster import Cluster
from .endpoints import Service
from .kubelet import NODE
from .program import Program
from .tools import NRT, folder

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
# The agent's flags where nothing of the kubelet's is mounted but its socket
SOCKET_ONLY = ("--kubelet-state-dir=", "--device-plugin-dir=", "--kubelet-insecure-tls")


class Agent(Service):
    """Logs in as the user `agent`, through a mounted token."""

    def __init__(self, cluster: Cluster, command: Sequence[str] | None = None, port: int = 8080) -> None:
        """`command` runs another updater in its place, or ours with flags."""
        super().__init__("agent" if port == 8080 else f"agent-{port}", port)
        self._cluster, self._command = cluster, command or [NRT, "agent"]

    def start(self, *args: object, env: Mapping[str, str] | None = None, ready: bool = True) -> None:
        """With `ready`, returns once /readyz says that the object is current."""
        plane = self._cluster.control_plane
        SERVICE_ACCOUNT.mkdir(parents=True, exist_ok=True)
        files = {
            "token": plane.tokens["agent"],
            "ca.crt": plane.authority.certificate.read_text(),
            "namespace": "default",
        }
        for name, text in files.items():  # By rename, since other agents may be reading them.
            (SERVICE_ACCOUNT / ".draft").write_text(text)
            (SERVICE_ACCOUNT / ".draft").rename(SERVICE_ACCOUNT / name)
        self.spawn([*self._command, *args], IN_CLUSTER | {"NODE_NAME": NODE} | dict(env or {}))
        if ready:
            self.wait_ready()

    def writes(self) -> list[str]:
        """Each write that it has sent during this test, as `verb uri`."""
        return [f"{r.verb} {r.uri}" for r in self._cluster.control_plane.requests("agent") if r.is_write]


class Controller(Service):
    """Logs in as the user `controller`, through a kubeconfig."""

    nrt, command = NRT, "controller"

    def __init__(self, cluster: Cluster, port: int = 8081) -> None:
        super().__init__(f"{self.command}-{port}", port)
        self._cluster = cluster

    def start(self, *args: object) -> None:
        plane = self._cluster.control_plane
        kubeconfig = self._cluster.dir / f"{self.name}.kubeconfig"
        plane.api.as_user(plane.tokens["controller"]).write_kubeconfig(kubeconfig)
        self.spawn([self.nrt, self.command, f"--kubeconfig={kubeconfig}", f"--port={self.port}", *args])
        self.wait_ready()


class Extender(Controller):
    """Logs in as the controller does, and listens where `Scheduler` calls."""

    command = "extender"
    url = "http://127.0.0.1:8888"

    def __init__(self, cluster: Cluster, port: int = 8082) -> None:
        super().__init__(cluster, port)


class Scheduler(Program):
    """The stock kube-scheduler."""

    weight = 5  # Of the extender's scores, as in the chart

    def __init__(self, cluster: Cluster) -> None:
        super().__init__("scheduler")
        self._cluster = cluster

    def start(self, *, extender: bool, **fields: object) -> None:
        """`fields` are KubeSchedulerConfiguration's."""
        plane, file = self._cluster.control_plane, self._cluster.dir / "scheduler.json"
        verbs = {f"{verb}Verb": verb for verb in ("filter", "prioritize", "bind", "preempt")}
        ours = {
            "urlPrefix": Extender.url,
            "weight": self.weight,
            "nodeCacheCapable": True,
            "httpTimeout": "10s",
        } | verbs
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": False},
            "clientConnection": {"kubeconfig": str(plane.kubeconfig)} | fields.pop("clientConnection", {}),
        }
        if extender:
            every_node = {"name": "DefaultPreemption", "args": {"minCandidateNodesPercentage": 100}}
            profile = {"schedulerName": "default-scheduler", "pluginConfig": [every_node]}
            config |= {"percentageOfNodesToScore": 100, "profiles": [profile], "extenders": [ours]}
        file.write_text(json.dumps(config | fields))
        self.spawn([folder(plane.version) / "kube-scheduler", f"--config={file}", "--secure-port=0", "-v=2"])
