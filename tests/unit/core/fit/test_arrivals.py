"""Pods that are said to fit in any order do, even if other pods end meanwhile."""

from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nrt_operator.core.accounting.pods import parse_pod
from nrt_operator.core.cluster.nodes import parse_node
from nrt_operator.core.cluster.topology import parse_topology
from nrt_operator.core.fit.arrivals import fit_in_any_order
from nrt_operator.core.fit.kubelet import admit
from unit.bodies import node, pod, topology

NODE = parse_node(node("a"))
CPUS, GPUS = st.integers(0, 16), st.integers(0, 2)
PODS = st.builds(
    lambda cpus, init, gpus: parse_pod(pod("p", *cpus, init=init, gpus=gpus)),
    st.lists(st.integers(1, 6), min_size=1, max_size=2),
    st.lists(st.integers(1, 6), max_size=1),
    st.sampled_from([0, 0, 1, 2]),
)


@pytest.mark.parametrize(
    ("free", "gpus", "pods", "proved"),
    [
        ((15, 16), (2, 2), [pod("p", 10), pod("p", 10)], True),
        ((15, 16), (2, 2), [pod("p", 10)] * 3, False),
        ((15, 16), (2, 2), [pod("p", 1)] * 14, True),
        ((15, 16), (2, 2), [pod("p", 2, init=[2])] * 3, True),
        # Both fit now in either order. But one CPU more in zone 0 would draw the first there, to the only GPU.
        ((3, 16), (1, 0), [pod("p", 4), pod("p", 3, gpus=1)], False),
    ],
)
def test_what_is_proved(free, gpus, pods, proved):
    figures = parse_topology(topology("a", free, gpus=gpus))
    assert fit_in_any_order(list(map(parse_pod, pods)), NODE, figures) == proved


@settings(max_examples=600)
@given(
    st.lists(PODS, min_size=2, max_size=3),
    st.sampled_from(["none", "best-effort", "restricted", "single-numa-node"]),
    st.sampled_from(["container", "pod"]),
    st.lists(st.lists(CPUS, min_size=2, max_size=2).map(sorted), min_size=2, max_size=2),
    st.lists(st.lists(GPUS, min_size=2, max_size=2).map(sorted), min_size=2, max_size=2),
)
def test_a_proof_holds_in_every_order_and_with_any_more_room(pods, policy, scope, cpus, gpus):
    now, later = (
        parse_topology(topology("a", free, policy=policy, gpus=devices, topologyManagerScope=scope))
        for free, devices in zip(zip(*cpus, strict=True), zip(*gpus, strict=True), strict=True)
    )
    if fit_in_any_order(pods, NODE, now):
        for *earlier, last in permutations(pods):
            assert admit(last, NODE, later, 1, after=earlier).placements
