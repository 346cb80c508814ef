"""Which node the prioritize verb puts first."""

import asyncio
from random import Random

import pytest

from nrt_operator.core.planning.stranding import Mix
from nrt_operator.extender.scores import MAX_SCORE
from unit.bodies import node, pod, topology
from unit.core.admission.machines import counted, node_model, part
from unit.extender.rig import Rig

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def scores(rig, body):
    reply = asyncio.run(rig.verbs.prioritize({"Pod": body, "NodeNames": sorted(rig.cluster.nodes)}))
    return {entry["Host"]: entry["Score"] for entry in reply}


def best(rig, body):
    return [name for name, score in scores(rig, body).items() if score == MAX_SCORE]


def used(name, free, gpus=(2, 2)):
    """The object of a node, and a pod that holds what isn't free on it."""
    holder = pod(f"on-{name}", 32 - sum(free), node=name, phase="Running", gpus=4 - sum(gpus))
    return topology(name, free, [f"on-{name}"], gpus=gpus), holder


@pytest.mark.parametrize(("strategy", "first", "second"), [("pack", "full", "empty"), ("spread", "empty", "full")])
def test_aligned_comes_before_unaligned_and_that_before_undecided(clock, strategy, first, second):
    others = topology("undecided", (16, 16), policy=None), topology("unaligned", (4, 4), policy="best-effort")
    rig = Rig(clock, strategy=strategy, undecided="pass")
    rig.sync(topology("empty", (16, 16)), *used("full", (6, 0)), *others)
    assert scores(rig, pod("new", 6)) == {first: 10, second: 2, "unaligned": 1}


def test_whole_nodes_and_zones_are_kept_before_any_large_pod_has_come(clock):
    rig = Rig(clock).sync(topology("empty", (16, 16)), *used("one-zone", (0, 16)))
    assert best(rig, pod("new", 4)) == ["one-zone"]
    rig = Rig(clock).sync(*used("both-begun", (10, 10)), *used("one-zone", (0, 16)))
    assert best(rig, pod("new", 4)) == ["both-begun"]


def test_a_pod_leaves_cpus_beside_free_gpus_once_pods_are_seen_to_need_them(clock):
    rig = Rig(clock).sync(*used("with-gpus", (8, 0), gpus=(1, 0)), *used("without", (11, 0), gpus=(0, 0)))
    for number in range(6):
        rig.see(pod(f"trainer-{number}", 6, gpus=1))
    assert best(rig, pod("new", 4)) == ["without"]


@pytest.mark.parametrize(("common", "expected"), [(6, "ten"), (4, "eight")])
def test_the_hole_that_is_left_suits_the_pods_that_the_cluster_runs(clock, common, expected):
    rig = Rig(clock).sync(*used("eight", (8, 0)), *used("ten", (10, 0)))
    scores(rig, pod("new", 4))
    for number in range(40):
        rig.see(pod(f"common-{number}", common))
    assert best(rig, pod("new", 4)) == [expected]


def test_preferred_node_affinity_and_soft_taints_come_before_packing(clock):
    labelled, tainted = [node("a"), node("b")], node("full")
    for body in labelled:
        body["metadata"]["labels"] = {"pool": "fast"}
    rig = Rig(clock).sync(topology("a", (16, 16)), *used("b", (12, 16)), *used("full", (4, 0)), *labelled)
    choosy, tolerant = pod("new", 4), pod("new", 4)
    term = {"weight": 1, "preference": {"matchExpressions": [{"key": "pool", "operator": "Exists"}]}}
    choosy["spec"]["affinity"] = {"nodeAffinity": {PREFERRED: [term]}}
    tolerant["spec"]["tolerations"] = [{"operator": "Exists"}]
    assert best(rig, choosy) == ["b"]
    tainted["spec"] = {"taints": [{"key": "going", "effect": "PreferNoSchedule"}]}
    rig.cluster.caches[1].apply("MODIFIED", tainted)
    assert (best(rig, pod("new", 4)), best(rig, tolerant)) == (["b"], ["full"])


def test_a_pod_that_no_kubelet_would_pin_gets_no_scores(clock):
    rig = Rig(clock).sync(topology("empty", (16, 16)), *used("full", (6, 0)))
    assert scores(rig, pod("shared", 0.5)) == scores(rig, pod("best-effort", 0)) == {}


@pytest.mark.parametrize(("zones", "policy"), [(2, "restricted"), (4, "single-numa-node")])
def test_packing_counts_as_many_copies_as_capacity_does(zones, policy):
    random = Random(0)
    for _ in range(200):
        model = node_model(zones, policy, free=[random.randint(0, 15) for _ in range(zones)])
        cpus, gib, gpus = random.choice(
            [(random.randint(1, 16), random.randint(1, 32), random.randint(0, 2))] * 3 + [(18, 40, 3)]
        )
        shape = counted(part(cpus, f"{gib}Gi", gpus))
        mix = Mix([(shape, 1)], [model.node.allocatable])
        assert mix.copies(mix.room(model, {})) == [model.fit(shape, copies=100).copies]
