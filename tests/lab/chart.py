"""Installs the Helm chart, whose pods the lab's kubelet then really runs (see image.py)."""

import json

from . import tools
from .cluster import Cluster
from .image import Container
from .waiting import wait

CHART = tools.REPOSITORY / "charts/nrt-operator"
NAMESPACE = "topology"


class Release:
    """Needs a cluster with `controllers`."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def apply(self, values: dict | None = None) -> str:
        """Install or upgrade, and return what Helm printed."""
        words = ["upgrade", "--install", "--create-namespace", "nrt-operator", CHART, "--values=-"]
        return self._helm(*words, "--set=controller.config.port=8081", stdin=json.dumps(values or {}))

    def manifest(self) -> str:
        return self._helm("get", "manifest", "nrt-operator")

    def uninstall(self) -> None:
        self._helm("uninstall", "nrt-operator")

    def pods(self, component: str) -> list[dict]:
        selector = f"app.kubernetes.io/component={component}"
        return self._cluster.api.items(f"/api/v1/namespaces/{NAMESPACE}/pods?labelSelector={selector}")

    def running(self, component: str) -> Container:
        """The process in the component's pod, once there is one."""

        def find() -> Container | None:
            names = [p["metadata"]["name"] for p in self.pods(component) if "deletionTimestamp" not in p["metadata"]]
            container = self._cluster.kubelet.runtime.program(names[0])
            return container if container.running else None

        return wait(f"{component} running", find, 90)

    def ready(self, component: str) -> Container:
        container = self.running(component)
        container.wait_ready()
        return container

    def _helm(self, *words: object, stdin: str = "") -> str:
        return self._cluster.run("helm", f"--namespace={NAMESPACE}", *words, stdin=stdin).stdout
