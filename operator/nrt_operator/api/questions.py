"""What the questions about pods have in common: the cluster to judge them on, with the changes that are supposed."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast, get_args

from nrt_operator.api.explanations import WaitingPods, present_waiting
from nrt_operator.core.cluster.manifests import Template
from nrt_operator.core.cluster.pod_specs import with_priority
from nrt_operator.core.cluster.requests import DEFAULT_SCHEDULER
from nrt_operator.core.cluster.schedulers import SchedulerKind, Schedulers
from nrt_operator.core.planning.survey import Survey
from nrt_operator.core.reports.explanation import Explanation
from nrt_operator.core.reports.new_nodes import MAX_NEW_NODES, empty_copy
from nrt_operator.core.reports.outlook import Outlook, look_ahead
from nrt_operator.core.reports.pending import AlikePods
from nrt_operator.core.values.errors import ApiError, ParseError, quote
from nrt_operator.kube.inventory import Inventory
from nrt_operator.kube.surveys import survey_nodes


@dataclass(frozen=True)
class Question:
    """The arguments of a call, but for its pods."""

    nodes: Sequence[str]
    scheduler: str | None
    add_nodes: Mapping[str, int] | None  # How many empty nodes to suppose, by the node that they are like
    make_room: bool = False
    drained: Collection[str] = ()

    def explain(self, inventory: Inventory, templates: Sequence[Template]) -> tuple[Survey, list[Explanation]]:
        names = {template.spec.get("schedulerName") or DEFAULT_SCHEDULER for template in templates}
        schedulers = read_schedulers(inventory, self.scheduler, needed=names != {DEFAULT_SCHEDULER})
        templates = [template.adopted(schedulers) for template in templates]
        if preempts := any(schedulers.of(template.body).kind == "extender" for template in templates):
            classes = inventory.priority_classes() if any("priority" not in each.spec for each in templates) else ()
            templates = [template.with_spec(with_priority(template.spec, classes)) for template in templates]
        survey = self._survey(inventory, templates, budgets=preempts or self.make_room)
        return survey, [Explanation(template, survey, schedulers) for template in templates]

    def place(self, inventory: Inventory, templates: Sequence[Template], *, complete: bool = True) -> list[Outlook]:
        return look_ahead(*self.explain(inventory, templates), find_room=self.make_room, complete=complete)

    def place_alike(self, inventory: Inventory, queue: Sequence[AlikePods]) -> list[WaitingPods]:
        outlooks = self.place(inventory, [alike.template for alike in queue]) if queue else ()
        return [present_waiting(alike.names, outlook) for alike, outlook in zip(queue, outlooks, strict=True)]

    def _survey(self, inventory: Inventory, templates: Sequence[Template], *, budgets: bool) -> Survey:
        added = self.add_nodes or {}
        if (
            not all(type(number) is int and number >= 0 for number in added.values())
            or sum(added.values()) > MAX_NEW_NODES
        ):
            raise ParseError(f"the nodes to add must be whole numbers, and at most {MAX_NEW_NODES:,} in all")
        survey = survey_nodes(inventory, listed(self.nodes), budgets=budgets, origins=self.make_room)
        imagined = []
        for like, number in added.items():
            originals = survey if like in survey.models else survey_nodes(inventory, [like])
            if like not in originals.models:
                raise ApiError(f"the node {like} doesn't match the selector")
            imagined += [empty_copy(originals.models[like], index + 1) for index in range(number)]
        # A pod that is bound, and that its kubelet has not admitted yet, must not compete with itself.
        asked = {template.body["metadata"].get("uid") for template in templates} - {None}
        nodes = [node.without_unadmitted(asked) for node in survey.nodes]
        return replace(survey, nodes=nodes, imagined=imagined, drained=self.drained)


def read_schedulers(inventory: Inventory, stated: str | None, *, needed: bool) -> Schedulers:
    """Finds the chart's schedulers. Unless they are `needed`, a user who may not see them gets no warning."""
    require_among("the scheduler's kind", [stated] if stated else [], get_args(SchedulerKind))
    return Schedulers(inventory.schedulers(quiet=not needed), cast(SchedulerKind | None, stated))


def listed(names: Sequence[str]) -> list[str]:
    """The names as a list. A single string is one name, and not a sequence of letters."""
    return [names] if isinstance(names, str) else list(names)


def require_among(what: str, given: Iterable[str], choices: Collection[str]) -> None:
    for value in given:
        if value not in choices:
            raise ParseError(f"{what} can't be {quote(value)}; it takes {', '.join(choices)}")
