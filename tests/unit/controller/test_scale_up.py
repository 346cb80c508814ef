"""Which pods get a stand-in, what it says, and what follows when a node arrives."""

import json

import pytest

from unit.bodies import pod
from unit.controller.rig import Rig, machine, waiting

HOSTNAME, TYPE = "kubernetes.io/hostname", "node.kubernetes.io/instance-type"
ASKING = "Unschedulable"
DAEMON = {"ownerReferences": [{"kind": "DaemonSet"}]}


def fragmented(name="old", **options):
    """With 7 and 7 CPUs free."""
    return machine(name, [9], [9], **options)


def with_daemons(name, **options):
    return machine(name, [pod(f"{name}-a", 9, **DAEMON)], [pod(f"{name}-b", 9, **DAEMON)], **options)


def test_a_pod_gets_a_stand_in_after_its_wait_and_until_it_is_bound(clock):
    rig = Rig(clock, *fragmented(), waiting("big", 10))
    assert rig.after(9) == {}
    assert rig.after(1) == {"big": ASKING}
    assert rig.requirements("big") == [{HOSTNAME: ("NotIn", ["old"])}]
    rig.restart()
    assert (rig.after(1), rig.after(1000), rig.created) == ({"big": ASKING}, {"big": ASKING}, 1)
    rig.see(pod("big", 10, node="elsewhere"))
    assert rig.after(0) == {}


def test_a_stand_in_whose_pod_went_while_no_controller_ran_is_deleted(clock):
    rig = Rig(clock, *fragmented(), waiting("big", 10))
    assert rig.after(10)
    del rig.stored["big", False]
    rig.restart()
    assert rig.after(0) == {}


def test_it_holds_the_requests_and_the_choice_of_nodes_and_nothing_else(clock):
    toleration = {"key": "gpu", "operator": "Equal", "value": "yes", "effect": "NoSchedule"}
    terms = [{"matchExpressions": [{"key": "rack", "operator": "In", "values": [rack]}]} for rack in "ab"]
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
    body = waiting("big", 10, nodeSelector={"pool": "x"}, tolerations=[toleration], affinity=affinity)
    body["spec"] |= {"overhead": {"cpu": "250m"}, "serviceAccountName": "private"}
    body["spec"]["containers"][0] |= {"image": "private", "env": [{"name": "KEY", "value": "private"}]}
    body["metadata"] |= {"labels": {"app": "private"}, "annotations": {"note": "private"}}
    rig = Rig(clock, *fragmented(labels={"pool": "x", "rack": "b"}), body)
    assert rig.after(10)
    spec = rig.stand_ins["big"]["spec"]
    assert spec["containers"][0]["resources"]["requests"] == {"cpu": "10250m", "memory": str(2**30)}
    assert (spec["nodeSelector"], spec["tolerations"]) == ({"pool": "x"}, [toleration])
    assert rig.requirements("big") == [{"rack": ("In", [rack]), HOSTNAME: ("NotIn", ["old"])} for rack in "ab"]
    assert "private" not in json.dumps(rig.stand_ins)


def nominated(body):
    return body | {"status": body["status"] | {"nominatedNodeName": "old"}}


@pytest.mark.parametrize(
    "bodies",
    [
        pytest.param([*machine("old"), waiting("wide", 20)], id="larger than a zone"),
        pytest.param([*with_daemons("old"), waiting("big", 10)], id="DaemonSets leave no zone"),
        pytest.param([*fragmented(), waiting("big", 10, nodeSelector={HOSTNAME: "old"})], id="tied to one node"),
        pytest.param([*fragmented(), nominated(waiting("big", 10))], id="waits for victims"),
        pytest.param([*fragmented(), waiting("big", 10, "1 Insufficient cpu.")], id="the autoscaler sees it"),
        pytest.param([*fragmented(), waiting("big", 10, "1 NUMA: the node's agent is not ready")], id="figures"),
        pytest.param([*fragmented(), waiting("big", 10, priority=-11)], id="expendable"),
    ],
)
def test_no_node_is_asked_for(clock, bodies):
    assert Rig(clock, *bodies).after(3600) == {}


def test_a_node_that_may_yet_take_the_pod_gets_five_minutes(clock):
    rig = Rig(clock, *fragmented(), *machine("restarting", untrusted="kubeletStarting"), waiting("big", 10))
    assert rig.after(299) == {}
    assert rig.after(1) == {"big": ASKING}
    assert rig.requirements("big") == [{HOSTNAME: ("NotIn", ["old", "restarting"])}]


def test_the_most_urgent_pods_get_the_stand_ins_that_there_may_be(clock):
    nodes = [body for number in range(5) for body in fragmented(f"n{number}")]
    rig = Rig(clock, *nodes, *(waiting(f"p{number}", 10, priority=number) for number in range(5)), max_stand_ins=2)
    assert rig.after(10).keys() == {"p4", "p3"}
    rig.remove(waiting("p4", 10))
    assert rig.after(0).keys() == {"p3", "p2"}


def test_a_pod_for_which_the_autoscaler_sees_no_room_itself_gets_no_second_node(clock):
    rig = Rig(clock, *fragmented(), waiting("a", 10), waiting("b", 10))
    assert rig.after(10) == {"a": ASKING}, "the autoscaler puts one on the 14 free CPUs, and adds a node for the other"


