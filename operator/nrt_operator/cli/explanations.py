"""What `nrt explain` prints for people: the verdict, and then the reasons."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import click

from nrt_operator.cli.terminal import Row, Screen, Styled
from nrt_operator.core.admission.fit import Placement
from nrt_operator.core.cluster.requests import PODS, CountedPod
from nrt_operator.core.reports.explanation import Explanation, NodeGroup
from nrt_operator.core.reports.make_room import RoomSearch
from nrt_operator.core.reports.pending import WaitingPods
from nrt_operator.core.reports.refused_pods import Rejection
from nrt_operator.core.reports.verdict import NOT_CHECKED, Lack, Standing, Verdict
from nrt_operator.core.values.wording import count, format_amount, format_amounts, resource_order, some

_NAMES_SHOWN = 5
_NOTES_SHOWN = 3
_GOOD, _BAD, _UNSURE = "bold green", "bold red", "bold yellow"
_STANDINGS: dict[Standing, Styled] = {
    "fits": Styled("fits", _GOOD),
    "unknown": Styled("can't tell", _UNSURE),
    "not now": Styled("doesn't fit now", _BAD),
    "never": Styled("would never fit", _BAD),
    "excluded": Styled("ruled out", "bold"),
}


def show(explanations: Sequence[Explanation], wide: bool) -> None:
    screen = Screen()
    for explanation in explanations:
        _show_explanation(screen, explanation, wide)
    show_not_checked(screen)


def show_waiting(waiting: Iterable[WaitingPods], wide: bool) -> None:
    """With `wide`, each cause is followed by the explanation of its first pod."""
    screen, names, firsts = Screen(), defaultdict[str, list[str]](list), dict[str, Explanation]()
    for pods, cause, explanation in waiting:
        names[cause] += pods
        firsts.setdefault(cause, explanation if wide else replace(explanation, verdicts=()))
    if not names:
        screen.prose("No pod is waiting for a node.")
        return
    total = sum(map(len, names.values()))
    screen.lines([[Styled(f"{count(total, 'pod')} waiting, for {count(len(names), 'reason')}.", "bold")], []])
    for cause in sorted(names, key=lambda cause: -len(names[cause])):
        first = firsts[cause]
        screen.prose(cause, lead=Styled(f"{count(len(names[cause]), 'pod')}:", "bold"))
        screen.prose(some(names[cause], len(names[cause]) if wide else _NAMES_SHOWN), 1)
        if first.scheduler and first.scheduler.complaint:
            screen.prose(_without_preemption(first.scheduler.complaint), 1, Styled("scheduler:", "dim"))
        click.echo()
        if wide:
            _show_explanation(screen, first, wide=False)
        elif first.room:
            _show_room(screen, first.room, first.title)
    show_not_checked(screen)


def show_not_checked(screen: Screen) -> None:
    screen.prose(f"{', '.join(NOT_CHECKED)}.", lead=Styled("Not checked:", "dim"))


def describe_requests(counted: CountedPod) -> str:
    return format_amounts({name: amount for name, amount in counted.requests.items() if name != PODS}) or "nothing"


def _show_explanation(screen: Screen, explanation: Explanation, wide: bool) -> None:
    groups = explanation.groups
    style = _GOOD if explanation.all_fit else _UNSURE if groups and groups[0].standing == "unknown" else _BAD
    screen.prose(_headline(explanation, groups), lead=Styled(f"{explanation.title}:", style))
    _show_pod(screen, explanation)
    reachable = sum(not verdict.excluded for verdict in explanation.verdicts)
    for group in groups:
        if wide or (reachable == 1 and group.standing != "excluded"):
            for verdict in group.verdicts:
                click.echo()
                _show_verdict(screen, verdict)
        else:
            click.echo()
            _show_group(screen, group)
    click.echo()
    if explanation.room:
        _show_room(screen, explanation.room, "one more" if explanation.replicas else "it")


def _headline(explanation: Explanation, groups: Sequence[NodeGroup]) -> str:
    nodes = dict.fromkeys(_STANDINGS, 0)
    for group in groups:
        nodes[group.standing] += len(group.verdicts)
    bound, everywhere = "" if explanation.copies_exact else "at least ", count(len(explanation.verdicts), "node")
    if nodes["fits"]:
        place = f"fits on {nodes['fits']:,} of {everywhere}, with room for {bound}{explanation.copies:,} in all"
    elif nodes["unknown"]:
        place = f"isn't known to fit, and can't be decided on {nodes['unknown']:,} of {everywhere}"
    elif nodes["not now"]:
        place = f"doesn't fit now, though {nodes['not now']:,} of {everywhere} could hold it"
    elif nodes["never"]:
        place = "would never fit, even on an empty node"
    else:
        place = f"is ruled out on all of {everywhere}" if groups else "has no node to go to"
    if replicas := explanation.replicas:
        running = f", {replicas.running:,} of them placed already" if replicas.running else ""
        tally = f"{'' if replicas.exact else 'at least '}{replicas.fit:,} of {replicas.wanted:,} fit{running}"
        return f"{tally}. {'One more' if replicas.running else 'Its pod'} {place}."
    return f"{place}." if explanation.admitted_zones is None else f"has been admitted. One more like it {place}."


def _show_pod(screen: Screen, explanation: Explanation) -> None:
    counted, scheduler = explanation.counted, explanation.scheduler
    screen.prose(describe_requests(counted), 1, Styled("requests:", "dim"))
    if scheduler and scheduler.kind in ("plugin", "extender"):
        helper = "the topology plugin" if scheduler.kind == "plugin" else "the NUMA extender"
        screen.prose(f"{scheduler.name}, with {helper}", 1, Styled("scheduler:", "dim"))
    if scheduler and scheduler.complaint:
        screen.prose(_without_preemption(scheduler.complaint), 1, Styled("last attempt:", "dim"))
    for note in explanation.notes:
        screen.prose(note, 1, Styled("note:", "yellow"))
    if (zones := explanation.admitted_zones) is not None:
        place = f"{counted.node}, in {' and '.join(zones)}" if zones else counted.node
        screen.prose(f"on {place}.", 1, Styled("admitted:", "green"))
    if explanation.rejection:
        _show_rejection(screen, explanation.rejection)


def _without_preemption(complaint: str) -> str:
    """kube-scheduler ends its message with what each of its post-filters tried, which says nothing of the cause."""
    return re.split(r" (?:no new claims to deallocate|preemption:)", complaint)[0]


def _show_rejection(screen: Screen, rejection: Rejection) -> None:
    screen.prose(
        f"by the kubelet of {rejection.node} with {rejection.reason}: {rejection.message}", 1, Styled("refused:", "red")
    )
    screen.prose(rejection.cause, 1, Styled("likely cause:", "bold"))
    click.echo()
    rows = []
    for name, requested, then, zones, free in rejection.figures:
        seen = [f"{zone} {format_amount(name, amount)}" for zone, amount in zones.items()]
        seen += [f"{format_amount(name, then)} when it refused"] if then is not None else []
        rows.append(Row([name, format_amount(name, requested), format_amount(name, free), ", ".join(seen) or "-"]))
    screen.table(("RESOURCE", "REQUESTED", "FREE TO SCHEDULER", "FREE TO KUBELET"), rows, right=range(1, 3))


def _show_group(screen: Screen, group: NodeGroup) -> None:
    verdicts, (words, style) = group.verdicts, _STANDINGS[group.standing]
    lead = Styled(f"{count(len(verdicts), 'node')}, {words}:", style)
    screen.prose(some([verdict.node.name for verdict in verdicts], _NAMES_SHOWN), lead=lead)
    if group.cause:
        screen.prose(group.cause, 1)
    lacking = {lack.shortage.resource for verdict in verdicts for lack in verdict.lacks}
    if lacking and group.standing == "not now":
        screen.prose(", ".join(sorted(lacking, key=resource_order)), 1, Styled("short of:", "dim"))
    noted = defaultdict(list)
    for verdict in () if group.standing == "excluded" else verdicts:
        for note in verdict.notes:
            noted[note].append(verdict.node.name)
    for note in sorted(noted, key=lambda note: -len(noted[note]))[:_NOTES_SHOWN]:
        where = "" if len(noted[note]) == len(verdicts) else f" ({some(noted[note])})"
        screen.prose(note + where, 1, Styled("note:", "yellow"))


def _show_verdict(screen: Screen, verdict: Verdict) -> None:
    policy = f"  {verdict.topology.describe_policy()}" if verdict.topology else ""
    name = Styled(verdict.node.name, "bold cyan")
    screen.lines([[name, "  ", _STANDINGS[verdict.standing], Styled(policy, "dim")]])
    kubelet, scheduler = verdict.kubelet, verdict.scheduler
    if verdict.excluded:
        screen.prose(verdict.cause or "", 1)
        return
    if verdict.fits == "yes":
        for placement in verdict.placements:
            screen.prose(f"container {placement.container} gets {_describe_placement(verdict, placement)}", 1)
        screen.prose(f"room for {'' if verdict.copies_exact else 'at least '}{verdict.copies - 1} more after it", 1)
    else:
        outcome = f"{kubelet.reason}: {kubelet.message}" if kubelet.reason else kubelet.message or "would admit it"
        screen.prose(outcome, 1, Styled("kubelet:", "bold"))
        if scheduler.message not in (None, kubelet.message):
            screen.prose(scheduler.message or "", 1, Styled("scheduler:", "bold"))
    for lack in verdict.lacks:
        place = " + ".join(verdict.zone_names(lack.shortage.zones)) or "node"
        screen.prose(_describe_lack(lack), 2, Styled(f"{place}:", "bold"))
    if verdict.never not in (None, kubelet.message, scheduler.message):
        screen.prose(verdict.never or "", 1, Styled("if it were empty:", "bold"))
    for note in verdict.notes:
        screen.prose(note, 1, Styled("note:", "yellow"))


def _show_room(screen: Screen, search: RoomSearch, subject: str) -> None:
    if search.clearances:
        screen.prose(
            f"for {subject}, remove the pods of one line. Nothing was changed.", lead=Styled("To make room", "bold")
        )
    else:
        screen.prose(
            "no set of pods is known to be enough. DaemonSet and static pods stay.",
            lead=Styled("To make room:", "bold"),
        )
    for node, pods, fewest, budgets in search.clearances:
        remark = "" if fewest else " (there may be a smaller set)"
        screen.prose(", ".join(pods) + remark, 1, Styled(f"{node}:", "bold cyan"))
        if budgets:
            screen.prose(f"the PodDisruptionBudget {some(budgets)} forbids that now", 2, Styled("but", "yellow"))
    doubted = defaultdict(list)
    for node, doubt in search.doubts.items():
        doubted[doubt].append(node)
    for doubt, nodes in doubted.items():
        screen.prose(f"on {some(nodes)}: {doubt}", 1, Styled("can't tell", "yellow"))
    click.echo()


def _describe_placement(verdict: Verdict, placement: Placement) -> str:
    resources = ", ".join(placement.resources)
    if placement.zones is None:
        return f"{resources} in zones that depend on the kubelet's earlier picks"
    zones = " + ".join(verdict.zone_names(placement.zones))
    return f"{resources} in {zones}" if placement.aligned else f"{resources}, not aligned"


def _describe_lack(lack: Lack) -> str:
    name, _, requested, available = lack.shortage
    short, needs, has = (format_amount(name, amount) for amount in (requested - available, requested, available))
    holders = some([f"{pod} ({format_amount(name, amount)})" for pod, amount in lack.holders])
    return f"{name} is short by {short} (needs {needs}, has {has}){f', held by {holders}' if holders else ''}"
