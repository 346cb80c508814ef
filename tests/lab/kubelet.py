"""The real kubelet, and what it says about itself."""

import http.client
import json
import re
import shutil
import socket
import ssl
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from google.protobuf.json_format import MessageToDict

from . import linux, sandbox, tools, wire
from .control_plane import ControlPlane
from .device_plugin import DevicePlugin
from .program import Program
from .proto import holdings_pb2
from .runtime import Runtime
from .waiting import wait

NODE = "worker"
NODE_PATH = f"/api/v1/nodes/{NODE}"
KUBELET_DIR = Path("/var/lib/kubelet")
POD_RESOURCES = KUBELET_DIR / "pod-resources/kubelet.sock"
PINNING = {
    "cpuManagerPolicy": "static",
    "reservedSystemCPUs": "0",
    "memoryManagerPolicy": "Static",
    "systemReserved": {"memory": "924Mi"},
    "reservedMemory": [{"numaNode": 0, "limits": {"memory": "1Gi"}}],
    "topologyManagerPolicy": "single-numa-node",
}

_DIR = sandbox.SCRATCH / "kubelet"
_PLUGIN_REGISTRY = KUBELET_DIR / "device-plugins/kubelet.sock"
# Without cgroupsPerQOS a resize crashes the kubelet (kubernetes#137993), and a forced delete can cause one.
_GATES = {"KubeletInUserNamespace": True, "InPlacePodVerticalScaling": False}
_BASE = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": f"unix://{_DIR}/cri.sock",
    "staticPodPath": f"{_DIR}/manifests",
    "volumePluginDir": f"{_DIR}/volume-plugins",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "evictionHard": {"memory.available": "100Mi"},
    "failSwapOn": False,
    "localStorageCapacityIsolation": False,
    "makeIPTablesUtilChains": False,
    "maxPods": 1000,
    # A device reaches the Node's status, and so admission, in one second rather than ten.
    "nodeStatusUpdateFrequency": "1s",
    "nodeStatusReportFrequency": "5m",
    "oomScoreAdj": 0,
    "protectKernelDefaults": True,
    "registryPullQPS": 0,
    "resolvConf": "",
}


class Kubelet(Program):
    """A kubelet that has never run, with a container runtime of its own."""

    def __init__(self, control_plane: ControlPlane) -> None:
        sandbox.require()
        super().__init__("kubelet")
        self._api, self._apiserver = control_plane.api, control_plane.apiserver
        self._binary = tools.folder(control_plane.version) / "kubelet"
        self.config_file = KUBELET_DIR / "config.yaml"
        self.static_pods = _DIR / "manifests"
        for folder in (KUBELET_DIR, self.static_pods, _DIR / "cwd"):
            folder.mkdir(parents=True)
        self.runtime = Runtime(_DIR / "cri.sock")

    def configure(self, settings: Mapping[str, object]) -> None:
        """Lay KubeletConfiguration fields over PINNING. They take effect at the next start."""
        gates = {"featureGates": _GATES | dict(settings.get("featureGates", {}))}
        self.config_file.write_text(json.dumps(_BASE | PINNING | dict(settings) | gates, indent=1))

    def start(self, *flags: str, api_server: bool = True, plugin: DevicePlugin | None = None) -> None:
        """Returns once it answers on its socket and, if it has an API server, once its Node takes pods.

        It hears of no pod before `plugin` has registered, or an old kubelet would fail those that have its devices.
        """
        if plugin:
            self._apiserver.pause()
        kubeconfig = _DIR / "kubeconfig"
        if api_server:
            self._api.write_kubeconfig(kubeconfig)
        else:
            self._api.write_kubeconfig(kubeconfig, "https://127.0.0.1:1")
        self.spawn(
            [
                self._binary,
                f"--config={self.config_file}",
                f"--kubeconfig={kubeconfig}",
                f"--hostname-override={NODE}",
                f"--node-ip={sandbox.NODE_ADDRESS}",
                "-v=2",
                *flags,
            ],
            cwd=_DIR / "cwd",  # Never a folder that matters: see log_path in runtime.py.
        )
        wait("pod resources socket", lambda: self.require_running() and self.allocatable() is not None, 120)
        if api_server:
            # The device manager starts last, and first removes the socket of any plugin that came too early.
            wait("resource managers", lambda: self.require_running() and device_manager_listens(), 120)
            if plugin:
                plugin.register()
                wait("the plugin's devices", lambda: self.allocatable().get("devices"))
                self._apiserver.resume()
            wait("node ready", lambda: self.require_running() and self._node_ready(), 120)
            self._api.patch(NODE_PATH, {"spec": {"taints": []}})  # No node controller runs to lift the first one.

    def restart(self, *flags: str) -> None:
        self.kill()
        self.start(*flags)

    def remove(self) -> None:
        """Stop it, and erase its state and its containers."""
        self.kill()
        self.runtime.stop()
        for target, _ in reversed(linux.mounts()):
            if target.is_relative_to(KUBELET_DIR):
                linux.unmount(target)
        for folder in (KUBELET_DIR, _DIR):
            shutil.rmtree(folder)

    def add_static_pod(self, pod: dict) -> Path:
        """The kubelet calls it `<name>-<node>`, and derives its UID from the manifest."""
        draft = self.static_pods / ".draft"
        draft.write_text(json.dumps(pod))
        return draft.rename(self.static_pods / f"{pod['metadata']['name']}.json")

    def ask(self, path: str) -> dict:
        """An endpoint of its own server, such as `/pods` or `/configz`."""
        return json.loads(self._get(path))

    def static_pod_workers(self) -> float:
        """How many static pods it still keeps track of, as of its last housekeeping."""
        samples = re.findall(r'^kubelet_working_pods{.*static="true".*} (\S+)$', self._get("/metrics"), re.MULTILINE)
        assert samples
        return sum(map(float, samples))

    def _get(self, path: str) -> str:
        tls = ssl.create_default_context(cafile=KUBELET_DIR / "pki/kubelet.crt")
        tls.check_hostname = False
        with closing(http.client.HTTPSConnection("127.0.0.1", 10250, context=tls, timeout=30)) as connection:
            connection.request("GET", path)
            return connection.getresponse().read().decode()

    def listed(self) -> list[str]:
        return [pod["name"] for pod in self.pod_resources().get("podResources", [])]

    def pod_resources(self) -> dict:
        """The reply to `List`, in protobuf's JSON form."""
        reply = wire.call(POD_RESOURCES, "/v1.PodResourcesLister/List")
        return MessageToDict(holdings_pb2.Pods.FromString(reply))

    def allocatable(self) -> dict:
        """The reply to `GetAllocatableResources`, in protobuf's JSON form."""
        reply = wire.call(POD_RESOURCES, "/v1.PodResourcesLister/GetAllocatableResources")
        return MessageToDict(holdings_pb2.Allocatable.FromString(reply))

    def checkpoint(self, name: str) -> dict:
        """A state file, such as `cpu_manager_state` or `device-plugins/kubelet_internal_checkpoint`."""
        return json.loads((KUBELET_DIR / name).read_text())

    def _node_ready(self) -> bool:
        conditions = self._api.get(NODE_PATH)["status"]["conditions"]
        return any(c["type"] == "Ready" and c["status"] == "True" for c in conditions)


def device_manager_listens() -> bool:
    with socket.socket(socket.AF_UNIX) as client:
        return client.connect_ex(str(_PLUGIN_REGISTRY)) == 0
