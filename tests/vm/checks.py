"""Installs the chart in the guest, and sets what it says beside what the kernel does."""

import json
import shlex

from lab.chart import NAMESPACE, Release
from lab.fleet import complaint
from lab.pods import PODS, container, manifest
from lab.topology import Recorder
from lab.waiting import wait

from .build import REPOSITORY, WORKLOAD
from .cgroups import Cgroup, ids, read_cgroups
from .guest import PATIENCE, VmCluster, is_ready, step

ZONE_CPUS = (ids("0-3"), ids("4-7"))
RESERVED = ids("0")
HUGEPAGES = "hugepages-2Mi"
MIB = 2**20
WEBHOOK_PORT = 8443
PODS_DATA = "checkpoints image_manager plugins plugins_registry pods pods-api"
CREDENTIALS = "kubeconfig pki.old/kubelet-client.pem pki/kubelet.key"
# For the agent's container: which of the named files does the reader hand over?
ASK_THE_READER = """
import contextlib, pathlib, sys
from nrt_operator.sources.reader_client import ReaderClient
for name in sys.argv[1:]:
    with contextlib.suppress(FileNotFoundError):
        if ReaderClient(pathlib.Path("/reader/reader.sock")).open(pathlib.Path("/host/kubelet", name)).read():
            print(name)
"""
# An emulated program on a busy machine can stall for longer than the usual lease lasts, or a probe waits.
LEASE = {"leaseDuration": "10m", "renewDeadline": "9m", "retryPeriod": "30s"}
PROBES = {
    "startupProbe": {"periodSeconds": 10, "timeoutSeconds": 60},
    "livenessProbe": {"timeoutSeconds": 120},
    "readinessProbe": {"timeoutSeconds": 120},
}
VALUES = {
    "image": {"repository": REPOSITORY},
    "agent": PROBES,
    "controller": PROBES,
    "scheduler": {
        "enabled": True,
        "replicas": 1,
        "config": {"leaderElection": LEASE},
        "adopt": {"enabled": True},
        "extender": PROBES,
        "webhook": PROBES,
        **PROBES,
    },
}