def test_only_instance_types_that_would_hold_the_pod_are_asked_for_even_once_their_nodes_have_gone(clock):
    large = fragmented("large", labels={TYPE: "large"})
    rig = Rig(clock, *with_daemons("small", labels={TYPE: "small"}), *large)
    rig.see(large[0] | {"spec": {"taints": [{"key": "going", "effect": "NoSchedule"}]}})
    rig.remove(*large)
    rig.see(waiting("big", 10))
    assert rig.after(10)
    assert rig.requirements("big") == [{HOSTNAME: ("NotIn", ["small"]), TYPE: ("In", ["large"])}]


def test_for_karpenter_the_bar_is_a_label_of_ours(clock):
    rig = Rig(clock, *fragmented(), waiting("big", 10), scale_up="karpenter")
    assert rig.after(10) == rig.after(1000) == {"big": ASKING}
    assert rig.requirements("big") == [{"nrt-operator/hostname": ("NotIn", ["old"])}]
    assert rig.stored["old", False]["metadata"]["labels"]["nrt-operator/hostname"] == "old"


def test_each_node_is_labelled_once_for_all_stand_ins(clock):
    rig = Rig(clock, *fragmented("a"), *fragmented("b"), waiting("one", 10), waiting("two", 10), scale_up="karpenter")
    assert len(rig.after(10)) == 2
    assert [path for path in rig.patched if "/nodes/" in path] == ["/api/v1/nodes/a", "/api/v1/nodes/b"]


def test_a_node_that_the_model_trips_over_holds_up_no_other(clock, monkeypatch):
    rig = Rig(clock, *fragmented(), *fragmented("odd"), waiting("big", 10))
    monkeypatch.setattr(rig.cluster.nodes["odd"], "full_model", lambda _: 1 / 0)
    assert rig.after(10) == {"big": ASKING}


def test_a_volume_narrows_the_choice_and_one_that_is_missing_holds_up_no_other_pod(clock):
    def with_claim(name):
        return waiting(name, 10, volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": f"{name}-claim"}}])

    def volume(key, value):
        term = {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}
        return {"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}}

    rig = Rig(clock, *fragmented(labels={"az": "a"}), *map(with_claim, ("local", "lost", "zonal")))
    rig.volumes = {f"{name}-claim": {"spec": {"volumeName": name}} for name in ("local", "zonal")}
    rig.volumes |= {"local": volume(HOSTNAME, "old"), "zonal": volume("az", "a")}
    assert rig.after(10) == {"zonal": ASKING}
    assert rig.requirements("zonal") == [{"az": ("In", ["a"]), HOSTNAME: ("NotIn", ["old"])}]
    assert "scale-up" in rig.health.problems


def test_a_node_that_does_not_help_brings_one_event_and_a_pause_that_outlasts_a_restart_and_doubles(clock):
    rig = Rig(clock, *fragmented(), waiting("big", 10))
    assert rig.after(10)
    rig.see(*with_daemons("new", created=clock()))
    assert rig.after(10) == {"big": "Paused"}
    (event,) = rig.events
    assert (event["reason"], event["involvedObject"]["name"]) == ("ScaleUpDidNotHelp", "big")
    assert event["message"].startswith("Node new arrived and didn't take the pod")

    rig.restart()
    rig.see(waiting("alike", 10))
    assert rig.after(1799) == {"big": "Paused"}
    rig.remove(waiting("alike", 10))
    assert rig.after(1) == {"big": ASKING}
    assert rig.requirements("big") == [{HOSTNAME: ("NotIn", ["new", "old"])}]

    rig.restart()
    rig.see(*with_daemons("newer", created=clock()))
    assert rig.after(10) == rig.after(3599) == {"big": "Paused"}
    assert (len(rig.events), rig.created) == (2, 2)


def test_a_pod_that_is_made_again_does_not_end_the_pause(clock):
    rig = Rig(clock, *fragmented(), waiting("big", 10))
    rig.after(10)
    rig.see(*with_daemons("new", created=clock()))
    rig.after(10)
    rig.remove(waiting("big", 10))
    assert rig.after(10) == {}
    rig.see(waiting("again", 10))
    assert rig.after(1000) == {}
    assert rig.after(1000) == {"again": ASKING}


@pytest.mark.parametrize("has_object", [True, False])
def test_a_new_node_with_room_or_without_figures_gets_five_minutes_in_which_no_other_is_asked_for(clock, has_object):
    rig = Rig(clock, *fragmented(), waiting("big", 10))
    rig.after(10)
    rig.see(*machine("new", created=clock())[: 1 + has_object])
    assert rig.after(299) == {"big": "NodeArrived"}
    assert rig.after(1) == {"big": "Paused"}


def test_when_other_waiting_pods_take_the_new_node_another_is_asked_for_at_once(clock):
    rig = Rig(clock, *fragmented(), waiting("big", 10))
    rig.after(10)
    rivals = [waiting(name, 9, "1 Insufficient cpu.") for name in "ab"]
    rig.see(*rivals)
    rig.see(*machine("new", rivals[:1], rivals[1:], created=clock()))
    assert (rig.after(10), rig.events) == ({"big": ASKING}, [])
    assert rig.requirements("big") == [{HOSTNAME: ("NotIn", ["new", "old"])}]


def test_a_node_that_came_for_other_pods_and_is_too_small_changes_nothing(clock):
    rig = Rig(clock, *fragmented(), waiting("big", 10))
    rig.after(10)
    small = machine("small", created=clock())[0]
    small["status"]["allocatable"]["cpu"] = "4"
    rig.see(small)
    assert (rig.after(1000), rig.created) == ({"big": ASKING}, 1)
