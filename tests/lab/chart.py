"""Installs the Helm chart, whose pods the lab's kubelet then really runs (see image.py)."""

import json
from pathlib import Path

from . import pods, tools
from .cluster import Cluster
from .image import Container
from .waiting import wait

CHART = tools.REPOSITORY / "charts/nrt-operator"
NAMESPACE = "topology"


class Release:
    """The chart in a cluster that has `controllers`. `apply` installs it."""

    def __init__(self, cluster: Cluster, namespace: str = NAMESPACE) -> None:
        self._cluster, self._namespace = cluster, namespace

    def apply(self, values: dict | None = None, *flags: str, chart: Path = CHART) -> str:
        """Install or upgrade, and return what Helm printed."""
        words = ["upgrade", "--install", "--create-namespace", "nrt-operator", chart, "--values=-", *flags]
        return self._helm(*words, "--set=controller.config.port=8081", stdin=json.dumps(values or {}))

    def manifest(self) -> str:
        return self._helm("get", "manifest", "nrt-operator")

    def uninstall(self) -> None:
        self._helm("uninstall", "nrt-operator")

    def pods(self, component: str) -> list[dict]:
        selector = f"app.kubernetes.io/component={component}"
        return self._cluster.api.items(f"/api/v1/namespaces/{self._namespace}/pods?labelSelector={selector}")

    def running(self, component: str, container: str = "") -> Container:
        """The process in the component's pod, once there is one. By default its container has the component's name."""

        def find() -> Container | None:
            for pod in self.pods(component):
                if "deletionTimestamp" not in pod["metadata"] and "nodeName" in pod["spec"]:
                    process = self._cluster.kubelet.runtime.program(pod["metadata"]["name"], container or component)
                    return process if process.running else None
            return None

        return wait(f"{container or component} running", find, 90)

    def ready(self, component: str, container: str = "") -> Container:
        process = self.running(component, container)
        process.wait_ready()
        return process

    def scheduler_of(self, pod: dict, namespace: str = "default") -> str:
        """The scheduler that the pod would name once it is created. Nothing is stored."""
        path = f"/api/v1/namespaces/{namespace}/pods?dryRun=All"
        return self._cluster.api.create(path, pod)["spec"]["schedulerName"]

    def wait_adopting(self, seconds: float = 90) -> None:
        pod = pods.manifest("probe", pods.container("app", 1), nodeName=None)
        wait("adoption", lambda: self.scheduler_of(pod) == "nrt-scheduler", seconds, every=0.2)

    def _helm(self, *words: object, stdin: str = "") -> str:
        return self._cluster.run("helm", f"--namespace={self._namespace}", *words, stdin=stdin).stdout
