"""One node of a fleet, as a program: a kubelet, its runtime and its device plugins.

It has a mount namespace of its own, since a kubelet's device plugin folder can't move.
"""

import json
import subprocess
import sys
from pathlib import Path

from . import linux
from .device_plugin import SOCKETS, DevicePlugin
from .kubelet import KUBELET_DIR
from .runtime import Runtime
from .waiting import wait


def main(folder: str, command: list[str], plugins: dict[str, dict[str, list[int]]]) -> int:
    linux.unshare(linux.NEW_MOUNT)
    linux.bind(Path(folder, "root"), KUBELET_DIR)
    linux.mount("tmpfs", "/var/log")
    runtime = Runtime(Path(folder, "cri.sock"))
    kubelet = subprocess.Popen(command, cwd=Path(folder, "cwd"), preexec_fn=linux.die_with_parent)
    running = [DevicePlugin(resource, devices) for resource, devices in plugins.items()]
    for plugin in running:
        wait("device manager", lambda plugin=plugin: (SOCKETS / "kubelet.sock").exists() and not plugin.register())
    code = kubelet.wait()
    runtime.stop()
    return code


if __name__ == "__main__":
    sys.exit(main(*json.loads(sys.argv[1])))
