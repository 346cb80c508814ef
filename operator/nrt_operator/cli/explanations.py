"""What `nrt explain` prints for people: the answer, and then the reasons."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat

import click

from nrt_operator.api import Admitted, Clearance, Explanation, Refusal, Replicas, RoomSearch, Spot, WaitingPods
from nrt_operator.cli.terminal import Row, Screen, Styled
from nrt_operator.cli.verdicts import BAD, GOOD, NAMES_SHOWN, UNSURE, show_verdicts
from nrt_operator.core.cluster.requests import PODS
from nrt_operator.core.reports.verdict import NOT_CHECKED
from nrt_operator.core.values.grouping import group_by
from nrt_operator.core.values.names import CPU
from nrt_operator.core.values.wording import count, format_amount, format_amounts, some

_STYLES = {"yes": GOOD, "no": BAD, "unknown": UNSURE}
_TOGETHER = {
    "yes": "they all fit.",
    "no": "they can't all run.",
    "unknown": "can't tell whether they all fit. No placement of them all was found, and none is ruled out.",
}


def show(explanations: Sequence[Explanation], wide: bool) -> None:
    screen, together = Screen(), explanations[0].together
    for explanation in explanations:
        _show_explanation(screen, explanation, wide, alone=len(explanations) == 1)
    if wide:
        _show_placement(screen, (pair for each in explanations for pair in zip(each.placement, repeat(each.title))))
    if len(explanations) > 1:
        screen.prose(_TOGETHER[together], lead=Styled("Together:", _STYLES[together]))
    show_not_checked(screen)


def show_waiting(groups: Sequence[WaitingPods], wide: bool) -> None:
    screen = Screen()
    if not groups:
        screen.prose("No pod is waiting for a node.")
        return
    total, causes = sum(len(group.names) for group in groups), len({group.cause for group in groups})
    screen.lines([[Styled(f"{count(total, 'pod')} waiting, for {count(causes, 'reason')}.", "bold")], []])
    _show_causes(screen, groups, wide)


def show_drain(groups: Sequence[WaitingPods], drained: Sequence[str], wide: bool) -> None:
    screen, title = Screen(), f"Draining {some(drained, NAMES_SHOWN)}:"
    if not groups:
        screen.prose("no pod would have to move.", lead=Styled(title, GOOD))
        return
    total, together = sum(len(group.names) for group in groups), groups[0].explanation.together
    left = [name for group in groups for name in group.unplaced]
    if not left:
        answer = f"there is room elsewhere for {'its pod' if total == 1 else f'all {total:,} pods'}."
    else:
        doubt = "" if together == "no" else "can't tell, but "
        answer = f"{doubt}{len(left):,} of {count(total, 'pod')} found no room elsewhere: {', '.join(left)}."
    screen.prose(answer, lead=Styled(title, _STYLES[together]))
    click.echo()
    _show_causes(screen, groups, wide)


def show_not_checked(screen: Screen) -> None:
    screen.prose(f"{', '.join(NOT_CHECKED)}.", lead=Styled("Not checked:", "dim"))


def describe_requests(requests: Mapping[str, int]) -> str:
    return format_amounts({name: amount for name, amount in requests.items() if name != PODS}) or "nothing"


def _show_causes(screen: Screen, groups: Sequence[WaitingPods], wide: bool) -> None:
    """Lists the pods by cause. With `wide`, each cause is followed by the explanation of its first pod."""
    alike = group_by(groups, lambda group: group.cause)
    for cause, members in sorted(alike.items(), key=lambda item: -sum(len(group.names) for group in item[1])):
        names, first = [name for group in members for name in group.names], members[0].explanation
        screen.prose(cause, lead=Styled(f"{count(len(names), 'pod')}:", "bold"))
        screen.prose(some(names, len(names) if wide else NAMES_SHOWN), 1)
        if first.scheduler.complaint:
            screen.prose(first.scheduler.complaint, 1, Styled("scheduler:", "dim"))
        click.echo()
        if detailed := wide and first.verdicts:
            _show_explanation(screen, first, wide=False, alone=len(groups) == 1)
        for group in members[1:] if detailed else members:
            _show_remedies(screen, group.explanation, f"for {some(group.unplaced)}, ")
    if wide:
        _show_placement(
            screen, (pair for each in groups for pair in zip(each.explanation.placement, each.names, strict=False))
        )
    show_not_checked(screen)


def _show_explanation(screen: Screen, explanation: Explanation, wide: bool, alone: bool) -> None:
    style = GOOD if explanation.all_fit else _STYLES[explanation.together]
    screen.prose(_headline(explanation, alone), lead=Styled(f"{explanation.title}:", style))
    _show_pod(screen, explanation)
    show_verdicts(screen, explanation.verdicts, wide)
    click.echo()
    _show_remedies(screen, explanation, "for the rest, " if explanation.placement else "")


def _headline(explanation: Explanation, alone: bool) -> str:
    """Says how the workload fares among all the pods of the call, and then where one of its pods fits by itself."""
    place, replicas = _describe_room(explanation), explanation.replicas
    if replicas:
        subject = ("One more" if replicas.running else "Its pod") + ("" if alone else ", by itself,")
        return f"{_tally(replicas)}. {subject} {place}."
    if explanation.admitted:
        return f"has been admitted. One more like it {place}."
    if not explanation.placement and any(verdict.fits == "yes" for verdict in explanation.verdicts):
        return f"found no room beside the other pods. By itself, it {place}."
    return f"{place}."


def _tally(replicas: Replicas) -> str:
    wanted, running, fit, exact = replicas
    placed = f", {running:,} of them placed already" if running else ""
    if exact:
        return f"{fit:,} of {wanted:,} fit{placed}"
    return f"{fit:,} of {wanted:,} fit{placed}, and more may" if fit else f"can't tell whether any of {wanted:,} fit"


def _describe_room(explanation: Explanation) -> str:
    verdicts = explanation.verdicts
    nodes, everywhere = Counter(verdict.standing for verdict in verdicts), count(len(verdicts), "node")
    if nodes["fits"]:
        bound = "" if all(verdict.copies_exact for verdict in verdicts) else "at least "
        copies = sum(verdict.copies for verdict in verdicts)
        return f"fits on {nodes['fits']:,} of {everywhere}, with room for {bound}{copies:,} in all"
    if nodes["unknown"]:
        return f"isn't known to fit, and can't be decided on {nodes['unknown']:,} of {everywhere}"
    if nodes["not now"]:
        return f"doesn't fit now, though {nodes['not now']:,} of {everywhere} could hold it"
    if nodes["never"]:
        return "would never fit, even on an empty node"
    return "is ruled out on every node" if verdicts else "has no node to go to"


def _show_pod(screen: Screen, explanation: Explanation) -> None:
    scheduler = explanation.scheduler
    if explanation.held_up:
        screen.prose(explanation.held_up, 1, Styled("held up:", "red"))
    screen.prose(describe_requests(explanation.requests), 1, Styled("requests:", "dim"))
    if scheduler.kind in ("plugin", "extender"):
        helper = "the topology plugin" if scheduler.kind == "plugin" else "the NUMA extender"
        screen.prose(f"{scheduler.name}, with {helper}", 1, Styled("scheduler:", "dim"))
    if scheduler.complaint:
        screen.prose(scheduler.complaint, 1, Styled("last attempt:", "dim"))
    for note in explanation.notes:
        screen.prose(note, 1, Styled("note:", "yellow"))
    if explanation.admitted:
        screen.prose(f"on {_describe_home(explanation.admitted)}.", 1, Styled("admitted:", "green"))
    if explanation.refusal:
        _show_refusal(screen, explanation.refusal)


def _describe_home(admitted: Admitted) -> str:
    """Says where a pod runs. It is "in" zones only if it has CPUs of its own in each."""
    node, zones = admitted
    if all(CPU in resources for resources in zones.values()):
        return f"{node}, in {' and '.join(zones)}" if zones else node
    return f"{node}, with " + " and ".join(f"{', '.join(resources)} in {zone}" for zone, resources in zones.items())


def _show_refusal(screen: Screen, refusal: Refusal) -> None:
    screen.prose(
        f"by the kubelet of {refusal.node} with {refusal.reason}: {refusal.message}", 1, Styled("refused:", "red")
    )
    recorded = {name: _by_zone(name, each.kubelet_available_then) for name, each in refusal.figures.items()}
    if lists := [f"{name} {', '.join(zones)}" for name, zones in recorded.items() if zones]:
        screen.prose("; ".join(lists), 1, Styled("free then:", "bold"))
    screen.prose(refusal.cause, 1, Styled("likely cause:", "bold"))
    screen.prose(refusal.fix, 1, Styled("fix:", "green"))
    click.echo()
    rows = []
    for name, (requested, then, zones, free, _) in refusal.figures.items():
        seen = _by_zone(name, zones)
        seen += [f"{format_amount(name, then)} when it refused"] if then is not None else []
        rows.append(Row([name, format_amount(name, requested), format_amount(name, free), ", ".join(seen) or "-"]))
    screen.table(("RESOURCE", "REQUESTED", "FREE TO SCHEDULER", "FREE TO KUBELET"), rows, right=range(1, 3))


def _by_zone(resource: str, amounts: Mapping[str, int]) -> list[str]:
    return [f"{zone} {format_amount(resource, amount)}" for zone, amount in amounts.items()]


def _show_placement(screen: Screen, spots: Iterable[tuple[Spot, str]]) -> None:
    if rows := [Row([name, f"{turn:,}", node, " + ".join(zones)]) for (turn, node, zones), name in sorted(spots)]:
        screen.table(("PLACEMENT", "TURN", "NODE", "ZONES"), rows, right=range(1, 2))
        click.echo()


def _show_remedies(screen: Screen, explanation: Explanation, whom: str) -> None:
    """Tells how the pods that lack room could get it. `whom` opens each sentence, if they need naming."""
    if preemption := explanation.preemption:
        words = f"{whom}{explanation.scheduler.name} would next preempt these pods."
        screen.prose(words, lead=Styled("By priority:", "bold"))
        _show_clearance(screen, preemption, "")
        click.echo()
    if explanation.new_nodes:
        choices = (
            f"{count(nodes, 'empty node')} {f'of {pool} ' if pool else ''}like {like}"
            for nodes, like, pool in explanation.new_nodes
        )
        screen.prose(f"{whom}add {', or '.join(choices)}.", lead=Styled("To grow:", "bold"))
        click.echo()
    if explanation.room:
        _show_room(screen, explanation.room, whom)
        click.echo()


def _show_room(screen: Screen, search: RoomSearch, whom: str) -> None:
    lead = Styled("To make room:", "bold")
    if not search.plan:
        words = (
            "the pods removed for the others are enough."
            if search.enough
            else "no set of pods is known to be enough. DaemonSet and static pods stay."
        )
        screen.prose(f"{whom}{words}", lead=lead)
    else:
        shortfall = "" if search.enough else ", though that isn't enough for all"
        screen.prose(f"{whom}remove these pods{shortfall}. Nothing was changed.", lead=lead)
    for clearance in search.plan:
        _show_clearance(screen, clearance, "")
        for pod in clearance.pods:
            screen.prose(
                f"{pod} could go to {search.moves[pod]}" if search.moves[pod] else f"{pod} has nowhere to go", 2
            )
    for clearance in search.clearances[1:] if search.enough and search.plan == search.clearances[:1] else ():
        _show_clearance(screen, clearance, "or on ")
    for doubt, nodes in group_by(search.doubts, search.doubts.__getitem__).items():
        screen.prose(f"on {some(nodes)}: {doubt}", 1, Styled("can't tell", "yellow"))


def _show_clearance(screen: Screen, clearance: Clearance, prefix: str) -> None:
    node, pods, fewest, budgets = clearance
    remark = "" if fewest else " (there may be a cheaper set)"
    screen.prose(", ".join(pods) + remark, 1, Styled(f"{prefix}{node}:", "bold cyan"))
    if budgets:
        screen.prose(f"the PodDisruptionBudget {some(budgets)} forbids that now", 2, Styled("but", "yellow"))
