"""The real `nrt agent` and `nrt controller`, run with what a pod would give them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from .api import IN_CLUSTER
from .cluster import Cluster
from .endpoints import Service
from .kubelet import NODE
from .tools import NRT

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
# The agent's flags where nothing of the kubelet's is mounted but its socket
SOCKET_ONLY = ("--kubelet-state-dir=", "--device-plugin-dir=", "--kubelet-insecure-tls")


class Agent(Service):
    """Logs in as the user `agent`, through a mounted token."""

    def __init__(self, cluster: Cluster, command: Sequence[str] | None = None) -> None:
        """`command` runs another updater in its place."""
        super().__init__("agent", 8080)
        self._cluster, self._command = cluster, command or [NRT, "agent"]

    def start(self, *args: object, env: Mapping[str, str] | None = None, ready: bool = True) -> None:
        """With `ready`, returns once /readyz says that the object is current."""
        plane = self._cluster.control_plane
        SERVICE_ACCOUNT.mkdir(parents=True, exist_ok=True)
        (SERVICE_ACCOUNT / "token").write_text(plane.tokens["agent"])
        (SERVICE_ACCOUNT / "ca.crt").write_text(plane.authority.certificate.read_text())
        (SERVICE_ACCOUNT / "namespace").write_text("default")
        self.spawn([*self._command, *args], IN_CLUSTER | {"NODE_NAME": NODE} | dict(env or {}))
        if ready:
            self.wait_ready()

    def writes(self) -> list[str]:
        """Each write that it has sent during this test, as `verb uri`."""
        return [f"{r.verb} {r.uri}" for r in self._cluster.control_plane.requests("agent") if r.is_write]


class Controller(Service):
    """Logs in as the user `controller`, through a kubeconfig."""

    def __init__(self, cluster: Cluster, port: int = 8081) -> None:
        super().__init__(f"controller-{port}", port)
        self._cluster = cluster

    def start(self, *args: object) -> None:
        plane = self._cluster.control_plane
        kubeconfig = self._cluster.dir / f"{self.name}.kubeconfig"
        plane.api.as_user(plane.tokens["controller"]).write_kubeconfig(kubeconfig)
        self.spawn([NRT, "controller", f"--kubeconfig={kubeconfig}", f"--port={self.port}", *args])
        self.wait_ready()
