"""The system calls behind `unshare`, `mount` and `ip`, so that none of those programs has to be installed."""

import ctypes
import fcntl
import os
import signal
import socket
import struct
from pathlib import Path

NEW_MOUNT, NEW_UTS, NEW_USER, NEW_PID, NEW_NET = 0x20000, 0x4000000, 0x10000000, 0x20000000, 0x40000000
_MS_RDONLY, _MS_REMOUNT, _MS_BIND, _MS_REC = 0x1, 0x20, 0x1000, 0x4000
_MS_PRIVATE, _MS_SLAVE = 0x40000, 0x80000
_MNT_DETACH = 2
_PR_SET_PDEATHSIG, _PR_CAPBSET_DROP, _PR_SET_NO_NEW_PRIVS = 1, 24, 38
_SIOCSIFFLAGS, _SIOCSIFADDR, _SIOCSIFNETMASK, _IFF_UP = 0x8914, 0x8916, 0x891C, 0x1
_RESTRICTIONS = os.ST_NOSUID | 0x4 | 0x8  # nosuid, nodev and noexec have the same bits in statvfs and mount.

_libc = ctypes.CDLL(None, use_errno=True)


def unshare(namespaces: int) -> None:
    _check("unshare", _libc.unshare(namespaces))


def die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def drop_capabilities() -> None:
    """The next program that this process executes gets no capability, even as root."""
    for capability in range(int(Path("/proc/sys/kernel/cap_last_cap").read_text()) + 1):
        _prctl(_PR_CAPBSET_DROP, capability)
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)


def make_private(target: Path | str) -> None:
    """No mount at or below the target passes to or from another namespace."""
    _mount("none", target, "", _MS_REC | _MS_PRIVATE)


def make_follower(target: Path | str) -> None:
    """Mounts at or below the target arrive from the parent namespace, and none go back."""
    _mount("none", target, "", _MS_REC | _MS_SLAVE)


def mount(kind: str, target: Path | str) -> None:
    _mount(kind, target, kind, _RESTRICTIONS if kind == "proc" else 0)


def bind(source: Path | str, target: Path | str) -> None:
    _mount(source, target, "", _MS_BIND | _MS_REC)


def make_read_only(target: Path | str) -> None:
    kept = os.statvfs(target).f_flag & _RESTRICTIONS  # A user namespace may not lift them.
    _mount("none", target, "", _MS_REMOUNT | _MS_BIND | _MS_RDONLY | kept)


def unmount(target: Path | str) -> None:
    _check(f"umount {target}", _libc.umount2(os.fsencode(target), _MNT_DETACH))


def mounts() -> list[tuple[Path, str]]:
    """Each mount point and its file system type, oldest first."""
    rows = map(str.split, Path("/proc/self/mounts").read_text().splitlines())
    return [(Path(target), kind) for _, target, kind, *_ in rows]


def bring_up_loopback(*further_addresses: str) -> None:
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
        for number, address in enumerate(further_addresses):
            for request, value in ((_SIOCSIFADDR, address), (_SIOCSIFNETMASK, "255.255.255.255")):
                alias = f"lo:{number}".encode()
                fcntl.ioctl(handle, request, struct.pack("16sH2x4s16x", alias, socket.AF_INET, socket.inet_aton(value)))


def _mount(source: Path | str, target: Path | str, kind: str, flags: int) -> None:
    result = _libc.mount(os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), None)
    _check(f"mount {target}", result)


def _prctl(option: int, value: int) -> None:
    _check("prctl", _libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def _check(call: str, result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), f"{call}: {os.strerror(ctypes.get_errno())}")
