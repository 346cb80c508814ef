"""Stands in for this project's image and for kube-scheduler's: runs their programs as the kubelet asks its runtime to.

The arguments, variables, mounts and capabilities are those of the kubelet's request. What differs from a real
container: the checkout takes the place of the image's files, the user is always root, there is no seccomp filter,
and pods share one network, so each needs a port of its own. tests/vm has real containers.
"""

import json
import os
import sys
from pathlib import Path

from google.protobuf.json_format import MessageToDict

from . import linux, sandbox, tools
from .api import IN_CLUSTER
from .endpoints import Service

NAME = "nrt-operator"
NAMES = (NAME, "kube-scheduler")
USER = 65532  # As in the Dockerfile. The kubelet checks `runAsNonRoot` against it.

_ROOT = sandbox.SCRATCH / "container-root"
_SYSTEM = "bin dev/null dev/urandom etc/ld.so.cache lib lib64 nix proc sbin sys usr"
_HOST_TO_CONTAINER = 1


class Container(Service):
    def __init__(self, config) -> None:
        ports = json.loads(config.annotations.get("io.kubernetes.container.ports", "[{}]"))
        super().__init__(config.labels["io.kubernetes.container.name"], ports[0].get("containerPort"))
        self.pod = config.labels["io.kubernetes.pod.name"]
        self._config = json.dumps(MessageToDict(config))

    def start(self) -> None:
        self.spawn([sys.executable, "-m", __name__, self._config], cwd=Path(__file__).parents[1])

    @property
    def root(self) -> Path:
        """Its files, as it sees them."""
        return Path(f"/proc/{self.process.pid}/root")


def _execute(config: dict) -> None:
    security = config["linux"]["security"]
    program = _program(config)
    _enter_root(program, config["mounts"], read_only=security.get("readonlyRootfs", False))
    if security.get("capabilities") == {"drop": ["ALL"]} and not security.get("privileged"):
        linux.drop_capabilities()
    variables = {variable["name"]: variable.get("value", "") for variable in config["variables"]}
    # No kube-proxy runs, so the address of the `kubernetes` Service leads nowhere.
    os.execve(program, [program.name, *config["args"]], variables | IN_CLUSTER)


def _program(config: dict) -> Path:
    """The tag of kube-scheduler's image chooses among the installed versions."""
    if "command" not in config:
        return tools.NRT
    (command,) = config["command"]
    return (tools.folder(config["image"]["image"].rpartition(":v")[2]) / command).resolve()


def _enter_root(program: Path, mounts: list[dict], *, read_only: bool) -> None:
    linux.unshare(linux.NEW_MOUNT)
    linux.make_follower("/")
    _ROOT.mkdir(exist_ok=True)
    linux.mount("tmpfs", _ROOT)
    for path in (*_image_paths(), program):
        _bind(path, path, read_only=True)
    for mount in sorted(mounts, key=lambda mount: len(Path(mount["containerPath"]).parts)):
        source = Path(mount["hostPath"])
        if not source.exists():  # As containerd does. The kubelet makes it only before a pod's first container.
            source.mkdir(parents=True)
        target = _bind(source, Path(mount["containerPath"]), read_only=mount.get("readonly", False))
        if mount.get("propagation") != _HOST_TO_CONTAINER:
            linux.make_private(target)
    if read_only:
        linux.make_read_only(_ROOT)
    os.chroot(_ROOT)
    os.chdir("/")


def _image_paths() -> list[Path]:
    system = [Path("/", name) for name in _SYSTEM.split()]
    python = [Path(sys.base_prefix), Path(sys.executable).resolve().parents[1], Path(sys.prefix), tools.REPOSITORY]
    return sorted({path for path in system + python if path.exists()})


def _bind(source: Path, path: Path, *, read_only: bool) -> Path:
    """Like a real runtime, it fails if it has to make the mount point inside a read-only mount."""
    target = _ROOT / path.relative_to("/")
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        (target.mkdir if source.is_dir() else target.touch)()
    linux.bind(source, target)
    if read_only:
        linux.make_read_only(target)
    return target


if __name__ == "__main__":
    _execute(json.loads(sys.argv[1]))
