"""Pods that are said to fit in any order do, even if other pods end meanwhile."""

from itertools import permutations
from random import Random

import pytest

from nrt_operator.core.cluster.nodes import parse_node
from nrt_operator.core.cluster.requests import count_pod
from nrt_operator.core.planning.arrivals import depends_on_free_room, fit_in_any_order
from nrt_operator.core.planning.model import NodeModel
from nrt_operator.core.topology.reading import parse_topology
from unit.bodies import GPU, node, pod, topology

NODE = parse_node(node("a"))


def is_proved(pods, free, **settings):
    return fit_in_any_order(
        list(map(count_pod, pods)), NodeModel.of(NODE, parse_topology(topology("a", free, **settings)))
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
    assert is_proved(pods, free, gpus=gpus) == proved


def test_devices_that_serve_two_zones_are_not_counted_in_each():
    assert not is_proved([pod("p", 1, gpus=1)] * 3, (16, 16), **{f"devices/{GPU}": "0+1=2/2/2"})


def test_a_pod_of_several_containers_needs_room_in_every_zone():
    pods = [pod("p", 4, 4), pod("p", 1)]
    assert is_proved(pods, (9, 16))
    assert not is_proved(pods, (3, 16))


def test_under_pod_scope_more_room_can_mislead_a_pod_whose_init_container_alone_has_hugepages():
    def depends(*kinds):
        body = pod("p", 1, init=[1])
        for kind in kinds:
            body["spec"][kind][0]["resources"]["requests"]["hugepages-2Mi"] = "2Mi"
        model = NodeModel.of(NODE, parse_topology(topology("a", (16, 16), topologyManagerScope="pod")))
        return depends_on_free_room(count_pod(body), model.kubelet)

    assert [depends(), depends("initContainers", "containers"), depends("initContainers")] == [False, False, True]


def test_landings_are_not_listed_beside_a_pod_that_can_take_from_two_zones():
    trainers = [pod("p", 1, gpus=2)] * 2
    assert is_proved([*trainers, pod("p", 4)], (16, 16))
    assert not is_proved([*trainers, pod("p", 2, 2)], (16, 16))


def test_with_no_policy_a_pod_takes_from_every_zone():
    four_zones = {"gpus": (1, 1, 1, 1)}
    assert not is_proved([pod("p", 9)] * 2, (4, 4, 4, 4), policy="none", **four_zones)
    assert is_proved([pod("p", 2)] * 8, (0, 0, 0, 16), **four_zones)


@pytest.mark.parametrize("scope", ["container", "pod"])
@pytest.mark.parametrize("policy", ["none", "best-effort", "restricted", "single-numa-node"])
def test_a_proof_holds_in_every_order_and_with_any_more_room(policy, scope):
    random, proofs = Random(f"{policy} {scope}"), 0

    def any_pod():
        cpus = [random.randint(1, 6) for _ in range(random.choice([1, 1, 2]))]
        init = [random.randint(1, 6)] * random.choice([0, 0, 1])
        return count_pod(pod("p", *cpus, init=init, gpus=random.choice([0, 0, 0, 1, 2])))

    def figures(free, gpus):
        return NodeModel.of(
            NODE, parse_topology(topology("a", free, policy=policy, gpus=gpus, topologyManagerScope=scope))
        )

    for _ in range(400):
        pods = [any_pod() for _ in range(random.randint(2, 3))]
        cpus, gpus = [random.randint(2, 16) for _ in range(2)], [random.randint(0, 2) for _ in range(2)]
        if fit_in_any_order(pods, figures(cpus, gpus)):
            proofs += 1
            later = figures([random.randint(free, 16) for free in cpus], [random.randint(free, 2) for free in gpus])
            for order in permutations(pods):
                model = later
                for number, each in enumerate(order):
                    assert model.admission(each).answer != "no"
                    model = model.with_admitted(each.named("ns", str(number))) or model
    assert proofs >= 30
