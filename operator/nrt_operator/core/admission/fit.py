"""The one kind of answer to "does this pod fit?"."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

Answer = Literal["yes", "no", "unknown"]


class Shortage(NamedTuple):
    """Too little of one resource in one place."""

    resource: str
    zones: tuple[int, ...]  # By position. Empty for the whole node.
    requested: int
    available: int


class Placement(NamedTuple):
    """Where a container gets what is its own."""

    container: str
    resources: tuple[str, ...]
    zones: tuple[int, ...] | None  # By position. None if the kubelet's choice can't be told.
    aligned: bool


class Fit(NamedTuple):
    """Yes, no or can't tell, with the reason."""

    answer: Answer
    message: str | None = None  # Why the answer isn't yes
    reason: str | None = None  # What the kubelet would write into the pod's status
    shortages: Sequence[Shortage] = ()
    placements: Sequence[Placement] = ()
    copies: int = 0  # How many such pods fit one after the other, up to the number that was asked about
    more_may_fit: bool = False  # It can't be told whether one more than `copies` would.

    @property
    def zones(self) -> set[int]:
        """The positions of the zones that its containers are known to get."""
        return {zone for placement in self.placements for zone in placement.zones or ()}


def cant_tell(why: str, shortages: Sequence[Shortage] = ()) -> Fit:
    return Fit("unknown", why, shortages=shortages, more_may_fit=True)


def combine(*fits: Fit) -> Fit:
    """Joins the answers of checks that must all pass. The first no decides, or else the first can't tell."""
    for answer in ("no", "unknown"):
        for fit in fits:
            if fit.answer == answer:
                return fit
    copies = min(fit.copies for fit in fits)
    more_may_fit = all(fit.more_may_fit or fit.copies > copies for fit in fits)
    return fits[0]._replace(copies=copies, more_may_fit=more_may_fit)
