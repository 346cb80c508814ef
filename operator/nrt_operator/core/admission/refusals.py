"""The reasons for which a kubelet refuses a pod, and the two ways in which a replay of its admission stops early."""

from collections.abc import Sequence

from nrt_operator.core.admission.fit import Shortage

# What the kubelet writes into the status of a pod that it refuses
MISALIGNED = "TopologyAffinityError"
PARTIAL_CORE = "SMTAlignmentError"
NOT_ALLOCATED = "UnexpectedAdmissionError"
NO_SHARED_POOL = "EmptyPodSharedPoolError"
NO_POD_LEVEL = "PodLevelResourcesNotSupported"
OUT_OF = "OutOf"  # Followed by the resource's name
REFUSAL_REASONS = (MISALIGNED, PARTIAL_CORE, NOT_ALLOCATED, NO_SHARED_POOL, NO_POD_LEVEL, OUT_OF)


class RefusedError(Exception):
    """The kubelet would not admit the pod. `reason` is None if it may give one of several, or would never answer.

    Like UndecidedError, it never leaves this package: `admit.py` turns it into a Fit.
    """

    def __init__(self, reason: str | None, message: str, shortages: Sequence[Shortage] = ()) -> None:
        super().__init__(message)
        self.reason = reason
        self.shortages = shortages


class UndecidedError(Exception):
    """The answer depends on something that the API doesn't show. The message says what."""
