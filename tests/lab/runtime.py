"""A container runtime that runs nothing but this project's own image and kube-scheduler's (see image.py).

The name of any other image decides what its container does: `missing` cannot be pulled, `done` exits 0 at once,
`crash` exits 1 at once, `stubborn` takes its whole grace period to stop, and any other runs until
it is stopped or `Runtime.finish` ends it.
"""

import threading
import time
import uuid
from pathlib import Path

import grpc

from . import image, wire
from .proto import cri_pb2 as cri
from .sandbox import POD_ADDRESS

READY, NOT_READY = 0, 1
CREATED, RUNNING, EXITED = 0, 1, 2
EXIT_CODES = {"done": 0, "crash": 1}


def _image(spec) -> str:
    return spec.image.split("/")[-1].split(":")[0]


def _selected(item, wanted) -> bool:
    return (
        wanted.id in ("", item.id)
        and (not wanted.HasField("state") or wanted.state.state == item.state)
        and all(item.labels.get(key) == value for key, value in wanted.labels.items())
    )


def _shared_fields(item) -> dict:
    return {name: getattr(item, name) for name in ("id", "metadata", "state", "created_at", "labels", "annotations")}


class Runtime:
    def __init__(self, socket: Path) -> None:
        self.ready = True  # A kubelet starts its resource managers only once this is true.
        self._dir = socket.parent
        self._lock = threading.Condition()
        self._sandboxes: dict = {}
        self._containers: dict = {}
        self._sandbox_of: dict[str, str] = {}
        self._programs: dict[str, image.Container] = {}
        ignored = (cri.Nothing, lambda _: None)
        runtime = {
            "Version": (cri.Nothing, self._version),
            "Status": (cri.Nothing, self._status),
            "RunPodSandbox": (cri.RunSandbox, self._run_sandbox),
            "StopPodSandbox": (cri.Id, self._stop_sandbox),
            "RemovePodSandbox": (cri.Id, self._remove_sandbox),
            "PodSandboxStatus": (cri.Id, lambda r: cri.SandboxStatus(status=self._sandboxes[r.id])),
            "ListPodSandbox": (cri.ListSandboxes, self._list_sandboxes),
            "CreateContainer": (cri.CreateContainer, self._create),
            "StartContainer": (cri.Id, self._start),
            "StopContainer": (cri.Stop, self._stop),
            "RemoveContainer": (cri.Id, self._remove),
            "ContainerStatus": (cri.Id, lambda r: cri.ContainerStatus(status=self._containers[r.id])),
            "ListContainers": (cri.ListContainers, self._list_containers),
            "UpdateContainerResources": (cri.UpdateLimits, self._update_limits),
            "UpdateRuntimeConfig": ignored,
            "ReopenContainerLog": ignored,
            "ListContainerStats": ignored,
            "ListPodSandboxStats": ignored,
        }
        images = {
            "ImageStatus": (cri.ImageRequest, self._image_status),
            "PullImage": (cri.ImageRequest, self._pull),
            "ImageFsInfo": (cri.Nothing, self._image_fs),
            "ListImages": ignored,
        }
        self._server = wire.serve(
            socket,
            {
                f"runtime.v1.{service}": {name: self._handler(*spec) for name, spec in methods.items()}
                for service, methods in (("RuntimeService", runtime), ("ImageService", images))
            },
        )

    def finish(self, pod: str, code: int = 0) -> None:
        """End every running container of the pod with that exit code."""
        with self._lock:
            for container in self._containers.values():
                if container.labels["io.kubernetes.pod.name"] == pod and container.state == RUNNING:
                    self._exit(container.id, code)

    def program(self, pod: str, container: str) -> image.Container:
        """The process of a container that really runs."""
        with self._lock:
            return {(program.pod, program.name): program for program in self._programs.values()}[pod, container]

    def stop(self) -> None:
        self._server.stop(0).wait()
        with self._lock:
            for container_id in list(self._containers):
                self._exit(container_id, 137)

    def _handler(self, request_type, function) -> grpc.RpcMethodHandler:
        def handle(request, context) -> bytes:
            try:
                with self._lock:
                    self._notice_exits()
                    return wire.encode(function(request))
            except KeyError as missing:
                context.abort(grpc.StatusCode.NOT_FOUND, f"{missing} not found")

        return grpc.unary_unary_rpc_method_handler(handle, request_type.FromString)

    def _version(self, _):
        return cri.Version(version="0.1.0", name="stub", release="1.0.0", api="v1")

    def _status(self, _):
        ready = [cri.Condition(type=kind, status=self.ready) for kind in ("RuntimeReady", "NetworkReady")]
        return cri.Status(status=cri.Conditions(conditions=ready))

    def _run_sandbox(self, request):
        config = request.config
        namespaces = cri.Namespaces(options=config.linux.security.namespace_options)
        sandbox = cri.SandboxDetail(
            id=uuid.uuid4().hex,
            metadata=config.metadata,
            state=READY,
            created_at=time.time_ns(),
            network=cri.Network(ip=POD_ADDRESS),
            linux=cri.SandboxLinux(namespaces=namespaces),
            labels=config.labels,
            annotations=config.annotations,
        )
        self._sandboxes[sandbox.id] = sandbox
        return cri.Id(id=sandbox.id)

    def _stop_sandbox(self, request) -> None:
        if request.id in self._sandboxes:
            self._sandboxes[request.id].state = NOT_READY
        for container, sandbox in self._sandbox_of.items():
            if sandbox == request.id:
                self._exit(container, 137)

    def _remove_sandbox(self, request) -> None:
        self._sandboxes.pop(request.id, None)
        for container in [c for c, sandbox in self._sandbox_of.items() if sandbox == request.id]:
            self._remove(cri.Id(id=container))

    def _list_sandboxes(self, request):
        chosen = [s for s in self._sandboxes.values() if _selected(s, request.filter)]
        return cri.Sandboxes(items=[cri.Sandbox(**_shared_fields(s)) for s in chosen])

    def _create(self, request):
        config = request.config
        container = cri.ContainerDetail(
            id=uuid.uuid4().hex,
            metadata=config.metadata,
            state=CREATED,
            created_at=time.time_ns(),
            image=config.image,
            image_ref=config.image.image,
            labels=config.labels,
            annotations=config.annotations,
            limits=cri.Limits(linux=config.linux.resources),
        )
        # The kubelet deletes `<log_path>*` with the container. Empty, that is its whole working folder.
        container.log_path = f"/var/log/pods/{container.id}.log"
        Path(container.log_path).touch()
        self._containers[container.id] = container
        self._sandbox_of[container.id] = request.sandbox_id
        if _image(config.image) in image.NAMES:
            self._programs[container.id] = image.Container(config)
        return cri.Id(id=container.id)

    def _start(self, request) -> None:
        container = self._containers[request.id]
        container.state, container.started_at = RUNNING, time.time_ns()
        if container.id in self._programs:
            self._programs[container.id].start()
        if _image(container.image) in EXIT_CODES:
            self._exit(container.id, EXIT_CODES[_image(container.image)])

    def _stop(self, request) -> None:
        container = self._containers[request.id]
        if _image(container.image) == "stubborn":
            self._lock.wait_for(lambda: container.state == EXITED, request.timeout)
        program = self._programs.get(request.id)
        self._exit(request.id, program.stop() if program and program.running else 0)

    def _update_limits(self, request) -> None:
        # Appending merges, so an update of the cpuset alone keeps the other limits.
        self._containers[request.id].limits.linux += request.linux

    def _notice_exits(self) -> None:
        for container_id, program in list(self._programs.items()):
            if program.process is not None and not program.running:
                self._exit(container_id, program.process.returncode)

    def _exit(self, container_id: str, code: int) -> None:
        if program := self._programs.pop(container_id, None):
            program.kill()
        container = self._containers.get(container_id)
        if container is not None and container.state != EXITED:
            container.state, container.finished_at = EXITED, time.time_ns()
            container.exit_code, container.reason = code, "Error" if code else "Completed"
            self._lock.notify_all()

    def _remove(self, request) -> None:
        self._containers.pop(request.id, None)
        self._sandbox_of.pop(request.id, None)

    def _list_containers(self, request):
        wanted = request.filter
        return cri.Containers(
            items=[
                cri.Container(
                    sandbox_id=self._sandbox_of[c.id], image=c.image, image_ref=c.image_ref, **_shared_fields(c)
                )
                for c in self._containers.values()
                if _selected(c, wanted) and wanted.sandbox_id in ("", self._sandbox_of[c.id])
            ]
        )

    def _image_status(self, request):
        if _image(request.image) == "missing":
            return None
        return cri.ImageStatus(image=cri.Image(id=request.image.image, size=1, user=cri.User(id=image.USER)))

    def _pull(self, request):
        if _image(request.image) == "missing":
            raise KeyError(request.image.image)
        return cri.Id(id=request.image.image)

    def _image_fs(self, _):
        one = cri.Count(value=1)
        fs = cri.Mountpoint(path=str(self._dir))
        return cri.ImageFs(images=[cri.Usage(timestamp=time.time_ns(), fs=fs, bytes=one, inodes=one)])
