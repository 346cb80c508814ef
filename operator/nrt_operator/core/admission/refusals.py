"""The ways in which the model can fail to place a pod."""

from collections.abc import Sequence
from typing import NamedTuple

# The reasons that the kubelet writes into the status of a pod that it refuses
MISALIGNED = "TopologyAffinityError"
PARTIAL_CORE = "SMTAlignmentError"
NOT_ALLOCATED = "UnexpectedAdmissionError"
NO_SHARED_POOL = "EmptyPodSharedPoolError"
OUT_OF = "OutOf"  # Followed by the resource's name


class Shortage(NamedTuple):
    """Too little of one resource in one place."""

    resource: str
    zones: tuple[int, ...]  # By position. Empty for the whole node.
    requested: int
    available: int


class RefusedError(Exception):
    """The kubelet would not admit the pod. `reason` is None if it may give one of several, or would never answer."""

    def __init__(self, reason: str | None, message: str, shortages: Sequence[Shortage] = ()) -> None:
        super().__init__(message)
        self.reason = reason
        self.shortages = shortages


class UndecidedError(Exception):
    """The answer depends on something that the API doesn't show. The message says what."""
