"""Which nodes pass, and in what order they are preferred."""

import asyncio
import time

import pytest

from nrt_operator.core.admission import budget
from nrt_operator.core.planning.trust import Distrust
from nrt_operator.core.topology.fingerprint import fingerprint
from nrt_operator.core.values import names
from nrt_operator.extender import judge
from nrt_operator.extender.verbs import NotReadyError
from nrt_operator.live.listings import list_agent_pools
from nrt_operator.live.node_state import STALE_SECONDS
from unit.bodies import node, occupied, pod, topology

from .rig import Rig

AGENT_LABELS = dict(label.split("=") for label in names.AGENT_POD_SELECTOR.split(","))


def verdict(rig, body, name="a"):
    return asyncio.run(rig.filter(body, name))[name]


def agent(ready):
    body = pod("agent", 0, node="a", phase="Running", labels=AGENT_LABELS)
    body["status"]["conditions"] = [{"type": "Ready", "status": str(ready)}]
    return body


def test_an_unpinned_pod_is_placed_with_empty_caches_and_a_pinned_one_is_not():
    async def main():
        rig = Rig(time.monotonic)
        assert await rig.filter(pod("plain", 0), "a") == {"a": None}
        await rig.verbs.bind({"PodName": "plain", "PodNamespace": "ns", "PodUID": "plain", "Node": "a"})
        assert rig.sent == [("POST", "plain")]
        with pytest.raises(NotReadyError, match="not ready: starting"):
            await rig.filter(pod("pinned", 2), "a")

    asyncio.run(main())


def test_a_bound_pod_counts_until_the_object_covers_it_even_if_the_holders_name_it(clock):
    halfway = topology("a", (13, 4))
    halfway["metadata"]["annotations"] = {
        names.HOLDERS_ANNOTATION: '{"v":1,"pods":{"ns/first":{"init-0":{"c":"1-2"}}}}'
    }
    rig = Rig(clock).sync(halfway, pod("first", 10, init=[2], node="a"))
    assert verdict(rig, pod("second", 10)) == judge.NO_ALIGNED_ROOM.rejection
    rig.see(topology("a", (5, 4), ["first"]))
    assert (verdict(rig, pod("third", 5)), rig.cluster.nodes["a"].arrivals) == (None, [])


@pytest.mark.parametrize(("covers", "pods"), [([], [pod("unseen", 2, node="a")]), (["ended"], [])])
def test_an_object_that_stays_behind_its_pods_holds_the_node_back(clock, covers, pods):
    rig = Rig(clock).sync(topology("a", (16, 16), covers), *pods)
    assert verdict(rig, pod("new", 2)) is None
    clock.now += STALE_SECONDS
    assert verdict(rig, pod("new", 2)) == f"NUMA: {Distrust.BEHIND}"
    rig.see(topology("a", (14, 16), [body["metadata"]["uid"] for body in pods]))
    assert verdict(rig, pod("new", 2)) is None


def test_an_older_agents_fingerprint_shows_what_its_figures_cover(clock):
    def older(free, *pods):
        return topology("a", free, None, **{names.FINGERPRINT: fingerprint(("ns", name) for name in pods)})

    rig = Rig(clock).sync(older((16, 4)), pod("first", 8, node="a", phase="Running"))
    assert verdict(rig, pod("second", 9)) == judge.NO_ALIGNED_ROOM.rejection
    rig.see(older((8, 4), "first"))
    rig.see(pod("plain", 0, node="a", phase="Running"))  # The fingerprint no longer matches, but `first` stays covered.
    assert verdict(rig, pod("second", 8)) is None


def test_a_node_without_an_object_is_held_back_for_a_time_or_while_it_has_an_agent_pod(clock):
    rig = Rig(clock).sync(node("a", created=clock.now))
    assert verdict(rig, pod("new", 2)) == judge.NO_OBJECT_YET.rejection
    clock.now += 61
    assert verdict(rig, pod("new", 2)) is None
    rig.see(agent(ready=False))
    assert verdict(rig, pod("new", 2)) == judge.NO_OBJECT_YET.rejection
    rig.see(topology("a", (16, 16)))
    assert verdict(rig, pod("new", 2)) == f"NUMA: {Distrust.AGENT_DOWN}"
    rig.see(agent(ready=True))
    assert verdict(rig, pod("new", 2)) is None


