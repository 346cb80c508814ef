"""The real `nrt agent` and `nrt controller`, run with what a pod would give them."""

import http.client
from collections.abc import Mapping
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from .api import HOST, PORT
from .cluster import NRT, Cluster
from .kubelet import NODE
from .program import Program
from .waiting import wait

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
IN_CLUSTER = {"KUBERNETES_SERVICE_HOST": HOST, "KUBERNETES_SERVICE_PORT": str(PORT)}


class Service(Program):
    """A program that serves /healthz, /readyz and /metrics."""

    def __init__(self, name: str, port: int) -> None:
        super().__init__(name)
        self.port = port

    def get(self, path: str) -> tuple[int, str]:
        """The status and the body."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=10)
        try:
            connection.request("GET", path)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()
        finally:
            connection.close()

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples that have that name and those labels."""
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def wait_ready(self, seconds: float = 60) -> None:
        __tracebackhide__ = True
        wait(f"{self.name} ready", lambda: self.require_running() and self.get("/readyz")[0] == 200, seconds)

    def wait_unready(self, reason: str = "", seconds: float = 60) -> str:
        """The body of /readyz, once it fails with `reason` in it."""
        __tracebackhide__ = True

        def complaint() -> str:
            self.require_running()
            status, text = self.get("/readyz")
            if status == 200 or reason not in text:
                raise LookupError(text)
            return text

        return wait(f"{self.name} unready with {reason!r}", complaint, seconds)


class Agent(Service):
    """Logs in as the user `agent`, through a mounted token."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__("agent", 8080)
        self._cluster = cluster

    def start(self, *args: object, env: Mapping[str, str] | None = None, ready: bool = True) -> None:
        """With `ready`, returns once /readyz says that the object is current."""
        plane = self._cluster.control_plane
        SERVICE_ACCOUNT.mkdir(parents=True, exist_ok=True)
        (SERVICE_ACCOUNT / "token").write_text(plane.tokens["agent"])
        (SERVICE_ACCOUNT / "ca.crt").write_text(plane.authority.certificate.read_text())
        (SERVICE_ACCOUNT / "namespace").write_text("default")
        self.spawn([NRT, "agent", *args], IN_CLUSTER | {"NODE_NAME": NODE} | dict(env or {}))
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
