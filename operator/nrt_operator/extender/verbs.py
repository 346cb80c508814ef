"""The scheduler's protocol: the types of k8s.io/kube-scheduler/extender/v1, as pkg/scheduler/extender.go sends them."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nrt_operator.core.values.errors import NrtError, ParseError
from nrt_operator.core.values.names import REASON_PREFIX
from nrt_operator.core.values.shape import fields, integer, mapping, sequence, text
from nrt_operator.extender.binder import Binder, BindingArgs
from nrt_operator.extender.chooser import Chooser
from nrt_operator.extender.preemptor import Preemptor
from nrt_operator.live.cluster_state import ClusterState
from nrt_operator.live.pods import WatchedPod
from nrt_operator.service.health import Health

READY_SECONDS = 1.0  # How long a request waits for the caches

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
    chooser: Chooser
    preemptor: Preemptor
    binder: Binder
    health: Health

    def by_name(self) -> dict[str, Verb]:
        return {"filter": self.filter, "prioritize": self.prioritize, "bind": self.bind, "preempt": self.preempt}

    async def filter(self, request: Request) -> object:
        pod, nodes = self._pod(request), _nodes(request)
        passed: Sequence[str] = nodes.names
        rejected: dict[str, str] = {}
        if pod.pinned:
            await self._require_ready()
            passed, rejected = await self.chooser.filter(pod, nodes.names)
        else:
            self.binder.expect_unpinned(pod.uid)
        # On a node in FailedNodes, default preemption would look for victims, find none, and log an error. But the
        # scheduler keeps a nomination only if its node is there.
        nominated = {pod.nominated: rejected.pop(pod.nominated)} if pod.nominated in rejected else {}
        reply: dict[str, object] = {"FailedNodes": nominated, "FailedAndUnresolvableNodes": rejected}
        if nodes.bodies is None:
            return reply | {"NodeNames": passed}
        by_name = dict(zip(nodes.names, nodes.bodies, strict=True))
        return reply | {"Nodes": {"items": [by_name[name] for name in passed]}}

    async def prioritize(self, request: Request) -> object:
        """Scores the nodes. One that is left out of the reply gets 0."""
        pod, names = self._pod(request), _nodes(request).names
        if not pod.pinned:
            return []
        await self._require_ready()
        scores = await self.chooser.prioritize(pod, names)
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
        """Keeps only the best node, so that the room there is known to be taken before the next pod preempts."""
        pod, offers, violations = self._pod(request), {}, {}
        for name, entry in mapping(request.get("NodeNameToMetaVictims") or request.get("NodeNameToVictims")).items():
            offers[text(name)] = [_uid(victim) for victim in sequence(mapping(entry).get("Pods"))]
            violations[name] = integer(mapping(entry).get("NumPDBViolations", 0))
        if pod.pinned:
            offers = {name: uids for name, uids in offers.items() if uids}
            try:
                await self._require_ready()
                plan = await self.preemptor.review(pod, offers)
            except NrtError:
                self.preemptor.postpone(pod, offers)
                raise
            # The scheduler takes no empty list, and does no harm to a pod that is leaving already.
            offers = {plan.node: [each.uid for each in plan.victims or plan.leaving]} if plan else {}
            violations = {plan.node: plan.cost.violations} if plan else {}
        return {
            "NodeNameToMetaVictims": {
                name: {"Pods": [{"UID": uid} for uid in uids], "NumPDBViolations": violations[name]}
                for name, uids in offers.items()
            }
        }

    def _pod(self, request: Request) -> WatchedPod:
        try:
            return self.cluster.read_pod(mapping(*fields(request, "Pod")))
        except (LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
            raise ParseError(f"Pod is not a pod: {error!r}") from error

    async def _require_ready(self) -> None:
        deadline = self.cluster.clock() + READY_SECONDS
        while reasons := self.health.why_not_ready():
            if self.cluster.clock() >= deadline:
                raise NotReadyError(f"{REASON_PREFIX}the extender is not ready: {reasons[0]}")
            await asyncio.sleep(0.02)


def _nodes(request: Request) -> _Nodes:
    if (names := request.get("NodeNames")) is not None:
        try:
            "".join(sequence(names)).encode()  # The quickest check of thousands of names
        except (TypeError, ValueError) as error:
            raise ParseError("NodeNames must be a list of names") from error
        return _Nodes(sequence(names), None)
    if request.get("Nodes") is None:
        raise ParseError("it has neither NodeNames nor Nodes")
    bodies = sequence(mapping(request["Nodes"]).get("items"))
    return _Nodes([text(*fields(*fields(body, "metadata"), "name")) for body in bodies], bodies)


def _uid(victim: object) -> str:
    """Reads the UID of a MetaPod, or of a whole Pod."""
    return text(mapping(victim).get("UID") or fields(*fields(victim, "metadata"), "uid")[0])
