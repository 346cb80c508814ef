"""Asks the kubelet's podresources API what it can grant and what it has granted."""

import asyncio
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import grpc
from google.protobuf.message import DecodeError

from nrt_operator.core.accounting.device_set import NO_DEVICES, Device, DeviceSet
from nrt_operator.core.accounting.snapshot import POD_LEVEL, Grant, ListedPod, MemoryBlock
from nrt_operator.core.values.errors import KubeletDownError, KubeletError, OverLimitError
from nrt_operator.core.values.quantity import format_bytes
from nrt_operator.sources import podresources_pb2 as wire
from nrt_operator.sources.allocator import LARGE_BYTES, release_freed_memory
from nrt_operator.sources.device_memo import DeviceMemo

MAX_REPLY_BYTES = 32 * 2**20
MAX_REPLY_DEVICES = 300_000  # A device counts once for each NUMA node that it is on.
MAX_REPLY_ITEMS = 200_000  # Pods, containers, CPUs, blocks and claims
TIMEOUT = 3.0
TIMEOUT_PER_DEVICE = 50e-6  # The kubelet builds a message for each.

_SERVICE = "/v1.PodResourcesLister"
_TOTALS = "GetAllocatableResources"
_CHANNEL_OPTIONS = [
    ("grpc.default_authority", "localhost"),
    ("grpc.max_receive_message_length", MAX_REPLY_BYTES),
    # A shared connection would stay in its back-off for many seconds after the kubelet has returned.
    ("grpc.use_local_subchannel_pool", 1),
]

T = TypeVar("T")
_Call = Callable[[str], bytes]  # From a method's name to its reply


class Answers(NamedTuple):
    """The replies to List and to GetAllocatableResources."""

    listed: tuple[ListedPod, ...]
    allocatable: Grant


def kubelet_start_time(socket: Path) -> float:
    """When the kubelet made its socket, as it does at each start. Raises if this process can't use it."""
    try:
        started = socket.stat().st_mtime
        if not os.access(socket, os.W_OK):
            raise PermissionError
    except PermissionError as error:
        raise KubeletError(f"no permission to use the kubelet's socket {socket}; run as UID 0") from error
    except OSError as error:
        raise KubeletDownError(
            f"no kubelet socket at {socket}; start the kubelet, mount its folder, or set --podresources-socket"
        ) from error
    return started


