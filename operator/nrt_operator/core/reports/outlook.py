"""What becomes of all the pods of one question, when they compete for the same zones."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from nrt_operator.core.admission.fit import Answer
from nrt_operator.core.planning.sets import PodSet, Spot
from nrt_operator.core.planning.survey import Survey
from nrt_operator.core.planning.together import Plan, place_together
from nrt_operator.core.reports.explanation import Explanation
from nrt_operator.core.reports.make_room import Eviction, Room, foresee_preemption, make_room
from nrt_operator.core.reports.new_nodes import NewNodes, count_new_nodes
from nrt_operator.core.reports.pending import why_held_up

STUCK = "its rollout is stuck: the next pod has no room, and maxUnavailable lets no further old pod go first"


@dataclass(frozen=True)
class Outlook:
    """One template's part in the placement of all."""

    explanation: Explanation
    together: Answer  # Whether all the pods of all the templates can run
    one_fits: bool  # It runs, or one of its pods fits beside one of each other template.
    waiting: int  # How many of its pods need a node
    spots: Mapping[int, Spot]  # For those that found one, by their turn among all the pods
    sure: bool  # Its other pods are known to have no room.
    held_up: str | None  # Why it doesn't run, beyond a plain lack of room
    new_nodes: Sequence[NewNodes]
    preemption: Eviction | None
    room: Room | None

    @property
    def all_fit(self) -> bool:
        return len(self.spots) == self.waiting and self.explanation.template.replicas_known and not self.held_up


def look_ahead(
    survey: Survey, explanations: Sequence[Explanation], *, find_room: bool, complete: bool
) -> list[Outlook]:
    """Places the pods of all the templates together. `complete` is False if some workload had to be skipped."""
    sets = {_pod_set(str(index), each): each for index, each in enumerate(explanations)}
    plan = place_together(survey.models, list(sets))
    spots, singles = _by_set(plan), _by_set(plan)
    if plan.answer != "yes" and any(pods.count > 1 for pods in sets):
        singles = _by_set(place_together(survey.models, [replace(pods, count=min(1, pods.count)) for pods in sets]))
    rooms = make_room(survey, plan, sets) if find_room and plan.answer != "yes" else {}
    held_up = {pods: why_held_up(each.template, each.scheduler) for pods, each in sets.items()}
    together = "no" if any(held_up.values()) else plan.answer
    if together == "yes" and not (complete and all(each.template.replicas_known for each in explanations)):
        together = "unknown"
    outlooks = []
    for pods, explanation in sets.items():
        placed = len(spots[pods.key])
        lacking, old_stay = placed < pods.count, pods.rollout.may_leave(placed) < len(pods.rollout.old)
        stuck = STUCK if lacking and old_stay and plan.answer == "no" else None
        outlooks.append(
            Outlook(
                explanation=explanation,
                together=together,
                one_fits=not held_up[pods] and (bool(singles[pods.key]) if pods.count else _needs_no_room(explanation)),
                waiting=pods.count,
                spots=spots[pods.key],
                sure=not lacking or (plan.answer == "no" and all(each.copies_exact for each in explanation.verdicts)),
                held_up=held_up[pods] or stuck,
                new_nodes=count_new_nodes(plan.models, pods, placed, explanation.selection) if lacking else (),
                preemption=foresee_preemption(plan.models, pods, explanation) if lacking else None,
                room=rooms.get(pods.key),
            )
        )
    return outlooks


def _pod_set(key: str, explanation: Explanation) -> PodSet:
    """The template's pods that need a node."""
    template, models = explanation.template, explanation.survey.models
    nodes = dict.fromkeys(name for name, model in models.items() if not explanation.obstacle(model.node))
    if template.per_node:
        count = len(nodes)
    elif template.replicas is not None:
        count = max(0, template.replicas - len(template.running))
    else:
        count = int(explanation.held is None)
    rollout = template.rollout(count)
    return PodSet(key, explanation.pod_on, count, nodes, explanation.scheduler.kind, template.per_node, rollout)


def _needs_no_room(explanation: Explanation) -> bool:
    """Whether a template with no pod to place runs. If it is scaled to zero, whether one pod would fit."""
    runs = explanation.held is not None or bool(explanation.template.running)
    return runs or any(verdict.fits == "yes" for verdict in explanation.verdicts)


def _by_set(plan: Plan) -> defaultdict[str, dict[int, Spot]]:
    spots = defaultdict[str, dict[int, Spot]](dict)
    for turn, spot in enumerate(plan.spots, 1):
        spots[spot.key][turn] = spot
    return spots
