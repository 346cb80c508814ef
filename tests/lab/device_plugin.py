"""A device plugin whose devices can be added, removed and made unhealthy while it runs."""

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

import grpc

from . import wire
from .proto import devices_pb2 as api

SOCKETS = Path("/var/lib/kubelet/device-plugins")


class DevicePlugin:
    def __init__(self, resource: str, devices: Mapping[str, Sequence[int]]) -> None:
        """`devices` maps a device id to its NUMA nodes; no node means no topology."""
        self.resource = resource
        self.devices = dict(devices)
        self.unhealthy: set[str] = set()
        self._changed = threading.Condition()
        self._revision = 0
        self._server: grpc.Server | None = None

    def register(self) -> None:
        """Call again after a kubelet restart, as a real plugin would."""
        self.stop()
        socket = SOCKETS / f"{self.resource.replace('/', '-')}.sock"
        methods = {
            "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
            "ListAndWatch": grpc.unary_stream_rpc_method_handler(self._watch, None, wire.encode),
            "Allocate": grpc.unary_unary_rpc_method_handler(self._allocate, api.PerContainer.FromString, wire.encode),
        }
        self._server = wire.serve(socket, {"v1beta1.DevicePlugin": methods})
        request = api.Register(version="v1beta1", endpoint=socket.name, resource_name=self.resource)
        wire.call(SOCKETS / "kubelet.sock", "/v1beta1.Registration/Register", wire.encode(request))

    def announce(self) -> None:
        """Tell the kubelet about changes made to `devices` or `unhealthy`."""
        with self._changed:
            self._revision += 1
            self._changed.notify_all()

    def stop(self) -> None:
        if self._server:
            self._server.stop(0).wait()

    def _watch(self, _request, context):
        sent = None
        while context.is_active():
            with self._changed:
                if sent == self._revision:
                    self._changed.wait(0.5)
                    continue
                sent = self._revision
            yield api.Devices(devices=[self._device(name) for name in self.devices])

    def _device(self, name: str):
        nodes = [api.Numa(id=node) for node in self.devices[name]]
        return api.Device(
            id=name,
            health="Unhealthy" if name in self.unhealthy else "Healthy",
            topology=api.Topology(nodes=nodes) if nodes else None,
        )

    def _allocate(self, request, _context):
        return api.PerContainer(containers=[api.Nothing() for _ in request.containers])
