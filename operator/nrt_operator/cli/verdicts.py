"""How `nrt explain` shows people the answer on each node."""

from collections import defaultdict
from collections.abc import Sequence

import click

from nrt_operator.api import ContainerZones, Shortage, Verdict
from nrt_operator.cli.terminal import Screen, Styled
from nrt_operator.core.values.grouping import group_by
from nrt_operator.core.values.wording import count, describe_policy, format_amount, resource_order, some

NAMES_SHOWN = 5
GOOD, BAD, UNSURE = "bold green", "bold red", "bold yellow"

_NOTES_SHOWN = 3
_STANDINGS = {  # The best first
    "fits": Styled("fits", GOOD),
    "unknown": Styled("can't tell", UNSURE),
    "not now": Styled("doesn't fit now", BAD),
    "never": Styled("would never fit", BAD),
    "excluded": Styled("ruled out", "bold"),
}


def show_verdicts(screen: Screen, verdicts: Sequence[Verdict], wide: bool) -> None:
    """Shows the nodes in groups with the same reason, the best and then the largest first. `wide` shows each."""
    alike = group_by(verdicts, lambda verdict: (list(_STANDINGS).index(verdict.standing), verdict.cause))
    only_one = sum(verdict.standing != "excluded" for verdict in verdicts) == 1
    for key in sorted(alike, key=lambda key: (key[0], -len(alike[key]))):
        if wide or (only_one and alike[key][0].standing != "excluded"):
            for verdict in alike[key]:
                click.echo()
                _show_node(screen, verdict)
        else:
            click.echo()
            _show_group(screen, alike[key])


def _show_group(screen: Screen, verdicts: Sequence[Verdict]) -> None:
    standing, cause = verdicts[0].standing, verdicts[0].cause
    words, style = _STANDINGS[standing]
    lead = Styled(f"{count(len(verdicts), 'node')}, {words}:", style)
    screen.prose(some([verdict.node.name for verdict in verdicts], NAMES_SHOWN), lead=lead)
    if cause:
        screen.prose(cause, 1)
    lacking = {shortage.resource for verdict in verdicts for shortage in verdict.shortages}
    if lacking and standing == "not now":
        screen.prose(", ".join(sorted(lacking, key=resource_order)), 1, Styled("short of:", "dim"))
    noted = defaultdict(list)
    for verdict in () if standing == "excluded" else verdicts:
        for note in verdict.notes:
            noted[note].append(verdict.node.name)
    for note in sorted(noted, key=lambda note: -len(noted[note]))[:_NOTES_SHOWN]:
        where = "" if len(noted[note]) == len(verdicts) else f" ({some(noted[note])})"
        screen.prose(note + where, 1, Styled("note:", "yellow"))


def _show_node(screen: Screen, verdict: Verdict) -> None:
    node, kubelet, scheduler = verdict.node, verdict.kubelet, verdict.scheduler
    policy = Styled(f"  {describe_policy(node.policy, node.scope)}", "dim")
    screen.lines([[Styled(node.name, "bold cyan"), "  ", _STANDINGS[verdict.standing], policy]])
    if verdict.standing == "excluded":
        screen.prose(verdict.cause or "", 1)
        return
    if verdict.fits == "yes":
        for container in verdict.containers:
            screen.prose(f"container {container.name} gets {_describe_zones(container)}", 1)
        if (more := verdict.copies - 1) or verdict.copies_exact:
            bound = "" if verdict.copies_exact else "at least "
            screen.prose(f"room for {bound}{more:,} more after it" if more else "no room for another after it", 1)
    else:
        outcome = f"{kubelet.reason}: {kubelet.message}" if kubelet.reason else kubelet.message or "would admit it"
        screen.prose(outcome, 1, Styled("kubelet:", "bold"))
        if scheduler.message not in (None, kubelet.message):
            screen.prose(scheduler.message or "", 1, Styled("scheduler:", "bold"))
    for shortage in verdict.shortages:
        screen.prose(_describe_shortage(shortage), 2, Styled(f"{' + '.join(shortage.zones) or 'node'}:", "bold"))
    if verdict.standing == "never" and verdict.cause not in (kubelet.message, scheduler.message):
        screen.prose(verdict.cause or "", 1, Styled("if it were empty:", "bold"))
    for note in verdict.notes:
        screen.prose(note, 1, Styled("note:", "yellow"))


def _describe_zones(container: ContainerZones) -> str:
    resources = ", ".join(container.resources)
    if container.zones is None:
        return f"{resources} in zones that depend on the kubelet's earlier picks"
    return f"{resources} in {' + '.join(container.zones)}" if container.aligned else f"{resources}, not aligned"


def _describe_shortage(shortage: Shortage) -> str:
    name, _, requested, available, holders = shortage
    short, needs, has = (format_amount(name, amount) for amount in (requested - available, requested, available))
    held = some([f"{pod} ({format_amount(name, amount)})" for pod, amount in holders.items()])
    return f"{name} is short by {short} (needs {needs}, has {has}){f', held by {held}' if held else ''}"
