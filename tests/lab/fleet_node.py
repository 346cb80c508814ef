"""One node of a fleet, as a program: it becomes the kubelet, and its child serves the runtime and the device plugins.

It has a mount namespace of its own, since a kubelet's device plugin folder can't move.
"""

import json
import os
import signal
import sys
from pathlib import Path

from . import linux
from .device_plugin import DevicePlugin
from .kubelet import KUBELET_DIR, device_manager_listens
from .runtime import Runtime
from .waiting import wait


def main(folder: str, kubelet: list[str], plugins: dict[str, dict[str, list[int]]]) -> None:
    linux.unshare(linux.NEW_MOUNT)
    linux.make_private("/")  # A kubelet makes its folder a shared mount, so every node would see the last one's.
    linux.bind(Path(folder, "root"), KUBELET_DIR)
    linux.mount("tmpfs", "/var/log")
    os.chdir(Path(folder, "cwd"))
    socket = Path(folder, "cri.sock")
    if os.fork():  # Before gRPC starts its threads, which don't survive a fork.
        wait("the runtime", socket.exists)
        os.execv(kubelet[0], kubelet)
    linux.die_with_parent()
    _servers = [Runtime(socket), *(_register(resource, devices) for resource, devices in plugins.items())]
    signal.pause()


def _register(resource: str, devices: dict[str, list[int]]) -> DevicePlugin:
    wait("the device manager", device_manager_listens, 120)
    plugin = DevicePlugin(resource, devices)
    plugin.register()
    return plugin


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
