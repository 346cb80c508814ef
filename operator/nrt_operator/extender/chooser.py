"""The filter and prioritize verbs."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from nrt_operator.extender.judge import Answer, Grade, Judge
from nrt_operator.extender.waker import Waker
from nrt_operator.live.cluster_state import ClusterState
from nrt_operator.live.pods import Shape, WatchedPod

MAX_SCORE = 10
BIND_SECONDS = 0.05  # How long after one pod has passed the next filter waits to learn where it went
RELEASE_SECONDS = 0.3  # How long after a pod's end a filter waits for the figures, rather than reject every node
CROWD_SECONDS = 1.0
MAX_QUEUED = 4  # Binds that wait on one node


class _Passed(NamedTuple):
    """The nodes that a filter has passed. The scheduler's next request is to score just those."""

    uid: str
    nodes: Sequence[str]
    answers: Sequence[Answer]
    bind_due: float


class Chooser:
    """Tells the scheduler which nodes would admit a pod, and which of those are best."""

    def __init__(self, cluster: ClusterState, judge: Judge, waker: Waker, strategy: str) -> None:
        self._cluster, self._judge, self._waker, self._packs = cluster, judge, waker, strategy == "pack"
        self._last: _Passed | None = None
        self._bind_came = asyncio.Event()
        self._busy: set[str] = set()  # Nodes with a crowd of binds, or with room about to appear
        cluster.on_node.append(lambda state: self._note_busy(state.name))

    def note_bind(self, uid: str) -> None:
        if self._last and self._last.uid == uid:
            self._last = None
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
            kept = [answer for answer in answers if answer.rejection is None]
            if len(kept) > len(passed):  # Some were left out as crowded.
                kept = self._judge.answers(pod, shape, passed)
            self._last = _Passed(pod.uid, passed, kept, self._cluster.clock() + BIND_SECONDS)
        else:
            timed = [name for name, answer in zip(nodes, answers, strict=True) if answer.is_timed]
            self._waker.note_rejected(pod, nodes, timed)
        return passed, {name: answer.rejection for name, answer in zip(nodes, answers, strict=True) if answer.rejection}

    def prioritize(self, pod: WatchedPod, shape: Shape, nodes: Sequence[str]) -> list[int]:
        last = self._last
        just_filtered = last and last.uid == pod.uid and last.nodes == nodes and self._cluster.clock() < last.bind_due
        answers = last.answers if last and just_filtered else self._judge.answers(pod, shape, nodes)
        return score(answers, packs=self._packs)

    async def _wait_for_last_bind(self) -> None:
        if self._last:
            self._bind_came.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(self._last.bind_due - self._cluster.clock()):
                    await self._bind_came.wait()
            self._last = None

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
    fullnesses: dict[Grade, list[float]] = {grade: [] for grade in Grade}
    for rejection, grade, fullness, _ in answers:
        if rejection is None:
            fullnesses[grade].append(fullness)
    grades = [grade for grade in Grade if fullnesses[grade]]
    width = MAX_SCORE / (2 * len(grades) - 1) if grades else 0
    bases, slopes = {}, {}  # The score at a fullness of zero, and how it rises
    for position, grade in enumerate(grades):
        worst, best = sorted((min(fullnesses[grade]), max(fullnesses[grade])), reverse=not packs)
        slopes[grade] = width / (best - worst) if best != worst else 0
        bases[grade] = 2 * position * width - slopes[grade] * worst
    return [
        0 if rejection else round(bases[grade] + slopes[grade] * fullness) for rejection, grade, fullness, _ in answers
    ]
