"""A cluster whose one node is a QEMU guest. The control plane runs natively, and both are inside the lab's sandbox."""

import json
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from lab import linux, sandbox, tools
from lab.api import HOST, PORT
from lab.cluster import Cluster
from lab.control_plane import ControlPlane
from lab.kubelet import NODE_PATH
from lab.program import LOGS, Program
from lab.waiting import wait

from .build import CACHE

PATIENCE = 900  # Seconds for any one step. Emulation on a busy machine is very slow.

_GATEWAY = "10.0.2.2"  # Where QEMU shows the guest this machine's loopback
_SERVICE = "192.0.2.129"  # The `kubernetes` Service. vm-init sends it to the gateway.
_SSH_PORT = 2222
# Without nokaslr, memory moves between the NUMA nodes from boot to boot. The rest saves time under emulation.
_KERNEL_ARGUMENTS = (
    "console=ttyS0 net.ifnames=0 nokaslr quiet mitigations=off nowatchdog no_timer_check tsc=reliable audit=0 "
    "rcupdate.rcu_cpu_stall_suppress=1 cryptomgr.notests numa_balancing=disable init_on_alloc=0"
)
_STARTED = time.monotonic()


def step(text: str) -> None:
    minutes, seconds = divmod(round(time.monotonic() - _STARTED), 60)
    print(f"== {text} ({minutes}:{seconds:02})", flush=True)


def is_ready(body: dict) -> bool:
    """Of a Node or a pod."""
    return any(found["type"] == "Ready" and found["status"] == "True" for found in body["status"]["conditions"])


class Guest(Program):
    """Two NUMA nodes, each a socket of two cores with two threads, and 2 GiB. Its disk forgets what it writes."""

    def __init__(self) -> None:
        super().__init__("qemu")

    def start(self) -> None:
        options = [
            "-accel tcg,thread=single -machine q35 -cpu Westmere -nodefaults -display none",
            "-smp 8,sockets=2,cores=2,threads=2 -m 4G -numa dist,src=0,dst=1,val=21",
            "-drive file=disk.raw,format=raw,if=virtio,snapshot=on -kernel vmlinuz -initrd initrd",
            f"-netdev user,id=net,hostfwd=tcp:{HOST}:{_SSH_PORT}-:22 -device virtio-net-pci,netdev=net,romfile=",
            f"-device virtio-rng-pci -serial file:{LOGS}/console.log",
        ]
        nodes = [
            f"-object memory-backend-ram,id=m{node},size=2G -numa node,nodeid={node},cpus={cpus},memdev=m{node}"
            for node, cpus in enumerate(("0-3", "4-7"))
        ]
        words = " ".join(nodes + options).split()
        self.spawn(["qemu-system-x86_64", *words, "-append", _KERNEL_ARGUMENTS], cwd=CACHE)

    def reach_pod(self, address: str, port: int) -> None:
        """Lets the sandbox's programs connect to a pod's port, in place of a pod network."""
        linux.bring_up_loopback(sandbox.NODE_ADDRESS, sandbox.POD_ADDRESS, address)
        self.run("true", flags=[f"-L{address}:{port}:{address}:{port}"])  # It lasts as long as the shared connection.

    def run(
        self, script: str, stdin: str = "", check: bool = True, flags: Sequence[str] = ()
    ) -> subprocess.CompletedProcess[str]:
        """Runs a shell script in the guest, as root. `flags` are for ssh."""
        options = {
            "StrictHostKeyChecking": "no",
            "UserKnownHostsFile": "/dev/null",
            "LogLevel": "ERROR",
            "ConnectTimeout": 20,
            "ControlMaster": "auto",
            "ControlPath": sandbox.SCRATCH / "ssh",
            "ControlPersist": PATIENCE,
        }
        command = ["ssh", "-F", "none", "-i", CACHE / "ssh-key", "-p", str(_SSH_PORT), *flags]
        command += [f"-o{name}={value}" for name, value in options.items()]
        result = subprocess.run(
            [*command, f"root@{HOST}", script], input=stdin, capture_output=True, text=True, timeout=PATIENCE
        )
        assert not check or result.returncode == 0, f"{script}: {result.stdout}{result.stderr}"
        return result


class _ReachableControlPlane(ControlPlane):
    """A control plane whose certificate also has the addresses that the guest and its pods use."""

    def start_apiserver(self, *flags: str) -> None:
        self.authority.issue("apiserver", HOST, _GATEWAY, _SERVICE)
        super().start_apiserver(*flags)


class VmCluster(Cluster):
    """It has the lab's `api` and `run`, and a `guest` in place of the lab's kubelet."""

    def __init__(self) -> None:
        super().__init__()
        self.dir.mkdir()
        self.guest = Guest()

    def start(self) -> None:
        step("Starting the control plane, and booting the guest")
        self.guest.start()
        plane = self.control_plane = _ReachableControlPlane(tools.NEWEST, service_accounts=True)
        self.api = plane.api
        plane.start()
        plane.start_controllers()
        guest = self.guest
        wait("ssh", lambda: guest.require_running() and not guest.run("true", check=False).returncode, PATIENCE, 2)

        step("Starting the kubelet")
        kubeconfig = json.loads(plane.kubeconfig.read_text())
        authority = "/etc/kubernetes/ca.crt"
        kubeconfig["clusters"][0]["cluster"] = {
            "server": f"https://{_GATEWAY}:{PORT}",
            "certificate-authority": authority,
        }
        guest.run(f"mkdir -p /etc/kubernetes; cat >{authority}", plane.authority.certificate.read_text())
        guest.run("cat >/tmp/login && mv /tmp/login /etc/kubernetes/kubelet.conf", json.dumps(kubeconfig))
        wait("a ready node", lambda: is_ready(self.api.get(NODE_PATH)), PATIENCE, 1)
        self.api.patch(NODE_PATH, {"spec": {"taints": []}})  # No node controller runs to lift the first one.

    def save_logs(self, folder: Path) -> None:
        logs = self.guest.run("tail -n 300 /var/log/{kubelet,containerd}.log /var/log/pods/*/*/*", check=False)
        (folder / "guest.log").write_text(logs.stdout)
        (folder / "pods.log").write_text(self.run("kubectl", "describe", "pods", "-A", check=False).stdout)
