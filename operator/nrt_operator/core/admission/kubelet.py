"""Whether a kubelet's resource managers would admit a pod, judged from the node's object."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nrt_operator.core.accounting.pods import Pod
from nrt_operator.core.admission.refusals import RefusedError, UndecidedError
from nrt_operator.core.admission.replay import MAX_OUTCOMES, Placement, Replay, distinct, require_healthy_device
from nrt_operator.core.admission.rules import Rules, may_pin_pod_level, possible_rules, unknown_settings
from nrt_operator.core.admission.state import Stock, possible_stocks
from nrt_operator.core.cluster.nodes import ClusterNode
from nrt_operator.core.cluster.requests import exclusive_requests
from nrt_operator.core.topology.reading import Topology
from nrt_operator.core.values.names import is_device

__all__ = ["MAX_OUTCOMES", "Admission", "Placement", "admit"]


class Admission(NamedTuple):
    """The kubelet's yes."""

    placements: Sequence[Placement]
    copies: int  # How many such pods it admits one after the other, the first included
    copies_exact: bool  # False if it may admit more.


def admit(
    pod: Pod, node: ClusterNode, topology: Topology | None, max_copies: int, after: Sequence[Pod] = ()
) -> Admission:
    """Raises RefusedError or UndecidedError. Node-wide requests are not looked at.

    `after` has pods that the kubelet gets first, in that order, and that the figures don't cover yet.
    """
    _require_working_plugins(pod, node, topology)
    wants = [exclusive_requests(pod, container) for container in pod.containers]
    if topology is None or not topology.zones:
        if may_pin_pod_level(pod, node) or any(any(amounts.values()) for amounts in wants):
            lack = "the object has no NUMA zones" if topology else "the node has no NodeResourceTopology object"
            raise UndecidedError(lack)
        return Admission([], max_copies, copies_exact=True)
    managed = (topology.pins(name) or name in topology.excluded_resources for amounts in wants for name in amounts)
    if not any(managed) and not may_pin_pod_level(pod, node):
        return Admission([], max_copies, copies_exact=True)
    admitted: dict[Rules, Admission] = {}
    refused: dict[Rules, RefusedError] = {}
    for rules in possible_rules(pod, node, topology):
        try:
            admitted[rules] = _admit_copies(pod, rules, node, topology, max_copies, after)
        except RefusedError as refusal:
            refused[rules] = refusal
    if admitted and refused:
        settings = min((unknown_settings(one, other) for one in admitted for other in refused), key=len)
        raise UndecidedError(f"it depends on {settings}, which the object doesn't give")
    if refused:
        raise next(iter(refused.values()))
    return _common(list(admitted.values()))


def _require_working_plugins(pod: Pod, node: ClusterNode, topology: Topology | None) -> None:
    """For device resources that no zone lists. A request above zero fails node-wide, or goes to DRA."""
    for container in pod.containers:
        for name, amount in container.requests.items():
            exhausted = node.allocatable.get(name) == 0 and is_device(name)
            if exhausted and not amount and not (topology and topology.lists(name)):
                require_healthy_device(name, node, f"container {container.name}")


def _admit_copies(
    pod: Pod, rules: Rules, node: ClusterNode, topology: Topology, limit: int, after: Sequence[Pod]
) -> Admission:
    replay = Replay(pod, rules, node, topology)
    if not replay.demands:
        return Admission([], limit, copies_exact=True)
    earlier = [Replay(other, rules._replace(pins_pod_level=False), node, topology) for other in after]
    stocks = possible_stocks(_sizes([*earlier, replay]), node, topology)
    for other in earlier:
        stocks = distinct(left for stock in stocks for left in _left_by(other, stock))
    left, placements = replay.run(stocks)
    if limit <= 1 or not replay.repeatable:
        return Admission(placements, min(1, limit), copies_exact=limit <= 1)
    return Admission(placements, *_count_copies(replay, stocks, left, limit))


def _count_copies(replay: Replay, before: Sequence[Stock], left: Iterable[Stock], limit: int) -> tuple[int, bool]:
    """Goes on from what the first copy left. Returns the count, and whether it is exact."""
    copies, exact, reserve = 1, True, replay.reserve()
    try:
        while copies < limit:
            stocks = distinct(left)
            # An init container's memory comes free once it has run, and more may fit then.
            exact &= not any(bank.reusable for stock in stocks if stock.memory for bank in stock.memory.banks)
            stocks = [stock.settled() for stock in stocks]
            if len(stocks) == len(before) == 1:
                skipped, stocks[0] = stocks[0].skip_ahead(before[0], reserve, limit - copies - 1)
                copies += skipped
            before, (left, _) = stocks, replay.run(stocks)
            copies += 1
    except RefusedError:
        return copies, exact
    except UndecidedError:
        return copies, False
    return limit, True


def _left_by(replay: Replay, stock: Stock) -> Iterable[Stock]:
    if not replay.repeatable:
        raise UndecidedError("an earlier pod gets devices that are in several zones or in none")
    try:
        return map(Stock.settled, distinct(replay.run([stock])[0]))
    except RefusedError:
        return [stock]


def _sizes(replays: Iterable[Replay]) -> dict[str, set[int]]:
    sizes = defaultdict(set)
    for replay in replays:
        for amounts in (replay.whole, *(demand.amounts for demand in replay.demands)):
            for name, amount in amounts.items():
                sizes[name].add(amount)
    return sizes


def _common(admissions: Sequence[Admission]) -> Admission:
    """What holds under every one of the possible rules."""
    first, *others = admissions
    if not others:
        return first
    placements = [
        placement if all(placement in other.placements for other in others) else placement._replace(zones=None)
        for placement in first.placements
    ]
    copies = min(admission.copies for admission in admissions)
    return Admission(placements, copies, all(admission[1:] == (copies, True) for admission in admissions))