class Checks:
    def __init__(self, cluster: VmCluster) -> None:
        self._cluster, self._api, self._guest = cluster, cluster.api, cluster.guest
        self._release = Release(cluster)
        self._topology = Recorder(cluster.api)

    def run(self) -> None:
        self.install()
        self.pin_pods()
        self.restart_the_kubelet()
        self.look_for_secrets()

    def install(self) -> None:
        step("Installing the chart, with its scheduler and adoption")
        self._release.apply(VALUES)
        for component in ("agent", "controller", "scheduler"):
            wait(component, lambda component=component: self._has_started(component), PATIENCE, 2)
            step(f"The {component} is ready")
        self._topology.expect("cpu", [3, 4], within=PATIENCE)
        self._topology.expect(HUGEPAGES, [64 * MIB, 128 * MIB])
        self._topology.expect_attribute("accounting", "exact")
        assert [cost["value"] for cost in self._topology.latest.body["zones"][0]["costs"]] == [10, 21]
        self._guest.reach_pod(self._release.pods("scheduler")[0]["status"]["podIP"], WEBHOOK_PORT)
        self._release.wait_adopting(PATIENCE)

    def pin_pods(self) -> None:
        step("Creating pinned pods that name no scheduler")
        init = container("init", 2, "32Mi", image=WORKLOAD) | {"command": ["true"]}
        self._run("with-init", container("app", 1, "32Mi", image=WORKLOAD), initContainers=[init])
        self._run("with-pages", container("app", 2, "64Mi", {HUGEPAGES: "16Mi"}, WORKLOAD))
        # The app fills the reserved CPU's core, and the init container's two CPUs stay with the pod.
        self._topology.expect("cpu", [0, 2], within=PATIENCE)
        self._compare()

        step("Asking for hugepages that the node has, but no zone")
        self._create("too-many-pages", container("app", "100m", "32Mi", {HUGEPAGES: "160Mi"}, WORKLOAD))
        path = f"{PODS}/too-many-pages"
        reason = "NUMA: the kubelet would refuse the pod"  # Its memory manager would, not its topology manager.
        wait(reason, lambda: reason in complaint(self._api.get(path)), PATIENCE, 1)
        assert "nodeName" not in self._api.get(path)["spec"]
        self._api.delete(path)

    def restart_the_kubelet(self) -> None:
        step("Restarting the kubelet")
        since = self._topology.mark()
        before = {name: self._topology.latest.per_zone(name) for name in ("cpu", "memory", HUGEPAGES)}
        self._guest.run("pid=$(cat /run/kubelet.pid); kill $pid; while [ -e /proc/$pid ]; do sleep 1; done")
        self._run("after", container("app", 2, "48Mi", image=WORKLOAD))
        self._topology.expect("cpu", [0, 0], within=PATIENCE)
        for name, limits in before.items():
            self._topology.never_above(name, limits, since)

        # A kubelet that restarts takes the init container's memory again, which no cgroup shows. It goes with its pod.
        self._api.delete(f"{PODS}/with-init")
        self._topology.expect("cpu", [3, 0], within=PATIENCE)
        self._compare()
        assert self._topology.deletions == 0

    def look_for_secrets(self) -> None:
        step("Looking for planted secrets from inside the agent's pod")
        self._guest.run(
            f"cd /var/lib/kubelet; mkdir pki.old; for folder in {PODS_DATA}; do echo made-up >$folder/.planted; done; "
            f"for file in {CREDENTIALS}; do echo made-up >>$file; done"
        )
        agent = self._agent()
        (reader,) = self._release.pods("agent")[0]["status"]["initContainerStatuses"]

        assert self._inside(agent, "find /host /reader ! -type d").split() == [
            "/host/pod-resources/kubelet.sock",
            "/reader/reader.sock",
        ]
        needed = "cpu_manager_state pki/kubelet.crt"
        asked = f"{needed} {CREDENTIALS} pods/.planted config.yaml.d/../kubeconfig"
        assert self._inside(agent, f"python3 -c {shlex.quote(ASK_THE_READER)} {asked}").split() == needed.split()

        assert self._inside(reader, f"cd /host/kubelet && find {PODS_DATA} -mindepth 1") == ""
        assert self._inside(reader, "cd /host/kubelet && grep -rl made-up * | sort").split() == sorted(
            CREDENTIALS.split()
        )
        token = "test -e /var/run/secrets/kubernetes.io/serviceaccount/token && echo token; true"
        assert [self._inside(each, token).strip() for each in (agent, reader)] == ["token", ""]
        for each, folder in ((agent, "/reader"), (reader, "/host/kubelet")):
            assert self._inside(each, f"touch {folder}/new /new 2>&1; true").count("Read-only file system") == 2
            status = dict(line.split(":\t") for line in self._inside(each, "cat /proc/1/status").splitlines())
            assert (int(status["CapEff"], 16), status["NoNewPrivs"], status["Seccomp"]) == (0, "1", "2")
            print(f"The {each['name']}'s RSS is {status['VmRSS'].strip()}", flush=True)

    def _inside(self, container_status: dict, script: str) -> str:
        command = f"runc --root /run/containerd/runc/k8s.io exec {_container_id(container_status)} sh -c"
        return self._guest.run(f"{command} {shlex.quote(script)}").stdout

    def _compare(self) -> None:
        """The kubelet narrows the shared CPUs within ten seconds, so the two may take a moment to agree."""

        def agree() -> bool:
            kernel, published = self._in_the_kernel(), self._in_the_object()
            if kernel != published:
                raise LookupError(f"the kernel has {kernel}, and the object {published}")
            print(f"The cgroups and the object agree: {kernel}", flush=True)
            return True

        wait("agreement", agree, PATIENCE / 5, 5)

    def _in_the_kernel(self) -> dict:
        cgroups = read_cgroups(self._guest)
        pinned: dict[str, Cgroup] = {
            pod["metadata"]["name"]: cgroups[_container_id(pod["status"]["containerStatuses"][0])]
            for pod in self._api.items(PODS)
        }
        shared = cgroups[_container_id(self._agent())].cpus
        zones = [[cgroup for cgroup in pinned.values() if cgroup.nodes == {node}] for node in (0, 1)]
        return {
            "free CPUs": [len(cpus & shared - RESERVED) for cpus in ZONE_CPUS],
            "held memory": [sum(cgroup.memory for cgroup in zone) for zone in zones],
            "held hugepages": [sum(cgroup.hugepages for cgroup in zone) for zone in zones],
            "holders": {name: (sorted(cgroup.cpus), sorted(cgroup.nodes)) for name, cgroup in pinned.items()},
        }

    def _in_the_object(self) -> dict:
        version = self._topology.latest

        def held(resource: str) -> list[int]:
            pairs = zip(version.per_zone(resource, "allocatable"), version.per_zone(resource), strict=True)
            return [allocatable - available for allocatable, available in pairs]

        holders = json.loads(version.body["metadata"]["annotations"]["nrt-operator/holders"])["pods"]
        return {
            "free CPUs": version.per_zone("cpu"),
            "held memory": held("memory"),
            "held hugepages": held(HUGEPAGES),
            "holders": {
                name.removeprefix("default/"): (sorted(ids(pod["app"]["c"])), sorted(pod["app"]["m"]))
                for name, pod in holders.items()
            },
        }

    def _create(self, name: str, *containers: dict, **spec: object) -> None:
        """The pod names no scheduler. With its gate it can be made again, if the emulated webhook is too slow."""
        path = f"{PODS}/{name}"
        pod = manifest(name, *containers, nodeName=None, schedulingGates=[{"name": "example.com/adopted"}], **spec)

        def adopted() -> bool:
            if self._api.create(PODS, pod)["spec"]["schedulerName"] == "nrt-scheduler":
                return True
            print(f"{name} was not adopted in time", flush=True)
            self._api.delete(path)
            return False

        wait(f"adoption of {name}", adopted, PATIENCE / 5, 5)
        self._api.patch(path, {"spec": {"schedulingGates": None}})

    def _run(self, name: str, *containers: dict, **spec: object) -> None:
        self._create(name, *containers, **spec)
        wait(name, lambda: self._api.get(f"{PODS}/{name}")["status"]["phase"] != "Pending", PATIENCE, 1)
        status = self._api.get(f"{PODS}/{name}")["status"]
        assert status["phase"] == "Running", status

    def _agent(self) -> dict:
        return self._release.pods("agent")[0]["status"]["containerStatuses"][0]

    def _has_started(self, component: str) -> bool:
        """Fails if any of the chart's containers has restarted, even one that was ready before."""
        ready = self._is_ready(component)
        for pod in self._api.items(f"/api/v1/namespaces/{NAMESPACE}/pods"):
            statuses = pod["status"]["containerStatuses"] + pod["status"].get("initContainerStatuses", [])
            assert not any(status["restartCount"] for status in statuses), f"it ended while starting: {statuses}"
        return ready

    def _is_ready(self, component: str) -> bool:
        return is_ready(self._release.pods(component)[0])


def _container_id(status: dict) -> str:
    return status["containerID"].removeprefix("containerd://")