class PodResources:
    """A client of one kubelet's socket."""

    def __init__(self, socket: Path) -> None:
        self.totals_bytes: int | None = None  # The size of the last allocatable reply, if it had devices
        self.turn = asyncio.Lock()  # A poll and a scan of a large node would together need too much memory.
        self._socket, self._timeout = socket, TIMEOUT
        self._memo = DeviceMemo()
        self._is_large = False

    async def ask(self, expected_devices: int = 0) -> Answers:
        self._timeout = TIMEOUT + TIMEOUT_PER_DEVICE * min(expected_devices, MAX_REPLY_DEVICES)
        self.totals_bytes = None
        return await self._in_thread(self._ask)

    async def have_devices_changed(self) -> bool:
        """Whether the allocatable reply has another size than at the last `ask`, as it has once a plugin is gone."""
        async with self.turn:
            size = await self._in_thread(lambda call: len(call(_TOTALS)))
        return self.totals_bytes not in (None, size)

    async def wait_until_closed(self) -> None:
        """Holds an idle connection until it is closed: when the kubelet ends, or after two minutes. Raises OSError."""
        reader, writer = await asyncio.open_unix_connection(self._socket)
        with closing(writer), suppress(ConnectionError):
            await reader.read()

    async def _in_thread(self, work: Callable[[_Call], T]) -> T:
        # Closing the channel also ends a call that hangs in the thread when this task is cancelled.
        with grpc.insecure_channel(f"unix:{self._socket}", _CHANNEL_OPTIONS) as channel:

            def call(method: str) -> bytes:
                stub: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(f"{_SERVICE}/{method}")
                self._release_if_large()
                reply = stub(b"", timeout=self._timeout)
                self._is_large |= len(reply) > LARGE_BYTES
                self._release_if_large()
                return reply

            try:
                return await asyncio.to_thread(work, call)
            except grpc.RpcError as error:
                raise self._explain(error) from None
            except DecodeError as error:
                message = f"{self._socket} doesn't speak the podresources API; check --podresources-socket"
                raise KubeletError(message) from error

    def _ask(self, call: _Call) -> Answers:
        """In this order, a listed pod proves that the managers had started before they gave their totals."""
        self._memo.begin_report()
        answers = Answers(self._list(call), self._totals(call))
        self._release_if_large()
        return answers

    def _release_if_large(self) -> None:
        """Gives back what each step freed. The next may run in another thread, which would not reuse it."""
        if self._is_large:
            release_freed_memory()

    def _list(self, call: _Call) -> tuple[ListedPod, ...]:
        data = call("List")
        pods = wire.ListReply.FromString(data).pods
        if len(data) > MAX_REPLY_ITEMS:  # An item takes a byte at least, so ordinary replies needn't be counted.
            _check_size(len(pods) + sum(map(_items, pods)), MAX_REPLY_ITEMS, "items")
            devices = sum(len(container.devices) for pod in pods for container in pod.containers)
            _check_size(devices, MAX_REPLY_DEVICES, "devices")
        del data
        return tuple(map(self._pod, pods))

    def _totals(self, call: _Call) -> Grant:
        data = call(_TOTALS)
        totals, size = wire.AllocatableReply.FromString(data), len(data)
        del data
        _check_size(len(totals.cpu_ids) + len(totals.memory), MAX_REPLY_ITEMS, "items")
        allocatable = Grant(frozenset(totals.cpu_ids), _memory(totals.memory), self._devices(totals.devices))
        self.totals_bytes = size if allocatable.devices else None
        return allocatable

    def _pod(self, pod: wire.Pod) -> ListedPod:
        grants = {
            container.name: Grant(
                frozenset(container.cpu_ids),
                _memory(container.memory),
                self._devices(container.devices),
                _claims(container.claims),
            )
            for container in pod.containers
        }
        if pod.cpu_ids or pod.memory:
            grants[POD_LEVEL] = Grant(frozenset(pod.cpu_ids), _memory(pod.memory))
        return ListedPod((pod.namespace, pod.name), grants)

    def _devices(self, entries: Collection[bytes]) -> DeviceSet:
        _check_size(len(entries), MAX_REPLY_DEVICES, "devices")
        return self._memo.get(entries, lambda: DeviceSet.of(_decode_devices(entries))) if entries else NO_DEVICES

    def _explain(self, error: grpc.RpcError) -> KubeletError:
        code, details, socket = error.code(), error.details() or "", self._socket
        if code == grpc.StatusCode.RESOURCE_EXHAUSTED and "larger than max" in details:
            return OverLimitError(f"the kubelet's reply is larger than the limit of {format_bytes(MAX_REPLY_BYTES)}B")
        if code == grpc.StatusCode.RESOURCE_EXHAUSTED:
            return KubeletError(
                "the kubelet's podresources rate limit is used up; look for another client that polls it too fast"
            )
        if code == grpc.StatusCode.DEADLINE_EXCEEDED:
            return KubeletDownError(
                f"the kubelet didn't answer on {socket} within {self._timeout:.0f} s; check that it is healthy"
            )
        if code == grpc.StatusCode.UNAVAILABLE and "Permission denied" in details:
            return KubeletError(
                f"no permission to connect to the kubelet's socket {socket}; check the pod's SELinux type"
            )
        if code == grpc.StatusCode.UNAVAILABLE:
            return KubeletDownError(f"no kubelet is listening on {socket}; check that it is running")
        return KubeletError(f"the kubelet answered {code.name} on {socket}: {details}")


def _check_size(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise OverLimitError(f"the kubelet's reply has more than the limit of {limit:,} {what}")


def _items(pod: wire.Pod) -> int:
    count = len(pod.cpu_ids) + len(pod.memory) + len(pod.containers)
    for container in pod.containers:
        count += len(container.cpu_ids) + len(container.memory)
        count += sum(max(1, len(claim.devices)) for claim in container.claims)
    return count


def _decode_devices(entries: Iterable[bytes]) -> Iterator[Device]:
    count = 0
    for entry in map(wire.Devices.FromString, entries):
        nodes: list[int | None] = [numa.id for numa in entry.topology.nodes] or [None]
        resource, ids = entry.resource_name, entry.device_ids
        count += len(nodes) * len(ids)
        _check_size(count, MAX_REPLY_DEVICES, "devices")
        for node in nodes:
            for id_ in ids:
                yield Device(resource, id_, node)


def _memory(blocks: Iterable[wire.Memory]) -> tuple[MemoryBlock, ...]:
    return tuple(
        sorted(
            MemoryBlock(block.memory_type, block.size, tuple(sorted(node.id for node in block.topology.nodes)))
            for block in blocks
        )
    )


def _claims(claims: Iterable[wire.Claim]) -> tuple[str, ...]:
    return tuple(
        sorted(
            f"{claim.claim_name}/{device.driver_name}/{device.pool_name}/{device.device_name}"
            for claim in claims
            for device in claim.devices or [wire.ClaimDevice()]
        )
    )
