"""Makes the guest's kernel and disk in `.tools/vm/`. What doesn't depend on the project's code is made only once."""

import hashlib
import os
import platform
import shutil
import subprocess
from pathlib import Path

from lab import tools
from nrt_operator import __version__

CACHE = tools.REPOSITORY / ".tools/vm"
REPOSITORY = "localhost/nrt-operator"
WORKLOAD = "localhost/busybox:1"

_HERE = Path(__file__).parent
_PACKAGES = {
    "buildah": "buildah",
    "busybox": "busybox-static",
    "cpio": "cpio",
    "debootstrap": "debootstrap",
    "mke2fs": "e2fsprogs",
    "qemu-system-x86_64": "qemu-system-x86",
    "ssh": "openssh-client",
    "xz": "xz-utils",
}


def missing() -> str:
    """What this machine lacks, or ""."""
    if platform.machine() != "x86_64" or os.geteuid() != 0:
        return "make test-vm needs root on x86-64 Debian or Ubuntu, 5 GiB of memory, 5 GiB of disk and the network."
    packages = [package for command, package in _PACKAGES.items() if not shutil.which(command)]
    return f"make test-vm needs: apt-get install --no-install-recommends {' '.join(packages)}" if packages else ""


def build(kubernetes: Path) -> None:
    CACHE.mkdir(exist_ok=True)
    recipe = hashlib.sha256()
    for script in ("base.sh", "system.sh"):  # Each builds on the one before.
        recipe.update((_HERE / script).read_bytes())
        done = CACHE / f"{script}.done"
        if not done.exists() or done.read_text() != recipe.hexdigest():
            done.unlink(missing_ok=True)
            subprocess.run([_HERE / script, CACHE], check=True)
            done.write_text(recipe.hexdigest())
    # A local build of kube-scheduler stands under the name that the chart asks for.
    images = [f"{REPOSITORY}:{__version__}", f"registry.k8s.io/kube-scheduler:v{tools.NEWEST}"]
    subprocess.run([_HERE / "disk.sh", CACHE, kubernetes, *images], check=True)
