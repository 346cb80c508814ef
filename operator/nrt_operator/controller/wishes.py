"""What a waiting pod wants of a node."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import product

from nrt_operator.controller.waiting import NO_WAIT, Wait, classify
from nrt_operator.core.cluster.requests import CountedPod
from nrt_operator.core.cluster.selection import Requirement, Selection, Term, parse_volume_selection
from nrt_operator.kube.client import ApiServer
from nrt_operator.kube.paths import segment
from nrt_operator.live.pods import WatchedPod


@dataclass(frozen=True)
class Wish:
    """A pod's requests and the nodes that it may go to. Replicas have equal wishes."""

    key: str
    pod: CountedPod = field(compare=False)
    selection: Selection = field(compare=False)


def wait_of(pod: WatchedPod | None) -> Wait:
    if pod is None or pod.unbound is None or pod.terminating or pod.finished:
        return NO_WAIT
    return classify(pod.unbound.complaint, nominated=bool(pod.nominated))


async def read_wish(api: ApiServer, pod: WatchedPod) -> Wish:
    """Adds the node affinity of the pod's volumes to its own, since a stand-in can't mount them."""
    assert pod.unbound
    selection = pod.unbound.selection
    for name in pod.unbound.volume_claims:
        path = f"/api/v1/namespaces/{segment(pod.namespace)}/persistentvolumeclaims/{segment(name)}"
        if volume := (await api.request("GET", path))["spec"].get("volumeName"):
            body = await api.request("GET", f"/api/v1/persistentvolumes/{segment(volume)}")
            if terms := parse_volume_selection(body["spec"]).terms:
                selection = narrowed(selection, terms)
    return Wish(repr((pod.template.shape.key, selection)), pod.template, selection)


def narrowed(selection: Selection, terms: Collection[Term]) -> Selection:
    """Gives the selection of those of its nodes that also match one of the terms."""
    if selection.terms is None:
        return replace(selection, terms=list(terms))
    pairs = product((term for term in selection.terms if term.labels or term.fields), terms)
    both = (Term(_joined(one.labels, other.labels), _joined(one.fields, other.fields)) for one, other in pairs)
    return replace(selection, terms=list(both))


def _joined(some: Collection[Requirement], others: Collection[Requirement]) -> list[Requirement]:
    return [*some, *(each for each in others if each not in some)]
