"""The ways in which the model can fail to place a pod."""

from collections.abc import Sequence
from typing import NamedTuple

# The reasons that the kubelet writes into the status of a pod that it refuses
MISALIGNED = "TopologyAffinityError"
PARTIAL_CORE = "SMTAlignmentError"
NOT_ALLOCATED = "UnexpectedAdmissionError"
OUT_OF = "OutOf"  # Followed by the resource's name


class Shortage(NamedTuple):
    resource: str
    zones: tuple[int, ...]  # By position. None at all stands for the whole node.
    requested: int
    available: int


class RefusedError(Exception):
    """The kubelet would refuse the pod."""

    def __init__(self, reason: str, message: str, shortages: Sequence[Shortage] = ()) -> None:
        super().__init__(message)
        self.reason = reason
        self.shortages = shortages


class UndecidedError(Exception):
    """The answer depends on something that the API doesn't show. The message says what."""
