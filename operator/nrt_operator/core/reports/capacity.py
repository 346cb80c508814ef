"""What one shape of pod leaves unused on a node."""

from collections.abc import Collection
from typing import NamedTuple

from nrt_operator.core.cluster.requests import PODS, CountedPod
from nrt_operator.core.planning.node_wide import free_for_pods
from nrt_operator.core.planning.stranding import stranded
from nrt_operator.core.reports.verdict import Verdict
from nrt_operator.core.values.wording import resource_order


class Stranding(NamedTuple):
    """One resource that the shape asks for."""

    free: int  # Node-wide
    stranded: int  # What is still free once no more of the shape fit


def find_stranded(pod: CountedPod, verdict: Verdict, resources: Collection[str]) -> dict[str, Stranding]:
    """Tells what is stranded of those resources, or else of all that the pod requests."""
    names = sorted(resources or pod.requests.keys() - {PODS}, key=resource_order)
    free = {name: free_for_pods(name, verdict.node) for name in names if pod.requests[name]}
    return {
        name: Stranding(amount, stranded(amount, verdict.copies, pod.requests[name])) for name, amount in free.items()
    }
