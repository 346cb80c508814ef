"""Installs Kubernetes, etcd and Helm from conda-forge into `.tools/<version>/`, and a few other tools beside them."""

import asyncio
import fcntl
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

VERSIONS = ("1.30.3", "1.31.4", "1.32.3", "1.33.4", "1.34.3")
OLDEST, NEWEST = VERSIONS[0], VERSIONS[-1]
REPOSITORY = Path(__file__).resolve().parents[2]
NRT = Path(sysconfig.get_path("scripts"), "nrt")

_ROOT = REPOSITORY / ".tools"
# Names that `folder` and `install` take in place of a version
_OTHERS = {"linters": ("actionlint", "shellcheck"), "prometheus": ("prometheus",)}


def folder(version: str = NEWEST) -> Path:
    """Where that version's programs are."""
    return _ROOT / version / "bin"


def install(version: str = NEWEST) -> Path:
    """Returns `folder(version)`. The first call needs the network, so make it outside the sandbox."""
    complete = _ROOT / version / ".complete"
    if not complete.exists():
        _ROOT.mkdir(exist_ok=True)
        with (_ROOT / f"{version}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                # In a process of its own: the installer starts threads, and the caller is about to fork.
                subprocess.run([sys.executable, "-I", __file__, version], check=True)
                complete.touch()
    return folder(version)


def _packages(version: str) -> list[str]:
    if version in _OTHERS:
        return list(_OTHERS[version])
    # The oldest Kubernetes is paired with Helm 3, so that the chart meets both major versions.
    helm = "kubernetes-helm 3.*" if version == OLDEST else "kubernetes-helm 4.*"
    return ["etcd", helm, *(f"kubernetes-{part}=={version}" for part in ("server", "node", "client"))]


async def _download(version: str) -> None:
    import rattler

    specs = _packages(version)
    print(f"Installing {version if version in _OTHERS else 'Kubernetes'} into {_ROOT / version}", file=sys.stderr)
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, _ROOT / version, show_progress=False)


if __name__ == "__main__":
    asyncio.run(_download(sys.argv[1]))
    # rattler's Rust threads can still be calling into Python, and crash an interpreter that shuts down in good order.
    os._exit(0)
