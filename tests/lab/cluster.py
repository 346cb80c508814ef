"""A one-node cluster. `reset` makes it as good as new, and keeps the control plane when it can."""

import shutil
import subprocess
from collections.abc import Mapping, Sequence

from . import program, sandbox, tools
from .api import Api
from .control_plane import USERS, ControlPlane
from .device_plugin import DevicePlugin
from .kubelet import NODE, NODE_PATH, Kubelet
from .machine import Machine
from .waiting import wait


class Cluster:
    control_plane: ControlPlane
    kubelet: Kubelet
    machine: Machine
    api: Api  # As the administrator.

    def __init__(self) -> None:
        """Nothing runs until the first `reset`. A sandbox has room for one cluster."""
        sandbox.require()
        self.dir = sandbox.SCRATCH / "files"  # For a test's own files. `reset` empties it.
        self._plugins: list[DevicePlugin] = []
        self.control_plane = self.kubelet = None

    def reset(
        self,
        *,
        version: str = tools.NEWEST,
        machine: Machine | None = None,
        kubelet: Mapping[str, object] | None = None,
        controllers: bool = False,
        crd: bool = True,
    ) -> None:
        """Start over with an empty node.

        `kubelet` holds KubeletConfiguration fields. `controllers` adds kube-controller-manager, kube-scheduler and
        service accounts.
        """
        plane = self.control_plane
        reuse = plane is not None and plane.reusable and plane.version == version and crd and not controllers
        program.kill_all(but=[plane.etcd, plane.apiserver] if reuse else [])
        self._remove_node()
        if reuse:
            plane.clear()
        else:
            plane = self.control_plane = ControlPlane(version, service_accounts=controllers)
            self.api = plane.api
            plane.start()
        for user in USERS:
            plane.grant(user)
        if crd:
            plane.install_crd()
        if controllers:  # After the CRD, which the garbage collector would otherwise take 30 s to notice.
            plane.start_controllers()
        self.machine = machine or Machine()
        self.machine.mount()
        self.kubelet = Kubelet(plane)
        self.kubelet.configure(kubelet or {})
        self.kubelet.start()

    def plugin(self, resource: str, devices: Mapping[str, Sequence[int]]) -> DevicePlugin:
        """Start a device plugin, and return once pods can ask for its devices. Each id maps to its NUMA nodes."""
        plugin = DevicePlugin(resource, devices)
        self._plugins.append(plugin)
        plugin.register()
        wait(resource, lambda: self.api.get(NODE_PATH)["status"]["allocatable"][resource] == str(len(devices)))
        return plugin

    @property
    def environment(self) -> dict[str, str]:
        """That of an administrator's shell on the node, with kubectl, helm and nrt on the path."""
        inherited = program.environment()
        return inherited | {
            "PATH": f"{tools.folder(self.control_plane.version)}:{tools.NRT.parent}:{inherited.get('PATH', '')}",
            "KUBECONFIG": str(self.control_plane.kubeconfig),
            "KUBECACHEDIR": str(self.dir / "kube-cache"),
            "HELM_CACHE_HOME": str(self.dir / "helm-cache"),
            "NODE_NAME": NODE,
        }

    def run(self, *command: object, stdin: str = "", check: bool = True) -> subprocess.CompletedProcess[str]:
        """Run kubectl, helm, nrt or any other command as the administrator."""
        words = [str(word) for word in command]
        result = subprocess.run(words, input=stdin, env=self.environment, capture_output=True, text=True, timeout=180)
        assert not check or result.returncode == 0, f"{' '.join(words)}: {result.stdout}{result.stderr}"
        return result

    def _remove_node(self) -> None:
        while self._plugins:
            self._plugins.pop().stop()
        if self.kubelet is not None:
            self.kubelet.remove()
            self.kubelet = None
        for log in program.LOGS.glob("*.log"):
            log.write_text("")
        shutil.rmtree(self.dir, ignore_errors=True)
        self.dir.mkdir()
