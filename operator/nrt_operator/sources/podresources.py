"""Asks the kubelet's podresources API what it can grant and what it has granted."""

import asyncio
import os
from collections.abc import Iterable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import grpc
from google.protobuf.message import DecodeError

from nrt_operator.core.accounting.snapshot import POD_LEVEL, Device, Grant, ListedPod, MemoryBlock
from nrt_operator.core.values.errors import KubeletError
from nrt_operator.core.values.quantity import format_bytes
from nrt_operator.sources import podresources_pb2 as wire

MAX_REPLY_BYTES = 64 * 2**20
MAX_REPLY_ITEMS = 200_000  # Pods, containers, CPUs, blocks, devices and claims
TIMEOUT = 3.0

_SERVICE = "/v1.PodResourcesLister"
_CHANNEL_OPTIONS = [
    ("grpc.default_authority", "localhost"),
    ("grpc.max_receive_message_length", MAX_REPLY_BYTES),
    # A shared connection would stay in its back-off for many seconds after the kubelet has returned.
    ("grpc.use_local_subchannel_pool", 1),
]


class Answers(NamedTuple):
    """The replies to List and to GetAllocatableResources."""

    listed: tuple[ListedPod, ...]
    allocatable: Grant


def kubelet_start_time(socket: Path) -> float:
    """The kubelet replaces its socket at each start. Raises if this process can't use it."""
    try:
        started = socket.stat().st_mtime
        if not os.access(socket, os.W_OK):
            raise PermissionError
    except PermissionError as error:
        raise KubeletError(f"no permission to use the kubelet's socket {socket}; run as UID 0") from error
    except OSError as error:
        raise KubeletError(
            f"no kubelet socket at {socket}; start the kubelet, mount its folder, or set --podresources-socket"
        ) from error
    return started


async def ask_kubelet(socket: Path) -> Answers:
    # Closing the channel also ends a call that hangs in the thread when this task is cancelled.
    with grpc.insecure_channel(f"unix:{socket}", _CHANNEL_OPTIONS) as channel:
        try:
            return await asyncio.to_thread(_ask, channel)
        except grpc.RpcError as error:
            raise KubeletError(_explain(error, socket)) from None
        except DecodeError as error:
            raise KubeletError(f"{socket} doesn't speak the podresources API; check --podresources-socket") from error


def _ask(channel: grpc.Channel) -> Answers:
    def call(method: str) -> bytes:
        stub: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(f"{_SERVICE}/{method}")
        return stub(b"", timeout=TIMEOUT)

    # In this order, a listed pod proves that the managers had started before they gave their totals.
    replies = call("List"), call("GetAllocatableResources")
    pods, totals = wire.ListReply.FromString(replies[0]).pods, wire.AllocatableReply.FromString(replies[1])
    # An item takes a byte at least, so those of ordinary replies needn't be counted.
    if sum(map(len, replies)) > MAX_REPLY_ITEMS and any(n > MAX_REPLY_ITEMS for n in accumulate(_sizes(pods, totals))):
        raise KubeletError(f"the kubelet's replies have more than the limit of {MAX_REPLY_ITEMS:,} items")
    allocatable = Grant(frozenset(totals.cpu_ids), _memory(totals.memory), _devices(totals.devices))
    return Answers(tuple(map(_pod, pods)), allocatable)


def _sizes(pods: Iterable[wire.Pod], totals: wire.AllocatableReply) -> Iterator[int]:
    def granted(part: wire.Container | wire.AllocatableReply) -> Iterator[int]:
        yield 1 + len(part.cpu_ids) + len(part.memory)
        yield from (max(1, len(group.device_ids)) * max(1, len(group.topology.nodes)) for group in part.devices)

    yield from granted(totals)
    for pod in pods:
        yield 1 + len(pod.cpu_ids) + len(pod.memory)
        for container in pod.containers:
            yield from granted(container)
            yield from (max(1, len(claim.devices)) for claim in container.claims)


def _explain(error: grpc.RpcError, socket: Path) -> str:
    code, details = error.code(), error.details() or ""
    if code == grpc.StatusCode.RESOURCE_EXHAUSTED and "larger than max" in details:
        return f"the kubelet's reply is larger than the limit of {format_bytes(MAX_REPLY_BYTES)}B"
    if code == grpc.StatusCode.RESOURCE_EXHAUSTED:
        return "the kubelet's podresources rate limit is used up; look for another client that polls it too fast"
    if code == grpc.StatusCode.DEADLINE_EXCEEDED:
        return f"the kubelet didn't answer on {socket} within {TIMEOUT:g} s; check that it is healthy"
    if code == grpc.StatusCode.UNAVAILABLE and "Permission denied" in details:
        return f"no permission to connect to the kubelet's socket {socket}; check the pod's SELinux type"
    if code == grpc.StatusCode.UNAVAILABLE:
        return f"no kubelet is listening on {socket}; check that it is running"
    return f"the kubelet answered {code.name} on {socket}: {details}"


def _pod(pod: wire.Pod) -> ListedPod:
    grants = {
        container.name: Grant(
            frozenset(container.cpu_ids),
            _memory(container.memory),
            _devices(container.devices),
            _claims(container.claims),
        )
        for container in pod.containers
    }
    if pod.cpu_ids or pod.memory:
        grants[POD_LEVEL] = Grant(frozenset(pod.cpu_ids), _memory(pod.memory))
    return ListedPod((pod.namespace, pod.name), grants)


def _memory(blocks: Iterable[wire.Memory]) -> tuple[MemoryBlock, ...]:
    return tuple(
        sorted(
            MemoryBlock(block.memory_type, block.size, tuple(sorted(node.id for node in block.topology.nodes)))
            for block in blocks
        )
    )


def _devices(groups: Iterable[wire.Devices]) -> frozenset[Device]:
    return frozenset(
        Device(group.resource_name, device_id, node)
        for group in groups
        for node in tuple(numa.id for numa in group.topology.nodes) or (None,)
        for device_id in group.device_ids
    )


def _claims(claims: Iterable[wire.Claim]) -> tuple[str, ...]:
    return tuple(
        sorted(
            f"{claim.claim_name}/{device.driver_name}/{device.pool_name}/{device.device_name}"
            for claim in claims
            for device in claim.devices or [wire.ClaimDevice()]
        )
    )
