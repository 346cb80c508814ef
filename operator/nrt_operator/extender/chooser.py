"""The filter and prioritize verbs."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from nrt_operator.extender.cluster_state import ClusterState
from nrt_operator.extender.judge import Answer, Grade, Judge
from nrt_operator.extender.pods import Shape, WatchedPod
from nrt_operator.extender.waker import Waker

MAX_SCORE = 10
BIND_SECONDS = 0.05  # How long after one pod has passed the next filter waits to learn where it went
RELEASE_SECONDS = 0.3  # How long after a pod's end a filter waits for the figures, rather than reject every node
CROWD_SECONDS = 1.0
MAX_QUEUED = 4  # Binds that wait on one node


class Chooser:
    """Tells the scheduler which nodes would admit a pod, and which of those are best."""

    def __init__(self, cluster: ClusterState, judge: Judge, waker: Waker, strategy: str) -> None:
        self._cluster, self._judge, self._waker, self._packs = cluster, judge, waker, strategy == "pack"
        self._last_passed: str | None = None
        self._bind_due = 0.0
        self._bind_came = asyncio.Event()
        self._busy: set[str] = set()  # Nodes with a crowd of binds, or with room about to appear
        cluster.on_node.append(lambda state: self._note_busy(state.name))

    def note_bind(self, uid: str) -> None:
        if uid == self._last_passed:
            self._last_passed = None
            self._bind_came.set()

    async def filter(self, pod: WatchedPod, shape: Shape, nodes: Sequence[str]) -> tuple[list[str], dict[str, str]]:
        """The nodes that pass, and the reason for each that is rejected.

        A short wait here is cheaper than a rejection or a failed bind, which costs the pod a back-off of 1 to 10 s.
        """
        await self._wait_for_last_bind()
        began = self._cluster.clock()
        while True:
            answers = self._judge.answers(pod, shape, nodes)
            passed = [name for name, answer in zip(nodes, answers, strict=True) if answer.rejection is None]
            busy = [self._cluster.nodes[name] for name in self._busy.intersection(nodes)] if self._busy else []
            crowded = {state.name for state in busy if len(state.queued) >= MAX_QUEUED}
            if uncrowded := [name for name in passed if name not in crowded] if crowded else passed:
                passed = uncrowded
                break
            now, releases = self._cluster.clock(), (state.departed_since for state in busy)
            last_release = min(began, max(filter(None, releases), default=-CROWD_SECONDS + began))
            if now >= (began + CROWD_SECONDS if passed else last_release + RELEASE_SECONDS):
                break
            await asyncio.sleep(0.005)
        if passed:
            self._waker.note_passed(pod.uid)
            self._last_passed, self._bind_due = pod.uid, self._cluster.clock() + BIND_SECONDS
        else:
            timed = [name for name, answer in zip(nodes, answers, strict=True) if answer.is_timed]
            self._waker.note_rejected(pod, nodes, timed)
        return passed, {name: answer.rejection for name, answer in zip(nodes, answers, strict=True) if answer.rejection}

    def prioritize(self, pod: WatchedPod, shape: Shape, nodes: Sequence[str]) -> list[int]:
        return score(self._judge.answers(pod, shape, nodes), packs=self._packs)

    async def _wait_for_last_bind(self) -> None:
        if self._last_passed:
            self._bind_came.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(self._bind_due - self._cluster.clock()):
                    await self._bind_came.wait()
            self._last_passed = None

    def _note_busy(self, name: str) -> None:
        state = self._cluster.nodes.get(name)
        if state and (len(state.queued) >= MAX_QUEUED or state.departed_since is not None):
            self._busy.add(name)
        else:
            self._busy.discard(name)


def score(answers: Sequence[Answer], *, packs: bool) -> list[int]:
    """Each grade that occurs gets a band of its own, and the strategy orders the nodes within it.

    The bands fill the whole range, or the scheduler's own preference for empty nodes would outweigh packing.
    """
    passed = [answer for answer in answers if answer.rejection is None]
    grades = sorted({answer.grade for answer in passed})
    width = MAX_SCORE / (2 * len(grades) - 1) if grades else 0
    scales: dict[Grade, tuple[float, float]] = {}  # The score at a fullness of zero, and its slope
    for position, grade in enumerate(grades):
        fullness = [answer.fullness for answer in passed if answer.grade is grade]
        worst, best = sorted((min(fullness), max(fullness)), reverse=not packs)
        slope = width / (best - worst) if best != worst else 0
        scales[grade] = 2 * position * width - slope * worst, slope
    return [
        0 if answer.rejection else round(scales[answer.grade][0] + scales[answer.grade][1] * answer.fullness)
        for answer in answers
    ]
