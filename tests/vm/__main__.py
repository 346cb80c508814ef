"""Builds the guest's disk, boots it beside the lab's control plane, and runs the checks."""

import shutil
import sys

from lab import program, sandbox, tools

from . import build
from .checks import Checks
from .guest import VmCluster, step


def main() -> None:
    cluster = VmCluster()
    try:
        cluster.start()
        Checks(cluster).run()
    except Exception:
        kept = shutil.copytree(program.LOGS, build.CACHE / "logs", dirs_exist_ok=True)
        cluster.save_logs(kept)
        print(f"The logs are in {kept}", file=sys.stderr)
        raise
    step("Passed")


if missing := build.missing():
    sys.exit(missing)
build.build(tools.install())
sys.exit(sandbox.run(main))
