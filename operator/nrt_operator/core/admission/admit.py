"""Whether a kubelet's resource managers would admit a pod, and the states that it could leave them in."""

import sys
from collections.abc import Sequence
from functools import lru_cache

from nrt_operator.core.accounting.feature_gates import POD_LEVEL_RESOURCES
from nrt_operator.core.accounting.pods import Pod
from nrt_operator.core.admission.budget import STEPS_PER_ANSWER, Budget
from nrt_operator.core.admission.fit import Fit, cant_tell
from nrt_operator.core.admission.kubelet import Kubelet
from nrt_operator.core.admission.refusals import NO_POD_LEVEL, RefusedError, UndecidedError
from nrt_operator.core.admission.replay import Replay, require_healthy_device
from nrt_operator.core.admission.rules import Rules, may_pin_pod_level, possible_rules, unknown_settings
from nrt_operator.core.admission.state import State
from nrt_operator.core.cluster.requests import Amounts, Shape, Version, exclusive_total, largest
from nrt_operator.core.topology.portions import Portion
from nrt_operator.core.values.names import CPU

MAX_ANSWERS = 512  # That are kept for one shape on one kind of kubelet
STEPS_PER_COUNT = 2 * STEPS_PER_ANSWER  # For counting further copies, which the extender's filter never asks for
_STEPS_PER_OUTCOME = 6
_CHECKS_POD_LEVEL_GATE_FROM = (1, 34)


class Admission:
    """The admission of one shape of pod by one kind of kubelet. Node-wide requests are not looked at."""

    def __init__(self, kubelet: Kubelet, pod: Pod) -> None:
        self._replays: dict[Rules, Replay | RefusedError] = {}  # For each way in which the kubelet may be set up
        self._in_any_state: Fit | None = None
        self._answers: dict[object, Fit] = {}
        try:
            _require_working_plugins(pod, kubelet)
            _require_gate(pod, kubelet)
            if _is_managed(pod, kubelet):
                self._replays = {rules: _prepare(pod, rules, kubelet) for rules in possible_rules(pod, kubelet)}
        except RefusedError as refusal:
            self._in_any_state = _no(refusal)
        except UndecidedError as doubt:
            self._in_any_state = cant_tell(str(doubt))
        replays = [each for each in self._replays.values() if isinstance(each, Replay)]
        self._limits: Amounts = largest(replay.reserve() for replay in replays)
        self._compares_zones = any(replay.compares_zones for replay in replays)
        self._containers = max((len(replay.demands) for replay in replays), default=0)

    @property
    def takes_nothing(self) -> bool:
        """Whether the pod is admitted without the managers setting anything aside."""
        trivial = (isinstance(each, Replay) and not each.demands for each in self._replays.values())
        return self._in_any_state is None and not self._limits and all(trivial)

    def judge(self, states: Sequence[State], copies: int = 1) -> Fit:
        """Answers for a kubelet that may be in any of the states, and counts up to that many copies of the pod."""
        if self._in_any_state or not self._replays:
            return self._in_any_state or Fit("yes", copies=copies)
        limits = self._limits if copies <= 1 else {name: limit * copies for name, limit in self._limits.items()}
        if self._compares_zones and copies * self._containers > 1:  # What one container leaves matters to the next.
            limits = {**limits, CPU: sys.maxsize}
        key = (copies, *[state.summary(limits) for state in states])
        if (fit := self._answers.get(key)) is None:
            if len(self._answers) >= MAX_ANSWERS:
                self._answers.clear()
            fit = self._answers[key] = self._judge(states, copies)
        return fit

    def outcomes(self, state: State, pod: str, budget: Budget) -> list[tuple[State, tuple[Portion, ...]]] | None:
        """Lists each state that an admitted pod can leave, with what it took. None if they can't be listed."""
        found = []
        for replay in self._replays.values():
            if isinstance(replay, RefusedError) or not replay.repeatable:
                return None
            try:
                ends = budget.distinct(replay.run(replay.starts([state]), budget)[0])
                budget.spend(len(ends) * _STEPS_PER_OUTCOME)
            except (RefusedError, UndecidedError):
                return None
            found += [
                (state.updated(end), tuple(end.taken_since(state, pod))) for end in map(replay.as_published, ends)
            ]
        return found or [(state, ())]

    def _judge(self, states: Sequence[State], copies: int) -> Fit:
        budgets = Budget(), Budget(STEPS_PER_COUNT)
        fits = {rules: _judge_replay(replay, states, copies, *budgets) for rules, replay in self._replays.items()}
        if undecided := next((fit for fit in fits.values() if fit.answer == "unknown"), None):
            return undecided
        admitting = [rules for rules, fit in fits.items() if fit.answer == "yes"]
        refusing = [rules for rules, fit in fits.items() if fit.answer == "no"]
        if admitting and refusing:
            settings = min((unknown_settings(one, other) for one in admitting for other in refusing), key=len)
            return cant_tell(f"it depends on {settings}, which the object doesn't give")
        return fits[refusing[0]] if refusing else _common(list(fits.values()))


