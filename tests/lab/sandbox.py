"""Private network, mount and process namespaces, so that the kubelet cannot touch the host."""

import os
import signal
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from . import linux

NODE_ADDRESS = "192.0.2.10"  # The kubelet refuses a loopback node address. No route leaves the sandbox.
POD_ADDRESS = "192.0.2.200"  # Every pod's. It is local too, so the kubelet's probes reach a program that a test runs.
SCRATCH = Path("/run/lab")

_HIDDEN = ("/var/lib", "/var/log", "/run")
# The kubelet insists on these values and would write them to the host's kernel.
_TUNABLES = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}
_inside = False


class UnavailableError(Exception):
    """This machine cannot make a sandbox."""


def run(main: Callable[[], int | None]) -> int:
    """Call `main` in a sandbox and return its exit code. Everything that it started ends with it."""
    pid = start(main)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The terminal sends it to `main` as well.
    return _exit_code(pid)


def start(main: Callable[[], int | None]) -> int:
    """Fork, and call `main` in a sandbox that ends when it returns or this process dies. Returns a pid to wait for.

    Call it before this process has used gRPC, whose threads do not survive a fork.
    """
    if sys.platform != "linux":
        raise UnavailableError("the lab needs Linux namespaces")
    for needed in (Path(__file__), Path(sys.prefix), Path(sys.base_prefix)):
        if any(needed.resolve().is_relative_to(folder) for folder in _HIDDEN):
            raise UnavailableError(f"the lab hides {', '.join(_HIDDEN)}, so {needed} must be elsewhere")
    _flush()
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        _exit_with(lambda: _enter(main, writer))
    os.close(writer)
    with os.fdopen(reader) as failures:
        if failure := failures.read():
            _exit_code(pid)
            raise UnavailableError(f"the lab needs root or unprivileged user namespaces ({failure})")
    return pid


def require() -> None:
    if not _inside:
        raise RuntimeError("a cluster runs only in a sandbox: see lab.sandbox.run()")


def _enter(main: Callable[[], int | None], failures: int) -> int | None:
    global _inside
    try:
        _unshare()
        linux.die_with_parent()
        if pid := os.fork():  # Only a child is in the new process namespace, as its process 1.
            os.close(failures)
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            return _exit_code(pid)
        linux.die_with_parent()
        _hide_host()
    except OSError as error:
        os.write(failures, str(error).encode())
        return 1
    os.close(failures)
    _inside = True
    return main()


def _unshare() -> None:
    user, group = os.geteuid(), os.getegid()
    namespaces = linux.NEW_NET | linux.NEW_MOUNT | linux.NEW_UTS | linux.NEW_PID
    linux.unshare(namespaces | (linux.NEW_USER if user else 0))
    if user:
        for name, text in {"setgroups": "deny", "uid_map": f"0 {user} 1", "gid_map": f"0 {group} 1"}.items():
            Path("/proc/self", name).write_text(text)


def _hide_host() -> None:
    linux.make_private("/")
    linux.mount("proc", "/proc")
    linux.bring_up_loopback(NODE_ADDRESS, POD_ADDRESS)
    for target, kind in linux.mounts():
        if kind.startswith("cgroup"):
            linux.make_read_only(target)
    for folder in _HIDDEN:
        linux.mount("tmpfs", folder)
    SCRATCH.mkdir()
    for name, value in _TUNABLES.items():
        cover = SCRATCH / name.replace("/", ".")
        cover.write_text(f"{value}\n")
        if Path("/proc/sys", name).exists():
            linux.bind(cover, f"/proc/sys/{name}")


def _exit_with(function: Callable[[], int | None]) -> NoReturn:
    """A forked child must neither return into its parent's code nor wait for gRPC's threads."""
    code = 1
    try:
        code = function() or 0
    except KeyboardInterrupt:
        code = 128 + signal.SIGINT
    except Exception:
        traceback.print_exc()
    finally:
        _flush()
        os._exit(code)


def _exit_code(pid: int) -> int:
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
