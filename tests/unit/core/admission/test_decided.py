"""What the model decides although the API doesn't show the kubelet's every pick."""

from collections import Counter
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nrt_operator.core.admission.budget import Allowance
from nrt_operator.core.admission.cpu_manager import find_packing
from nrt_operator.core.admission.masks import every_mask, intersections
from nrt_operator.core.admission.memory_manager import Bank, Memory, MemoryNeed
from nrt_operator.core.admission.pools import Pool, PoolNeed
from nrt_operator.core.admission.topology_manager import suits
from unit.core.admission.machines import GPU, counted, node_model, part, random_shape

WHOLE_CORES = {"cpuManagerPolicyOptions": "full-pcpus-only=true"}


def answer(model, *apps, **spec):
    return model.admission(counted(*apps, **spec)).answer


class TestWholeCores:
    @pytest.mark.parametrize(
        ("siblings", "expected"), [("0/0", "yes"), ("2/0", "yes"), ("2/2", "no"), ("", "unknown"), ("2/x", "unknown")]
    )
    def test_the_last_free_cpus_go_by_the_free_siblings_of_reserved_ones(self, siblings, expected):
        model = node_model(free=[0, 16], reserved=2, reservedSiblings=siblings, **WHOLE_CORES)
        assert answer(model, part(16)) == expected

    def test_siblings_are_left_out_where_the_threads_per_core_average_down_to_one(self):
        model = node_model(1, reserved=4, reservedSiblings="4/4", threadsPerCore="1", **WHOLE_CORES)
        assert [answer(model, part(cpus)) for cpus in (8, 9)] == ["yes", "no"]

    def test_a_node_fills_to_its_last_whole_core_and_empties_again(self):
        model = node_model(reserved=2, reservedSiblings="2/2", **WHOLE_CORES)
        assert model.admission(counted(part(4)), copies=20)[-2:] == (7, False)
        for number in range(7):
            model = model.with_pod(counted(part(4), name=f"p{number}"))
        assert answer(model, part(2)) == "no"
        assert [answer(model.without(["ns/p6"]), part(cpus)) for cpus in (4, 6)] == ["yes", "no"]

    def test_a_pod_that_takes_a_whole_zone_takes_its_siblings_too(self):
        model = node_model(reserved=2, reservedSiblings="2/2", **WHOLE_CORES).with_pod(counted(part(14), name="all"))
        assert answer(model, part(16)) == "yes"
        assert answer(model.without(["ns/all"]), part(16), part(14)) != "yes"


@pytest.mark.parametrize(
    ("version", "gates", "expected"),
    [
        ("1.36.0", "", "unknown"),
        ("1.36.0", "PodLevelResourceManagers=false", "yes"),
        ("1.36.0", "PodLevelResourceManagers=true", "no"),
        ("1.34.3", "PodLevelResources=false", "no"),
    ],
)
def test_feature_gates_decide_a_pod_with_pod_level_resources(version, gates, expected):
    model = node_model(version=version, topologyManagerScope="pod", featureGates=gates)
    assert answer(model, {}, resources=part(20)["resources"]) == expected


@pytest.mark.parametrize("scope", ["container", "pod"])
@pytest.mark.parametrize(("zones", "per_socket"), [(4, 1), (4, 2), (8, 1), (8, 4)])
def test_under_1_percent_of_shapes_are_undecided_on_an_empty_best_effort_node(zones, per_socket, scope):
    model, random = node_model(zones, "best-effort", per_socket=per_socket, topologyManagerScope=scope), Random(1)
    answers = Counter(model.admission(random_shape(random, zones)).answer for _ in range(1000))
    assert answers["unknown"] < 10
    assert answers["yes"] > 900


def test_the_work_for_one_answer_is_bounded():
    model = node_model(8, "best-effort", cpuManagerPolicyOptions="distribute-cpus-across-numa=true")
    fit = model.admission(counted(part(70), part(20), part(20)))
    assert fit.answer == "unknown"
    assert "too many ways" in fit.message