@lru_cache(maxsize=4096)
def admission_of(kubelet: Kubelet, shape: Shape) -> Admission:
    return Admission(kubelet, shape.pod)


def may_be_managed(pod: Pod, version: Version) -> bool:
    """Whether a kubelet of that version, with all its managers on, would set anything aside for the pod."""
    return any(exclusive_total(pod).values()) or may_pin_pod_level(pod, version)


def _require_working_plugins(pod: Pod, kubelet: Kubelet) -> None:
    """Checks requests of zero for devices that no zone lists. A larger one fails node-wide, or goes to DRA."""
    for container in pod.containers:
        for name, amount in container.requests.items():
            plugin = kubelet.plugins.get(name)
            if plugin and not plugin.working and not amount and name not in kubelet.listed:
                require_healthy_device(name, plugin, f"container {container.name}")


def _require_gate(pod: Pod, kubelet: Kubelet) -> None:
    """Refuses pod-level resources where they are off, as isPodLevelResourcesSupported in pkg/kubelet/lifecycle does."""
    off = kubelet.config and kubelet.config.feature_gates.get(POD_LEVEL_RESOURCES) is False
    if off and pod.pod_level_resources and kubelet.version >= _CHECKS_POD_LEVEL_GATE_FROM:
        raise RefusedError(NO_POD_LEVEL, f"it has pod-level resources, and the kubelet has {POD_LEVEL_RESOURCES} off")


def _is_managed(pod: Pod, kubelet: Kubelet) -> bool:
    return any(map(kubelet.pins, exclusive_total(pod))) or may_pin_pod_level(pod, kubelet.version)


def _prepare(pod: Pod, rules: Rules, kubelet: Kubelet) -> Replay | RefusedError:
    try:
        return Replay(pod, rules, kubelet)
    except RefusedError as refusal:
        return refusal


def _judge_replay(
    replay: Replay | RefusedError, states: Sequence[State], limit: int, budget: Budget, for_count: Budget
) -> Fit:
    if isinstance(replay, RefusedError):
        return _no(replay)
    if not replay.demands:
        return Fit("yes", copies=limit)
    try:
        _, placements = replay.run(replay.starts(states), budget, answer_only=True)
    except RefusedError as refusal:
        return _no(refusal)
    except UndecidedError as doubt:
        return cant_tell(str(doubt))
    if limit <= 1 or not replay.repeatable:
        return Fit("yes", placements=placements, copies=min(1, limit), more_may_fit=limit > 1)
    copies, more_may_fit = _count_copies(replay, states, limit, for_count)
    return Fit("yes", placements=placements, copies=copies, more_may_fit=more_may_fit)


def _count_copies(replay: Replay, states: Sequence[State], limit: int, budget: Budget) -> tuple[int, bool]:
    """Counts the copies of a pod that is known to fit once. Also returns whether more may fit."""
    copies, more_may_fit, reserve = 1, False, replay.reserve()
    try:
        before = budget.distinct(replay.starts(states))
        ends, placements = replay.run(before, budget)
        while copies < limit:
            left = budget.distinct(ends)
            # An init container's memory comes free once it has run.
            more_may_fit |= any(bank.reusable for state in left for bank in state.banks)
            left = [state.settled() for state in left]
            in_one_zone = all(each.aligned and len(each.zones or ()) == 1 for each in placements)
            if len(left) == len(before) == 1 and (in_one_zone or not replay.compares_zones):
                skipped, left[0] = left[0].skip_ahead(before[0], reserve, limit - copies - 1)
                copies += skipped
            before, (ends, placements) = left, replay.run(left, budget)
            copies += 1
    except RefusedError:
        return copies, more_may_fit
    except UndecidedError:
        return copies, True
    return limit, False


def _no(refusal: RefusedError) -> Fit:
    return Fit("no", str(refusal), refusal.reason, refusal.shortages)


def _common(fits: Sequence[Fit]) -> Fit:
    """Keeps what holds under every one of the possible rules."""
    first, *others = fits
    if not others:
        return first
    placements = [
        placement if all(placement in other.placements for other in others) else placement._replace(zones=None)
        for placement in first.placements
    ]
    copies = min(fit.copies for fit in fits)
    more_may_fit = any(fit.more_may_fit or fit.copies > copies for fit in fits)
    return Fit("yes", placements=placements, copies=copies, more_may_fit=more_may_fit)
