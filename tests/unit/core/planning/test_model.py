"""Pods are added to the node model and removed from it in any sequence."""

from random import Random

import pytest

from nrt_operator.core.cluster.nodes import parse_node, with_pods
from nrt_operator.core.cluster.requests import count_pod
from nrt_operator.core.planning.model import NodeModel
from nrt_operator.core.topology.reading import parse_topology
from unit import bodies
from unit.core.admission.machines import GI, counted, node_model, part, random_shape


@pytest.mark.parametrize("scope", ["container", "pod"])
@pytest.mark.parametrize("policy", ["single-numa-node", "restricted", "best-effort", "none"])
def test_whatever_came_and_went_a_node_holds_what_its_pods_took_and_ends_up_empty(policy, scope):
    # Under best-effort a release can free memory in the wrong zone of a group, in the kubelet as in the model.
    memory = "None" if policy == "best-effort" else "Static"
    empty, random, added = node_model(4, policy, topologyManagerScope=scope, memoryManagerPolicy=memory), Random(0), 0
    for _ in range(15):
        model = empty
        for number in range(12):
            fuller = model.with_pod(random_shape(random, 2, f"p{number}"))
            if fuller and not fuller.doubt:
                model, added = fuller, added + 1
            if model.added and random.random() < 0.3:
                model = model.without([random.choice(sorted(model.added))])
            for state, portions in model.possibilities:
                for name, free in state.free().items():
                    taken = sum(portion.amount for portion in portions if portion.resource == name)
                    assert sum(free) + taken == sum(empty.states[0].free()[name])
        assert model.emptied().states == empty.states
        for name in random.sample(sorted(model.added), len(model.added)):
            model = model.without([name])
        assert (model.states, list(model.node.pods)) == (empty.states, [])
    assert added > 40


def test_pods_that_the_object_shows_leave_once_and_may_come_back():
    a, b, c = bodies.pod("a", 10), bodies.pod("b", 6), bodies.pod("c", 12)
    topology, *pods = bodies.occupied("n", [a, b], [c])
    (node,) = with_pods([parse_node(bodies.node("n"))], map(count_pod, pods))
    model = NodeModel.of(node, parse_topology(topology))

    assert model.with_pod(count_pod(bodies.pod("new", 8))) is None
    lighter = model.without(["ns/a"])
    assert lighter.without(["ns/a"]).available["cpu"] == [10000, 4000]
    assert lighter.without(["ns/c"]).states == model.without(["ns/c", "ns/a"]).states
    again = lighter.with_pod(count_pod(a))
    assert again.states == model.states
    assert again.without(["ns/a"]).states == lighter.states
    assert again.emptied().without(["ns/b"]).available["cpu"] == [16000, 16000]
    assert model.available["cpu"] == [0, 4000]


def test_memory_from_one_zone_of_a_group_is_given_back_once():
    wide = node_model(2, "best-effort").with_pod(counted(part("100m", "40Gi"), name="wide"))
    state = wide.states[0]._replace(memory=wide.states[0].memory.take({"memory": GI}, 0b10, for_init=False))
    assert [portion[2:4] for portion in state.taken_since(wide.states[0], "p")] == [((1,), GI)]
