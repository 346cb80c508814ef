"""When a Binding is posted, and what it holds meanwhile."""

import asyncio
import contextlib
import itertools

import pytest

from nrt_operator.core.values.errors import ApiError
from nrt_operator.extender import binder
from nrt_operator.extender.binder import IN_DOUBT_SECONDS, NotBoundError
from nrt_operator.extender.judge import CLAIMED
from nrt_operator.extender.volumes import SELECTED_NODE
from unit.bodies import pod, topology

from .rig import Rig


async def settle():
    for _ in range(20):
        await asyncio.sleep(0)


def test_pods_that_fit_in_any_order_go_at_once_and_the_next_waits_for_the_figures(clock):
    async def main():
        rig = Rig(clock).sync(topology("a", (15, 16)))
        await rig.bind(pod("one", 10), "a")
        await rig.bind(pod("two", 10), "a")
        third, fourth = (asyncio.create_task(rig.bind(pod(*args), "a")) for args in (("three", 6), ("four", 10)))
        await settle()
        assert rig.sent == [("POST", "one"), ("POST", "two")]
        rig.see(topology("a", (5, 6), ["one", "two"]))
        await third
        rig.see(topology("a", (5, 0), ["one", "two", "three"]))
        with pytest.raises(NotBoundError, match="no aligned room"):
            await fourth
        assert rig.sent[2:] == [("POST", "three")]

    asyncio.run(main())


def test_a_bind_does_not_wait_for_ever(clock, monkeypatch):
    async def main():
        rig = Rig(clock).sync(topology("a", (15, 0)), pod("one", 10, node="a"))
        with pytest.raises(NotBoundError, match="didn't catch up"):
            await rig.bind(pod("two", 10), "a")
        assert (rig.sent, rig.cluster.nodes["a"].queued) == ([], {})

    monkeypatch.setattr(binder, "PATIENCE_SECONDS", 0.05)
    asyncio.run(main())


@pytest.mark.parametrize(
    ("status", "held_for"), [(409, 0), (403, 0), (None, IN_DOUBT_SECONDS), (504, IN_DOUBT_SECONDS)]
)
def test_a_failed_binding_releases_its_place_once_it_can_no_longer_turn_up(clock, status, held_for):
    async def main():
        rig = Rig(clock).sync(topology("a", (15, 0)))
        rig.failure = ApiError("no", status)
        with pytest.raises(ApiError):
            await rig.bind(pod("one", 10), "a")
        assert bool((await rig.filter(pod("two", 10), "a"))["a"]) == bool(held_for)
        assert await rig.filter(pod("one", 10), "a") == {"a": None}, "it doesn't stand in its own way"
        clock.now += held_for
        assert await rig.filter(pod("two", 10), "a") == {"a": None}

    asyncio.run(main())


@pytest.mark.parametrize(("refusals", "bound"), [(3, True), (4, False)])
def test_a_binding_that_is_throttled_is_sent_again(clock, monkeypatch, refusals, bound):
    async def throttle(*request):
        rig.failure = ApiError("slow down", 429) if next(sent) < refusals else None
        return await Rig.request(rig, *request)

    monkeypatch.setattr(binder, "THROTTLED_SECONDS", (0, 0, 0))
    rig, sent = Rig(clock).sync(topology("a", (15, 0))), itertools.count()
    rig.request = throttle
    with contextlib.suppress(ApiError):
        asyncio.run(rig.bind(pod("one", 10), "a"))
    assert rig.sent == [("POST", "one")] * bound


@pytest.mark.parametrize("volume", ["to be made", "made already"])
def test_a_pod_counts_against_the_chosen_node_for_as_long_as_its_volume_takes(clock, volume):
    async def main():
        assert await rig.filter(database, "a", "b") == {"a": None, "b": None}
        assert await rig.filter(pod("next", 10, priority=9), "a", "b") == {"a": None, "b": CLAIMED.rejection}
        clock.now += 900
        with pytest.raises(NotBoundError, match="kept for another pod"):
            await rig.bind(pod("next", 10, priority=9), "b")
        await rig.bind(database, "b")

    database = pod("db", 10)
    database["spec"]["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    rig = Rig(clock).sync(topology("a", (15, 0)), topology("b", (15, 0)))
    only_b = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["b"]}]}
    rig.objects["disk"] = {"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [only_b]}}}}
    claims = {
        "to be made": {"metadata": {"annotations": {SELECTED_NODE: "b"}}, "spec": {}},
        "made already": {"metadata": {}, "spec": {"volumeName": "disk"}},
    }
    rig.objects["data"] = claims[volume]
    asyncio.run(main())


def test_a_pod_that_the_kubelet_refused_holds_nothing(clock):
    async def main():
        rig = Rig(clock).sync(topology("a", (15, 0)))
        await rig.bind(pod("one", 10), "a")
        rig.see(pod("one", 10, node="a", phase="Failed"))
        await rig.bind(pod("two", 10), "a")
        assert rig.sent[-1] == ("POST", "two")

    asyncio.run(main())
