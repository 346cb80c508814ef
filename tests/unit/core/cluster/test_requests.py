"""What a pod counts for, where that changed between versions of Kubernetes."""

import pytest

from nrt_operator.core.cluster.manifests import find_templates
from nrt_operator.core.cluster.requests import count_pod

BEFORE, SINCE = (1, 36), (1, 37)


def resized(name, wanted, granted):
    """A container's spec and its status."""
    amounts = {"cpu": str(granted)}
    status = {"name": name, "resources": {"requests": amounts}, "allocatedResources": amounts}
    return {"name": name, "resources": {"requests": {"cpu": str(wanted)}}}, status


def pod(*apps, init=(), **status):
    spec = {"containers": [spec for spec, _ in apps], "initContainers": [spec for spec, _ in init]}
    status |= {"containerStatuses": [each for _, each in apps], "initContainerStatuses": [each for _, each in init]}
    return {"metadata": {"name": "pod", "namespace": "ns"}, "spec": spec, "status": status}


INFEASIBLE = [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]
CLAIMED = [{"resourceClaimName": "claim", "mapping": [{"name": "cpu", "quantity": "8"}]}]


@pytest.mark.parametrize(
    ("body", "before", "since"),
    [
        pytest.param(pod(resized("a", 4, 2)), 4, 4, id="growing"),
        pytest.param(pod(resized("a", 2, 4)), 4, 4, id="shrinking"),
        pytest.param(pod(resized("a", 4, 2), conditions=INFEASIBLE), 2, 2, id="infeasible"),
        pytest.param(pod(resized("a", 4, 2), resize="Infeasible"), 2, 2, id="infeasible-before-1.33"),
        pytest.param(pod(resized("a", 1, 3), resized("b", 3, 1)), 6, 4, id="swapped"),
        pytest.param(pod(resized("a", 1, 1), init=[resized("i", 2, 8)]), 2, 8, id="init-container"),
        pytest.param(pod(resized("a", 1, 1), nodeAllocatableResourceClaimStatuses=CLAIMED), 9, 9, id="claimed-cpus"),
    ],
)
def test_cpus_are_counted_as_the_nodes_version_does(body, before, since):
    assert [count_pod(body, version).requests["cpu"] for version in (BEFORE, SINCE)] == [before * 1000, since * 1000]


def test_newer_api_servers_default_the_pod_level_limits_which_makes_the_pod_guaranteed():
    amounts = {"cpu": "4", "memory": "4Gi"}
    spec = {"resources": {"requests": amounts}, "containers": [{"name": "a", "resources": {"limits": amounts}}]}

    (template,) = find_templates([{"spec": spec}], "pod.yaml")

    assert [template.counted(version).pod.guaranteed for version in (BEFORE, SINCE)] == [False, True]
