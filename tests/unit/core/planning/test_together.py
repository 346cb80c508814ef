"""Sets of pods on several nodes: a yes comes with a placement, and a no with no placement existing."""

from itertools import permutations, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nrt_operator.core.cluster.nodes import parse_node
from nrt_operator.core.cluster.requests import count_pod
from nrt_operator.core.planning import together
from nrt_operator.core.planning.model import NodeModel
from nrt_operator.core.planning.sets import PodSet
from nrt_operator.core.planning.together import place_together
from nrt_operator.core.topology.reading import parse_topology
from unit.bodies import node, pod, topology


def nodes(*free, **attributes):
    objects = (parse_topology(topology(f"n{index}", zones, **attributes)) for index, zones in enumerate(free))
    return {each.node: NodeModel.of(parse_node(node(each.node)), each) for each in objects}


def sets(models, *wanted):
    """A set for each count with its containers' CPUs."""
    pods = [(count, count_pod(pod("new", *cpus))) for count, *cpus in wanted]
    return [
        PodSet(str(at), lambda _, it=it: it, count, list(models), "extender") for at, (count, it) in enumerate(pods)
    ]


def admit(models, arrivals):
    """Whether each pod is admitted when it comes to its node."""
    models = dict(models)
    for pods, name in arrivals:
        if not (fuller := pods.add_to(models[name])[1]):
            return False
        models[name] = fuller
    return True


def test_two_sets_are_not_promised_the_same_hole():
    models = nodes([12, 12])
    assert place_together(models, sets(models, (1, 12), (1, 10))).answer == "yes"
    plan = place_together(models, sets(models, (2, 12), (1, 7)))
    assert (plan.answer, len(plan.spots)) == ("no", 2)


def test_an_order_is_found_in_which_the_kubelet_leaves_no_gap():
    """It takes the first zone that has room, so any one set first would strand CPUs."""
    models = nodes([10, 10])
    plan = place_together(models, sets(models, (2, 4), (4, 3)))
    assert plan.answer == "yes"
    assert sorted((spot.key, *spot.zones) for spot in plan.spots) == [
        ("0", 0),
        ("0", 1),
        *[("1", 0)] * 2,
        *[("1", 1)] * 2,
    ]


def test_a_node_that_cannot_tell_keeps_a_no_from_being_sure():
    models = nodes([12, 12]) | {"silent": nodes([16, 16], policy=None)["n0"]}
    models["silent"] = NodeModel.of(parse_node(node("silent")), models["silent"].topology)
    assert place_together(models, sets(models, (2, 12), (1, 7))).answer == "unknown"


@pytest.mark.parametrize(
    ("wanted", "answer"),
    [
        ([(50, 12), (51, 12)], "no"),  # Of one kind
        ([(101, 12), (1, 2)], "no"),  # One set alone
        ([(100, 12), (110, 4)], "no"),  # Node-wide
        ([(100, 12), (1, 7)], "unknown"),
    ],
)
def test_what_is_too_large_to_search_is_refused_only_by_a_bound(wanted, answer, monkeypatch):
    monkeypatch.setattr(together, "MAX_ADMISSIONS", 10)
    models = nodes(*[[16, 16]] * 50)
    assert place_together(models, sets(models, *wanted)).answer == answer


@settings(max_examples=60)
@given(
    st.lists(st.lists(st.integers(3, 12), min_size=2, max_size=2), min_size=1, max_size=2),
    st.lists(st.tuples(st.integers(1, 2), st.lists(st.integers(2, 8), min_size=1, max_size=2)), min_size=2, max_size=2),
)
def test_the_answer_is_that_of_trying_every_node_and_order(free, wanted):
    models = nodes(*free)
    asked = sets(models, *((count, *cpus) for count, cpus in wanted))
    pods = [each for each in asked for _ in range(each.count)]
    ways = (
        zip(order, names, strict=True)
        for order in set(permutations(pods))
        for names in product(models, repeat=len(pods))
    )

    plan = place_together(models, asked)

    assert plan.answer == ("yes" if any(admit(models, way) for way in ways) else "no")
    assert admit(models, [(asked[int(spot.key)], spot.node) for spot in plan.spots])
    assert (len(plan.spots) == len(pods)) == (plan.answer == "yes")