@pytest.mark.parametrize(
    ("pool", "taints", "held"), [("numa", [], True), ("other", [], False), ("numa", ["own"], False)]
)
def test_a_node_that_an_agent_daemon_set_selects_is_held_back_for_as_long_as_it_has_no_object(
    clock, pool, taints, held
):
    body = node("a") | {"spec": {"taints": [{"key": key, "effect": "NoSchedule"} for key in taints]}}
    body["metadata"]["labels"] = {"pool": pool}
    rig = Rig(clock).sync()
    rig.cluster.caches[1].apply("ADDED", body)
    rig.objects["daemonsets"] = {"items": [{"spec": {"template": {"spec": {"nodeSelector": {"pool": "numa"}}}}}]}
    asyncio.run(list_agent_pools(rig, rig.cluster, rig.health))
    clock.now += 3600
    assert verdict(rig, pod("new", 2)) == (judge.NO_OBJECT_YET.rejection if held else None)


@pytest.mark.parametrize(("mark", "why"), [("kubeletDown", Distrust.KUBELET_AWAY), ("newWord", Distrust.DISOWNED)])
def test_an_object_that_is_marked_untrusted_takes_no_pinned_pod_whatever_the_settings(clock, mark, why):
    rig = Rig(clock, undecided="pass").sync(topology("a", (16, 16), **{names.UNTRUSTED: mark}))
    assert (verdict(rig, pod("new", 2)), verdict(rig, pod("plain", 0))) == (f"NUMA: {why}", None)


@pytest.mark.parametrize(("undecided", "passed"), [("reject", {"good"}), ("pass", {"good", "damaged", "no-policy"})])
def test_a_bad_object_affects_only_its_node(clock, undecided, passed):
    objects = (
        topology("good", (16, 16)),
        topology("damaged", ("lots", 16)),
        topology("no-policy", (16, 16), policy=None),
    )
    rig = Rig(clock, undecided=undecided).sync(*objects)
    answers = asyncio.run(rig.filter(pod("new", 2), "good", "damaged", "no-policy", "unheard-of"))
    assert {name for name, rejection in answers.items() if rejection is None} == passed


def test_a_zone_is_kept_for_the_pod_that_preempted_for_it(clock):
    nominee = pod("urgent", 14, priority=5)
    nominee["status"]["nominatedNodeName"] = "a"
    rig = Rig(clock).sync(topology("a", (15, 2)), nominee)
    assert verdict(rig, pod("humble", 14)) == judge.CLAIMED.rejection
    assert verdict(rig, nominee) is None
    assert verdict(rig, pod("more-urgent", 14, priority=9)) is None


def test_a_pod_that_a_terminating_one_could_lead_astray_waits(clock):
    """With two more CPUs in zone 0 its init container would go there, and tie its app container to that zone."""
    figures = topology("a", (0, 16), ["leaver"])
    holders = '{"v":1,"cpus":["0-15","16-31"],"pods":{"ns/leaver":{"app-0":{"c":"0-1"}}}}'
    figures["metadata"]["annotations"] = {names.HOLDERS_ANNOTATION: holders}
    rig = Rig(clock).sync(figures, pod("leaver", 2, node="a", phase="Running"))
    assert verdict(rig, pod("new", 10, init=[2])) is None
    rig.see(pod("leaver", 2, node="a", phase="Running", deletionTimestamp="2030-01-01T00:00:00Z"))
    assert verdict(rig, pod("new", 10, init=[2])) == judge.PODS_ARE_LEAVING.rejection


@pytest.mark.parametrize(("cpus", "rejection"), [((2, 2), None), ((6, 2), judge.PODS_ARE_LEAVING.rejection)])
def test_among_too_many_terminating_pods_to_try_a_pod_needs_room_in_every_zone(clock, cpus, rejection):
    leavers = [pod(f"leaver-{number}", 2, deletionTimestamp="2030-01-01T00:00:00Z") for number in range(6)]
    assert verdict(Rig(clock).sync(*occupied("a", leavers, [])), pod("new", *cpus)) == rejection


def test_room_stays_kept_where_it_is_too_much_work_to_tell_that_enough_is_left(clock, monkeypatch):
    nominee = pod("urgent", 14, priority=5) | {"status": {"nominatedNodeName": "a"}}
    assert verdict(Rig(clock).sync(topology("a", (16, 16)), nominee), pod("humble", 2)) is None
    monkeypatch.setattr(budget, "STEPS_PER_ANSWER", 0)
    assert verdict(Rig(clock).sync(topology("a", (16, 16)), nominee), pod("humble", 2)) == judge.CLAIMED.rejection
