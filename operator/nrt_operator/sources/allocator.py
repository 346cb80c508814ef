"""Keeps the C allocator from holding on to the memory that a large node's reports took."""

import ctypes

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From <malloc.h>
LARGE_BYTES = 2**20


def release_freed_memory() -> None:
    """Has glibc give freed memory back to the kernel now, and each large buffer from now on.

    Left alone, it raises its thresholds to the largest buffer so far, and keeps several of those for each thread.
    """
    libc = ctypes.CDLL(None)
    if hasattr(libc, "malloc_trim"):
        libc.mallopt(_M_MMAP_THRESHOLD, LARGE_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, LARGE_BYTES)
        libc.malloc_trim(0)
