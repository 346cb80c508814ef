"""The scheduler's protocol: the types of k8s.io/kube-scheduler/extender/v1, as pkg/scheduler/extender.go sends them."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from nrt_operator.core.values.errors import NrtError, ParseError
from nrt_operator.core.values.shape import fields, integer, mapping, sequence, text
from nrt_operator.extender.binder import Binder, BindingArgs
from nrt_operator.extender.chooser import Chooser
from nrt_operator.extender.judge import Judge
from nrt_operator.extender.preemption import awaits_arrivals, complete_victims
from nrt_operator.live.cluster_state import ClusterState
from nrt_operator.live.node_state import NodeState
from nrt_operator.live.pods import REASON_PREFIX, WatchedPod
from nrt_operator.service.health import Health

READY_SECONDS = 1.0  # How long a request waits for the caches
ARRIVAL_SECONDS = 1.0  # How long a preemption waits, for all its nodes, until their figures cover the pods just bound

Request = Mapping[str, object]
Verb = Callable[[Request], Awaitable[object]]


class NotReadyError(NrtError):
    """The caches are empty or behind."""

    cause = "not_ready"


class _Nodes(NamedTuple):
    names: list[str]
    bodies: list[object] | None  # Sent in place of the names, unless the scheduler has `nodeCacheCapable`


@dataclass
class Verbs:
    """Each verb takes its decoded request and returns its reply. It raises ParseError for a malformed one."""

    cluster: ClusterState
    judge: Judge
    chooser: Chooser
    binder: Binder
    health: Health

    def by_name(self) -> dict[str, Verb]:
        return {"filter": self.filter, "prioritize": self.prioritize, "bind": self.bind, "preempt": self.preempt}

    async def filter(self, request: Request) -> object:
        pod, nodes = self._pod(request), _nodes(request)
        passed, rejected = nodes.names, dict[str, str]()
        if pod.shape:
            await self._require_ready()
            passed, rejected = await self.chooser.filter(pod, pod.shape, nodes.names)
        else:
            self.binder.expect_unpinned(pod.uid)
        # Not FailedNodes, on which default preemption would look for victims, find none, and log an error.
        reply: dict[str, object] = {"FailedAndUnresolvableNodes": rejected}
        if nodes.bodies is None:
            return reply | {"NodeNames": passed}
        by_name = dict(zip(nodes.names, nodes.bodies, strict=True))
        return reply | {"Nodes": {"items": [by_name[name] for name in passed]}}

    async def prioritize(self, request: Request) -> object:
        """A node that is left out scores 0."""
        pod, names = self._pod(request), _nodes(request).names
        if pod.shape is None:
            return []
        await self._require_ready()
        scores = self.chooser.prioritize(pod, pod.shape, names)
        return [{"Host": name, "Score": score} for name, score in zip(names, scores, strict=True) if score]

    async def bind(self, request: Request) -> object:
        args = BindingArgs(*map(text, fields(request, "PodName", "PodNamespace", "PodUID", "Node")))
        if not all(args):
            raise ParseError("PodName, PodNamespace, PodUID and Node must not be empty")
        self.chooser.note_bind(args.uid)
        if not self.binder.is_unpinned(args.uid):
            await self._require_ready()
        await self.binder.bind(args)
        return {}

    async def preempt(self, request: Request) -> object:
        pod, kept = self._pod(request), {}
        if pod.shape:
            await self._require_ready()
        deadline = time.monotonic() + ARRIVAL_SECONDS
        for name, entry in mapping(request.get("NodeNameToMetaVictims") or request.get("NodeNameToVictims")).items():
            victims, state = mapping(entry), self.cluster.nodes.get(name) or NodeState(name)
            uids: list[str] | None = [_uid(victim) for victim in sequence(victims.get("Pods"))]
            if pod.shape:
                while awaits_arrivals(state, uids or (), self.cluster.clock()) and time.monotonic() < deadline:
                    await state.wait_for_change(deadline - time.monotonic())
                uids = complete_victims(self.judge, pod.shape, state, uids or (), self.cluster.clock())
            if uids is not None:
                violations = integer(victims.get("NumPDBViolations", 0))
                kept[name] = {"Pods": [{"UID": uid} for uid in uids], "NumPDBViolations": violations}
        return {"NodeNameToMetaVictims": kept}

    def _pod(self, request: Request) -> WatchedPod:
        try:
            return self.cluster.read_pod(mapping(*fields(request, "Pod")))
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            raise ParseError(f"Pod is not a pod: {error!r}") from error

    async def _require_ready(self) -> None:
        deadline = self.cluster.clock() + READY_SECONDS
        while reasons := self.health.why_not_ready():
            if self.cluster.clock() >= deadline:
                raise NotReadyError(f"{REASON_PREFIX}the extender is not ready: {reasons[0]}")
            await asyncio.sleep(0.02)


def _nodes(request: Request) -> _Nodes:
    if (names := request.get("NodeNames")) is not None:
        if not set(map(type, listed := sequence(names))) <= {str}:
            raise ParseError("NodeNames must be a list of names")
        return _Nodes(listed, None)
    if request.get("Nodes") is None:
        raise ParseError("it has neither NodeNames nor Nodes")
    bodies = sequence(mapping(request["Nodes"]).get("items"))
    return _Nodes([text(*fields(*fields(body, "metadata"), "name")) for body in bodies], bodies)


def _uid(victim: object) -> str:
    """Of a MetaPod, or of a whole Pod."""
    return text(mapping(victim).get("UID") or fields(*fields(victim, "metadata"), "uid")[0])
