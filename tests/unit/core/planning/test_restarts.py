"""Memory that a restarted kubelet takes again for init containers. Each zone has 100 bytes."""

import pytest

from nrt_operator.core.cluster.nodes import ClusterNode
from nrt_operator.core.cluster.requests import CountedPod
from nrt_operator.core.planning.arrivals import fit_in_any_order
from nrt_operator.core.planning.model import NodeModel
from nrt_operator.core.topology.document import Options, describe
from nrt_operator.core.topology.reading import parse_topology
from unit.snapshots import container, grant, ledgers, listed, pod, snapshot


def counted(name, memory, init=0):
    inits = [container("init", "init", memory=init)] if init else []
    return CountedPod(pod(name, *inits, container(memory=memory)), "worker", {"pods": 1}, {}, {})


def node_with(loader, others=0, init_held=False):
    """The loader runs in zone 0, where others hold that much more."""
    init, app = (each.requests["memory"] for each in loader.pod.containers)
    grants = {"init": grant("1", {0: init} if init_held else {}), "a": grant("1", {0: app})}
    pods = [loader, *[counted("other", others)] * bool(others)]
    by_uid = {"uid-loader": grants} | ({"uid-other": {"a": grant("2", {0: others})}} if others else {})
    state = snapshot(
        pods=[each.pod for each in pods],
        listed=[listed(uid.removeprefix("uid-"), a=held["a"]) for uid, held in by_uid.items()],
        ledgers=ledgers(by_uid),
    )
    topology = parse_topology(describe(state, Options()).document)
    return NodeModel.of(ClusterNode("worker", {"pods": 110}, (1, 34), pods=pods), topology)


@pytest.mark.parametrize(("memory", "answer"), [(30, "yes"), (31, "no"), (91, "yes")], ids=["beside", "into", "zone 1"])
def test_it_is_not_given_away(memory, answer):
    model, new = node_with(counted("loader", 10, init=60)), counted("new", memory)
    assert (model.fit(new).answer, model.fit(new, "stock").answer) == (answer, "yes")


def test_copies_stop_short_of_it():
    assert node_with(counted("loader", 10, init=60)).fit(counted("new", 10), copies=9).copies == 3


@pytest.mark.parametrize(
    ("others", "init_held", "killed"), [(30, False, set()), (31, False, {"ns/loader"}), (30, True, set())]
)
def test_the_pods_that_a_restart_would_kill_are_named(others, init_held, killed):
    assert node_with(counted("loader", 10, init=60), others, init_held).killed_by_restart == killed


def test_a_pod_must_leave_room_for_its_own_unless_no_node_could():
    model = node_with(counted("loader", 30, init=1))
    assert model.fit(counted("new", 20, init=60)).answer == "no"
    assert model.fit(counted("hopeless", 60, init=60)).answer == "yes"


def test_pods_are_not_sent_together_where_they_could_take_it():
    model = node_with(counted("loader", 10, init=60))
    assert fit_in_any_order([counted("new", 10)] * 3, model)
    assert not fit_in_any_order([counted("new", 20)] * 2, model)
