"""What `nrt explain` prints, for people and for programs."""

from collections import Counter
from collections.abc import Iterator, Sequence

import click

from nrt_operator.cli.formats import Record
from nrt_operator.cli.terminal import Row, Screen, Styled
from nrt_operator.core.cluster.requests import PODS
from nrt_operator.core.cluster.wording import count, format_amount, format_amounts, some, unit_of
from nrt_operator.core.fit.explanation import Explanation
from nrt_operator.core.fit.kubelet import Placement
from nrt_operator.core.fit.rejection import Rejection
from nrt_operator.core.fit.verdict import NOT_CHECKED, Lack, Verdict

COLUMNS = ("subject", "node", "fits", "zones", "copies", "copiesExact", "kubelet", "scheduler", "reason", "message")

_NODES_SHOWN = 10
_ANSWERS = {
    "yes": Styled("fits", "bold green"),
    "no": Styled("does not fit", "bold red"),
    "unknown": Styled("can't tell", "bold yellow"),
}


def record(explanation: Explanation) -> Record:
    counted, zones = explanation.counted, explanation.admitted_zones
    return {
        "subject": explanation.title,
        "fits": explanation.fits,
        "requests": dict(counted.requests),
        "notes": list(explanation.notes),
        "admitted": None if zones is None else {"node": counted.node, "zones": list(zones)},
        "refused": explanation.rejection and _rejection_record(explanation.rejection),
        "nodes": [_verdict_record(each) for each in explanation.verdicts],
        "notChecked": list(NOT_CHECKED),
    }


def csv_rows(item: Record) -> Iterator[Record]:
    for node in item["nodes"]:
        kubelet, scheduler = node["kubelet"], node["scheduler"]
        yield node | {
            "subject": item["subject"],
            "zones": " ".join(dict.fromkeys(zone for each in node["containers"] for zone in each["zones"] or ())),
            "kubelet": kubelet["admits"],
            "scheduler": scheduler["admits"],
            "reason": kubelet["reason"],
            "message": kubelet["message"] or scheduler["message"],
        }


def _verdict_record(verdict: Verdict) -> Record:
    return {
        "node": verdict.node.name,
        "fits": verdict.fits,
        "copies": verdict.copies,
        "copiesExact": verdict.copies_exact,
        "kubelet": verdict.kubelet._asdict(),
        "scheduler": {"admits": verdict.scheduler.admits, "message": verdict.scheduler.message},
        "containers": [
            {
                "name": each.container,
                "resources": list(each.resources),
                "zones": None if each.zones is None else verdict.zone_names(each.zones),
                "aligned": each.aligned,
            }
            for each in verdict.placements
        ],
        "shortages": [
            {
                "resource": shortage.resource,
                "unit": unit_of(shortage.resource),
                "zones": verdict.zone_names(shortage.zones),
                "requested": shortage.requested,
                "available": shortage.available,
                "holders": [{"pod": pod, "amount": amount} for pod, amount in holders],
            }
            for shortage, holders in verdict.lacks
        ],
        "notes": list(verdict.notes),
    }


def _rejection_record(rejection: Rejection) -> Record:
    figures = {
        each.resource: {
            "requested": each.requested,
            "kubeletFreeThen": each.kubelet_free_then,
            "kubeletAvailable": dict(each.kubelet_available),
            "schedulerFree": each.scheduler_free,
        }
        for each in rejection.figures
    }
    return rejection._asdict() | {"figures": figures}


def show(explanations: Sequence[Explanation], wide: bool) -> None:
    screen = Screen()
    for explanation in explanations:
        _show_pod(screen, explanation)
        verdicts = explanation.verdicts
        for verdict in verdicts if wide else verdicts[:_NODES_SHOWN]:
            click.echo()
            _show_verdict(screen, verdict)
        click.echo()
        if not wide and len(verdicts) > _NODES_SHOWN:
            screen.prose(f"{count(len(verdicts) - _NODES_SHOWN, 'more node')}: see -o wide.")
        screen.prose(_summary(explanation))
        if explanation is not explanations[-1]:
            click.echo()
    screen.prose(f"{', '.join(NOT_CHECKED)}.", lead=Styled("Not checked:", "dim"))


def _show_pod(screen: Screen, explanation: Explanation) -> None:
    counted = explanation.counted
    requests = format_amounts({name: amount for name, amount in counted.requests.items() if name != PODS})
    screen.lines([[Styled(explanation.title, "bold")]])
    screen.prose(requests or "nothing", 1, Styled("requests:", "dim"))
    for note in explanation.notes:
        screen.prose(note, 1, Styled("note:", "yellow"))
    if (zones := explanation.admitted_zones) is not None:
        place = f"{counted.node}, in {' and '.join(zones)}" if zones else counted.node
        screen.prose(f"on {place}. The rest is about one more like it.", 1, Styled("admitted:", "green"))
    if explanation.rejection:
        _show_rejection(screen, explanation.rejection)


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


def _show_verdict(screen: Screen, verdict: Verdict) -> None:
    policy = f"  {verdict.topology.describe_policy()}" if verdict.topology else ""
    screen.lines([[Styled(verdict.node.name, "bold cyan"), "  ", _ANSWERS[verdict.fits], Styled(policy, "dim")]])
    kubelet, scheduler = verdict.kubelet, verdict.scheduler
    if verdict.fits == "yes":
        for placement in verdict.placements:
            screen.prose(f"container {placement.container} gets {_describe_placement(verdict, placement)}", 1)
        screen.prose(f"room for {'' if verdict.copies_exact else 'at least '}{verdict.copies - 1} more after it", 1)
    else:
        outcome = f"{kubelet.reason}: {kubelet.message}" if kubelet.reason else kubelet.message or "would admit it"
        screen.prose(outcome, 1, Styled("kubelet:", "bold"))
        if scheduler.message != kubelet.message:
            screen.prose(scheduler.message or "would not keep it from this node", 1, Styled("scheduler:", "bold"))
    for lack in verdict.lacks:
        place = " + ".join(verdict.zone_names(lack.shortage.zones)) or "node"
        screen.prose(_describe_lack(lack), 2, Styled(f"{place}:", "bold"))
    for note in verdict.notes:
        screen.prose(note, 1, Styled("note:", "yellow"))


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


def _summary(explanation: Explanation) -> str:
    verdicts = explanation.verdicts
    answers = Counter(each.fits for each in verdicts)
    subject = "It" if explanation.admitted_zones is None else "One more"
    parts = [f"{subject} fits {answers['yes']:,} of {count(len(verdicts), 'node')}"]
    if answers["yes"]:
        bound = "" if all(each.copies_exact for each in verdicts) else "at least "
        parts.append(f"with room for {bound}{sum(each.copies for each in verdicts):,} in all")
    if answers["unknown"]:
        parts.append(f"and can't be decided on {answers['unknown']:,}")
    return f"{', '.join(parts)}."