def test_an_allowance_ends_a_series_of_answers_and_spoils_none():
    model = node_model(8, "best-effort", cpuManagerPolicyOptions="distribute-cpus-across-numa=true")
    costly, cheap, allowance = counted(part(71), part(20), part(20)), counted(part(3, "123Mi")), Allowance()
    assert allowance.attempt(lambda: model.admission(costly)).answer == "unknown"
    assert allowance.attempt(lambda: model.admission(cheap)) is None
    assert model.admission(cheap).answer == "yes"


@pytest.mark.parametrize(
    ("per_socket", "stock", "amount", "left"),
    [
        (1, (15, 16, 16, 16), 20, {(11, 0, 16, 16)}),
        (2, (15, 16, 16, 16), 34, {(13, 16, 0, 0)}),
        (1, (15, 16, 16, 16), 15, {(0, 16, 16, 16)}),
        (1, (15, 14, 16, 16), 14, {(15, 0, 16, 16), (13, 2, 16, 16)}),  # Two of the 14 may be on different cores.
    ],
)
def test_cpus_go_by_whole_sockets_then_whole_zones_then_from_the_fullest(per_socket, stock, amount, left):
    packing = find_packing((16,) * 4, [str(zone // per_socket) for zone in range(4)], 2)
    assert set(packing.draw(stock, 0b1111, amount)) == left


def test_nodes_that_differ_only_in_which_zone_is_fuller_share_no_answer():
    pod = counted(part(2, "40Gi"), part(2))
    lefts = [node_model(2, "best-effort", free=free).with_pod(pod).available["cpu"] for free in ([15, 16], [15, 14])]
    assert lefts == [[11000, 16000], [15000, 10000]]


@pytest.mark.parametrize(("policy", "gpus"), [("single-numa-node", 1), ("restricted", 4), ("best-effort", 3)])
def test_from_1_36_a_gpu_pod_fits_a_node_of_34_zones(policy, gpus):
    old, new = (
        node_model(2, policy, bare=32, version=each, memoryManagerPolicy="None") for each in ("1.34.3", "1.36.3")
    )
    assert [answer(model, part(7 * gpus, gpus=gpus)) for model in (old, new)] == ["no", "yes"]


def test_the_memory_manager_still_tries_all_sets_of_34_zones():
    assert answer(node_model(bare=32, version="1.36.3"), part(4, gpus=1)) == "unknown"


def test_an_allocation_strategy_may_pick_any_of_the_equally_good_zones():
    model = node_model(free=[6, 10], topologyManagerPolicyOptions="numa-allocation-strategy=least-allocated")
    assert [answer(model, part(cpus)) for cpus in (4, 10, 11)] == ["yes", "yes", "no"]
    assert [model.admission(counted(part(cpus))).placements[0].zones for cpus in (4, 10)] == [None, (1,)]
    assert answer(model, part(4), part(10)) == "unknown"
    assert answer(node_model(free=[6, 10]), part(4), part(10)) == "yes"


def members(masks):
    return sum(1 << mask for mask in set(masks))


@given(st.sets(st.integers(0, 15)), st.sets(st.integers(0, 15)))
def test_intersections_are_those_of_all_pairs(one, other):
    assert intersections(members(one), members(other), 4) == members(a & b for a in one for b in other)


COUNTS = st.tuples(*[st.integers(0, 3)] * 4)


@given(COUNTS, COUNTS, st.integers(0, 9), st.integers(1, 7), st.tuples(*[st.sampled_from([0, 1, 3, 4, 7])] * 3))
def test_hints_are_the_sets_that_suit(free, reusable, amount, offered, groups):
    devices = PoolNeed(Pool(GPU, (3,) * 4, free, reusable, (0b011,)), amount, offered)
    memory = MemoryNeed(Memory((Bank("memory", (3,) * 3, free[:3]),), groups), {"memory": amount + 1})
    for need in (devices, memory):
        assert need.hints(3) == members(mask for mask in every_mask(3) if suits(need, mask))
