"""The `podPortions` attribute: what each pod would give back if it ended. `docs/accounting.md` has the format.

Preemption depends on it, so it is never cut. It stays small because it has counts in place of ids, and alike pods share
one entry.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import filterfalse
from typing import NamedTuple

from nrt_operator.core.accounting.device_set import Device, DeviceSet
from nrt_operator.core.accounting.figures import Account
from nrt_operator.core.accounting.pod_cache import PodCaches
from nrt_operator.core.accounting.snapshot import Grants, Machine, Snapshot
from nrt_operator.core.topology.coverage import TOKEN_DIGITS, pod_token
from nrt_operator.core.values.errors import ParseError, quote
from nrt_operator.core.values.names import CPU

PORTIONS_PREFIX = "v1:"
_AMOUNT = re.compile(r"([^@,;:=]+)@(-|\d{1,4}(?:\+\d{1,4})*)=(\d{1,20})", re.ASCII)
_MEMORY_PLACE = re.compile(r"[:;,](?:memory|hugepages-\w+)@(\d{1,4}(?:\+\d{1,4})*)=", re.ASCII)
_TOKENS = re.compile(f"(?:[0-9a-f]{{{TOKEN_DIGITS}}})+")


class Portion(NamedTuple):
    """What one pod holds of one resource in one place."""

    pod: str  # `namespace/name`, or empty if it isn't known
    resource: str
    zones: tuple[int, ...]  # By position. Several for memory in a group, and none for a device without topology.
    amount: int  # Whole CPUs, bytes or devices
    lasting: bool = True  # False for memory that only an init container needs


def encode_portions(snapshot: Snapshot, account: Account, resources: Sequence[str], caches: PodCaches) -> str:
    """Covers the resources that the zones list. An unhealthy device is left out, since nobody would get it."""
    holdings, alike, unhealthy = account.holdings, defaultdict(list), _unhealthy(snapshot, account)
    calls = ((holding.key, (holding.grants, snapshot.machine, resources, unhealthy)) for holding in holdings)
    for holding, amounts in zip(holdings, caches.map(_encode_grants, calls), strict=True):
        if amounts:
            alike[amounts].append(pod_token(holding.pod.uid if holding.pod else "/".join(holding.key)))
    return PORTIONS_PREFIX + ";".join(
        f"{amounts}:{''.join(sorted(tokens))}" for amounts, tokens in sorted(alike.items())
    )


def decode_portions(text: str, pods: Mapping[str, str], zone_count: int) -> Sequence[Portion]:
    """Reads the attribute. `pods` has each pod's name by its token."""
    damaged = ParseError(f"podPortions is {quote(text)}, which is damaged or of a later format; upgrade nrt")
    if not text.startswith(PORTIONS_PREFIX):
        raise damaged
    portions = []
    for entry in filter(None, text.removeprefix(PORTIONS_PREFIX).split(";")):
        amounts, _, tokens = entry.partition(":")
        holders = [pods.get(tokens[at : at + TOKEN_DIGITS], "") for at in range(0, len(tokens), TOKEN_DIGITS)]
        for match in map(_AMOUNT.fullmatch, amounts.split(",")):
            zones = tuple(map(int, re.findall(r"\d+", match[2]))) if match else ()
            if not (match and _TOKENS.fullmatch(tokens)) or any(zone >= zone_count for zone in zones):
                raise damaged
            portions += [Portion(pod, match[1], zones, int(match[3])) for pod in holders]
    return portions


def zones_with_memory(text: str) -> set[int]:
    """Gives the zones in which some pod has a block of memory or hugepages, without reading the rest."""
    return {int(zone) for zones in _MEMORY_PLACE.findall(text) for zone in zones.split("+")}


def _unhealthy(snapshot: Snapshot, account: Account) -> set[Device]:
    """Finds the held devices that are unhealthy."""
    ailing = {
        name for name, groups in account.device_groups.items() if any(each.known > each.healthy for each in groups)
    }
    if not ailing:
        return set()
    grants = (grant for holding in account.holdings for grant in holding.grants.values())
    held = DeviceSet.join(part for grant in grants for part in grant.devices.parts if part.resource in ailing)
    return set(held).difference(snapshot.allocatable.devices)


def _encode_grants(grants: Grants, machine: Machine, resources: Sequence[str], unhealthy: Set[Device]) -> str:
    amounts = Counter[tuple[str, str]]()
    for resource, nodes, amount in _parts(grants, machine, resources, unhealthy):
        zones = sorted(machine.zone_of_node[node] for node in nodes if node in machine.zone_of_node)
        amounts[resource, "+".join(map(str, zones)) or "-"] += amount
    return ",".join(f"{name}@{zones}={size}" for (name, zones), size in sorted(amounts.items()) if name in resources)


def _parts(
    grants: Grants, machine: Machine, resources: Sequence[str], unhealthy: Set[Device]
) -> Iterator[tuple[str, Iterable[int | None], int]]:
    """Lists resources, NUMA nodes and amounts. What containers hand on to each other counts once."""
    for cpu in {cpu for grant in grants.values() for cpu in grant.cpus}:
        yield CPU, [machine.node_of_cpu.get(cpu)], 1
    for grant in grants.values():
        yield from ((block.resource, block.nodes, block.size) for block in grant.memory)
    devices = DeviceSet.join(
        part for grant in grants.values() for part in grant.devices.parts if part.resource in resources
    )
    if not unhealthy and len(devices.parts) == len(devices.resources):  # Then the ids, which can be many, don't matter.
        yield from ((part.resource, [part.node], part.size) for part in devices.parts)
        return
    nodes = defaultdict(set)
    for device in filterfalse(unhealthy.__contains__, devices):
        nodes[device.resource, device.id].add(device.node)
    yield from ((resource, found, 1) for (resource, _), found in nodes.items())
