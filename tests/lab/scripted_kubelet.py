"""A podresources socket that says what no kubelet of ours can.

Replies are encoded here by field number, so that a mistake in the agent's .proto file cannot hide.
"""

from collections.abc import Callable, Iterable
from pathlib import Path

import grpc

from . import wire
from .kubelet import POD_RESOURCES


class ScriptedKubelet:
    """`List` answers with `reply`. The totals are by default the real kubelet's."""

    def __init__(self, socket: Path, totals: bytes | None = None) -> None:
        self.socket, self.reply = socket, b""
        self.before_list: Callable[[], None] = lambda: None  # Runs while a scan waits for the answer.
        self.totals = totals or wire.call(POD_RESOURCES, "/v1.PodResourcesLister/GetAllocatableResources")
        methods = {
            "List": grpc.unary_unary_rpc_method_handler(self._list),
            "GetAllocatableResources": grpc.unary_unary_rpc_method_handler(lambda *_: self.totals),
        }
        self._server = wire.serve(socket, {"v1.PodResourcesLister": methods})

    def stop(self) -> None:
        self._server.stop(0).wait()

    def _list(self, *_: object) -> bytes:
        self.before_list()
        return self.reply


def totals(cpus: Iterable[int], memory: Iterable[bytes]) -> bytes:
    """A `GetAllocatableResources` reply."""
    return _packed(2, cpus) + _each(3, memory)


def listed_pod(name: str, *containers: bytes, cpus: Iterable[int] = (), memory: Iterable[bytes] = ()) -> bytes:
    """A `List` reply is any number of these, joined."""
    return _field(
        1, _field(1, name) + _field(2, "default") + _each(3, containers) + _packed(4, cpus) + _each(5, memory)
    )


def listed_container(
    name: str, cpus: Iterable[int] = (), memory: Iterable[bytes] = (), claims: Iterable[bytes] = ()
) -> bytes:
    return _field(1, name) + _packed(3, cpus) + _each(4, memory) + _each(5, claims)


def memory_block(resource: str, size: int, node: int) -> bytes:
    return _field(1, resource) + _field(2, size) + _field(3, _field(1, _field(1, node) if node else b""))


def claim(name: str, driver: str, pool: str, device: str, cdi_name: str = "example.com/gpu=0") -> bytes:
    resource = _field(1, _field(1, cdi_name)) + _field(2, driver) + _field(3, pool) + _field(4, device)
    return _field(2, name) + _field(3, "default") + _field(4, resource + _field(5, "share-0"))


def _field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    data = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _each(number: int, messages: Iterable[bytes]) -> bytes:
    return b"".join(_field(number, message) for message in messages)


def _packed(number: int, values: Iterable[int]) -> bytes:
    data = b"".join(map(_varint, values))
    return _field(number, data) if data else b""


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
