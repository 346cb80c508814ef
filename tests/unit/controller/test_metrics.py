"""The counts of waiting pods, and the room for named shapes."""

import asyncio

import pytest

from nrt_operator.controller.settings import ControllerSettings
from nrt_operator.controller.shape_metrics import ShapeMetrics
from nrt_operator.controller.waiting import Queue, classify, watch_unbound_pods
from nrt_operator.core.planning.trust import Distrust
from nrt_operator.core.values.errors import SettingError
from nrt_operator.extender import judge
from nrt_operator.live.cluster_state import ClusterState
from nrt_operator.service.health import Health
from nrt_operator.service.settings import load_settings
from unit.controller.rig import NO_ZONE, cache_for, machine, synced_cluster, waiting


def shapes_in(folder, text):
    (folder / "config.yaml").write_text(text)
    return load_settings(ControllerSettings, {}, {}, folder / "config.yaml").shapes


def test_each_of_the_extenders_rejections_has_its_reason():
    rulings = {name: each for name, each in vars(judge).items() if isinstance(each, judge.Ruling) and each.rejection}
    assert {name: classify(each.rejection, nominated=False).reason for name, each in rulings.items()} == {
        **dict.fromkeys(("NO_ALIGNED_ROOM", "NO_WHOLE_CORES", "REFUSED", "ENDANGERS"), "zone"),
        **dict.fromkeys(("PODS_ARE_LEAVING", "CLAIMED"), "turn"),
        "CANT_TELL": "cant_tell",
        "NO_OBJECT_YET": "figures",
    }
    assert {classify(f"NUMA: {each}", nominated=False).reason for each in Distrust} == {"figures"}


def test_a_waiting_pod_counts_under_one_reason_until_it_goes():
    health = Health()
    pods = watch_unbound_pods(Queue(health, print), health)

    def counts():
        (family,) = (each for each in health.registry.collect() if each.name == "nrt_waiting_pods")
        return {sample.labels["reason"]: sample.value for sample in family.samples if sample.value}

    mixed = waiting("mixed", 10, f"1 NUMA: {Distrust.AGENT_DOWN}, {NO_ZONE}")
    for body in (mixed, waiting("plugin", 10, "1 cannot align pod"), waiting("other", 10, "1 Insufficient cpu.")):
        pods.apply("ADDED", body)
    assert counts() == {"zone": 2}
    mixed["status"]["nominatedNodeName"] = "a"
    pods.apply("MODIFIED", mixed)
    assert counts() == {"zone": 1, "victims": 1}
    pods.apply("DELETED", mixed)
    assert counts() == {"zone": 1}


def test_the_room_for_a_shape_follows_the_nodes_and_what_is_unknown_is_not_stranded(clock, tmp_path):
    shapes = shapes_in(tmp_path, "shapes: {ten: {resources: {cpu: 10}, nodeSelector: {pool: a}}}")
    cluster, health, pool = ClusterState(clock, clock), Health(), {"pool": "a"}
    metrics = ShapeMetrics(cluster, shapes, health)
    empty = machine("empty", labels=pool)
    down = machine("down", labels=pool, untrusted="kubeletDown")
    synced_cluster(cluster, [*machine("split", [9], [9], labels=pool), *empty, *down, *machine("other-pool")])

    def figures():
        asyncio.run(metrics.reconcile())
        value, names = health.registry.get_sample_value, ("pods_that_fit", "pods_node_wide", "undecided_nodes")
        stranded = value("nrt_shape_stranded", {"shape": "ten", "resource": "cpu"})
        return *(value(f"nrt_shape_{name}", {"shape": "ten"}) for name in names), stranded

    assert figures() == (2, 1 + 3 + 3, 1, 14 + 12)
    for body in empty:
        cache_for(cluster, body).apply("DELETED", body)
    assert figures() == (0, 1 + 3, 1, 14)


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        ("[a]", "expected a mapping"),
        ("{a: {cpu: 2}}", "unknown key 'cpu'; a shape takes resources"),
        ("{a: }", "names no resource"),
        ("{a: {resources: {cpu: lots}}}", "'a'.*lots"),
        ("{a: {resources: {cpu: 1}, nodeSelector: {gpu: true}}}", "put it in quotes"),
        ("{a: {resources: {cpu: 1}, tolerations: {key: gpu}}}", "expected a list"),
    ],
)
def test_a_bad_shape_is_named(tmp_path, shapes, cause):
    with pytest.raises(SettingError, match=cause):
        shapes_in(tmp_path, f"shapes: {shapes}")
