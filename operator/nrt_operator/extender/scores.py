"""How good each node that passed is for a pod."""

from collections.abc import Sequence
from enum import IntEnum

from nrt_operator.core.cluster.requests import CountedPod, exclusive_requests, total
from nrt_operator.extender.judge import Ruling

MAX_SCORE = 10


class Grade(IntEnum):
    """How good a node that passes is, worst first."""

    CANT_TELL = 0
    UNALIGNED = 1
    ALIGNED = 2


def score(pod: CountedPod, rulings: Sequence[Ruling], *, packs: bool) -> list[int]:
    """Gives each grade that occurs a band of its own, within which the strategy orders the nodes.

    The bands fill the whole range, or the scheduler's own preference for empty nodes would outweigh packing.
    """
    merits = [None if ruling.rejection else ruling.merit or _merit(pod, ruling) for ruling in rulings]
    fullnesses: dict[int, list[float]] = {grade: [] for grade in Grade}
    for grade, fullness in filter(None, merits):
        fullnesses[grade].append(fullness)
    grades = [grade for grade in fullnesses if fullnesses[grade]]
    width = MAX_SCORE / (2 * len(grades) - 1) if grades else 0
    bases, slopes = {}, {}  # The score at a fullness of zero, and how it rises
    for position, grade in enumerate(grades):
        worst, best = sorted((min(fullnesses[grade]), max(fullnesses[grade])), reverse=not packs)
        slopes[grade] = width / (best - worst) if best != worst else 0
        bases[grade] = 2 * position * width - slopes[grade] * worst
    return [round(bases[merit[0]] + slopes[merit[0]] * merit[1]) if merit else 0 for merit in merits]


def _merit(pod: CountedPod, ruling: Ruling) -> tuple[int, float]:
    """Gives the grade, and how full the zones that the pod would get are once it is there."""
    fit, model = ruling.fit, ruling.model
    if fit is None or model is None:
        return Grade.CANT_TELL, 0
    if not fit.placements or model.topology is None:
        return Grade.UNALIGNED, 0
    positions = {position for placement in fit.placements for position in placement.zones or ()}
    zones, shares = model.topology.zones, []
    for name, size in total(exclusive_requests(pod.pod, container) for container in pod.pod.containers).items():
        if free := model.available.get(name):
            within = positions if positions and len(free) == len(zones) else range(len(zones))
            allocatable = sum(zones[position].figures(name).allocatable for position in within)
            left = sum(free[position] for position in within if position < len(free)) - size
            shares.append(min(1, 1 - left / max(1, allocatable)))
    grade = Grade.ALIGNED if all(placement.aligned for placement in fit.placements) else Grade.UNALIGNED
    ruling.merit = grade, sum(shares) / len(shares) if shares else 0
    return ruling.merit
