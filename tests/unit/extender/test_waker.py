"""Which waiting pods are woken, and how often."""

import asyncio

from nrt_operator.extender.waker import MAX_WAKEUPS
from unit.bodies import node, pod, topology

from .rig import Rig


def rejected(rig, body, *nodes):
    rig.see(body)
    assert all(asyncio.run(rig.filter(body, *nodes)).values())


def woken(rig):
    asyncio.run(rig.waker.reconcile())
    names, rig.sent = [name for _, name in rig.sent], []
    return names


def test_room_wakes_the_most_important_pod_that_it_suits_and_then_the_next_that_fits_beside_it(clock):
    rig = Rig(clock).sync(topology("a", (0, 0)), topology("b", (0, 0)))
    rejected(rig, pod("too-big", 12, priority=9), "a")
    tied = pod("tied-to-b", 4, priority=8)
    tied["spec"]["nodeSelector"] = {"name": "b"}
    rejected(rig, tied, "b")
    for name, priority in (("least", -1), ("humble", 0), ("important", 5)):
        rejected(rig, pod(name, 4, priority=priority), "a")
    assert woken(rig) == []
    rig.see(topology("a", (8, 0)))
    assert woken(rig) == ["important", "humble"]


def test_a_pod_that_does_not_come_back_is_woken_only_a_few_times(clock):
    rig, names = Rig(clock).sync(topology("a", (0, 0))), []
    rejected(rig, pod("stuck", 4), "a")
    rig.see(topology("a", (8, 0)))
    for _ in range(60):
        names += woken(rig)
        clock.now += 1
    assert (names, asyncio.run(rig.waker.reconcile())) == (["stuck"] * MAX_WAKEUPS, None)


def test_the_end_of_a_nodes_grace_period_wakes_a_pod(clock):
    rig = Rig(clock).sync(node("a", created=clock.now))
    rejected(rig, pod("waiting", 4), "a")
    assert woken(rig) == []
    clock.now += 61
    assert woken(rig) == ["waiting"]


def test_a_pod_that_was_rejected_before_a_restart_is_woken(clock):
    waiting = pod("waiting", 4)
    waiting["status"]["conditions"] = [
        {"type": "PodScheduled", "reason": "Unschedulable", "message": "1 NUMA: no aligned room in the zones"}
    ]
    assert woken(Rig(clock).sync(topology("a", (8, 0)), waiting, pod("of-another-scheduler", 4))) == ["waiting"]
