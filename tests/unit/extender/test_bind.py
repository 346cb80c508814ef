"""When a Binding is posted, and what it holds meanwhile."""

import asyncio

import pytest

from nrt_operator.core.values.errors import ApiError
from nrt_operator.extender import binder
from nrt_operator.extender.binder import IN_DOUBT_SECONDS, NotBoundError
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


def test_a_pod_that_the_kubelet_refused_holds_nothing(clock):
    async def main():
        rig = Rig(clock).sync(topology("a", (15, 0)))
        await rig.bind(pod("one", 10), "a")
        rig.see(pod("one", 10, node="a", phase="Failed"))
        await rig.bind(pod("two", 10), "a")
        assert rig.sent[-1] == ("POST", "two")

    asyncio.run(main())
