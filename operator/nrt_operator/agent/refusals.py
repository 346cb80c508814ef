"""Holds the pods that the kubelet refuses against settings that were only read from files."""

from typing import NamedTuple

from nrt_operator.core.accounting.pods import Pod
from nrt_operator.core.accounting.snapshot import KubeletConfig
from nrt_operator.core.admission.refusals import MISALIGNED, PARTIAL_CORE


class Refusal(NamedTuple):
    """A pod that the kubelet has refused."""

    pod: Pod
    reason: str
    time: float  # When the kubelet first saw the pod, on the wall clock


def contradicts(refusal: Refusal, config: KubeletConfig) -> bool:
    """Whether a kubelet with this config never gives that reason."""
    if refusal.reason == MISALIGNED:
        return config.topology_policy in ("none", "best-effort")
    return refusal.reason == PARTIAL_CORE and not config.may_want_whole_cores
