"""What the guest's kernel has really given each container."""

import re
from typing import NamedTuple

from .guest import Guest

_FILES = ("cpuset.cpus.effective", "cpuset.mems.effective", "memory.max", "hugetlb.2MB.max")


class Cgroup(NamedTuple):
    """A container's CPUs, NUMA nodes and limits. A limit is None where there is none."""

    cpus: frozenset[int]
    nodes: frozenset[int]
    memory: int | None
    hugepages: int | None


def ids(text: str) -> frozenset[int]:
    """Parsed here, so that a mistake in the agent's own parser cannot hide."""
    ranges = [part.split("-") for part in text.split(",") if part]
    return frozenset(number for ends in ranges for number in range(int(ends[0]), int(ends[-1]) + 1))


def read_cgroups(guest: Guest) -> dict[str, Cgroup]:
    """By container id."""
    script = f"shopt -s globstar; grep -sH '' /sys/fs/cgroup/kubepods/**/{{{','.join(_FILES)}}}"
    lines = re.findall(r"/([0-9a-f]{64})/([\w.]+):(.*)", guest.run(script, check=False).stdout)
    files = {(container, name): text for container, name, text in lines}
    cgroups = {}
    for container in {container for container, _ in files}:
        cpus, nodes, *limits = (files[container, name] for name in _FILES)
        cgroups[container] = Cgroup(ids(cpus), ids(nodes), *(None if text == "max" else int(text) for text in limits))
    return cgroups
