"""Which waiting pods are woken, and how often."""

import asyncio
import gc
import time

from nrt_operator.extender.judge import CLAIMED
from nrt_operator.extender.waker import MAX_WAKEUPS, TURN_SECONDS
from unit.bodies import node, pod, topology

from .rig import Rig

REJECTED = {"type": "PodScheduled", "reason": "Unschedulable", "message": "1 NUMA: no aligned room in the zones"}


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
    waiting["status"]["conditions"] = [REJECTED]
    assert woken(Rig(clock).sync(topology("a", (8, 0)), waiting, pod("of-another-scheduler", 4))) == ["waiting"]


def test_new_room_is_kept_from_pods_of_lower_priority_until_the_waiting_pod_has_had_its_turn(clock):
    rig = Rig(clock).sync(topology("a", (0, 0)))
    rejected(rig, pod("important", 10, priority=5), "a")
    rig.see(topology("a", (16, 0)))
    assert asyncio.run(rig.filter(pod("late", 9), "a")) == {"a": CLAIMED.rejection}
    assert asyncio.run(rig.filter(pod("small", 6), "a")) == {"a": None}
    clock.now += TURN_SECONDS
    assert asyncio.run(rig.filter(pod("late", 9), "a")) == {"a": None}


def test_no_room_is_kept_for_a_pod_that_the_scheduler_keeps_from_the_node(clock):
    rig = Rig(clock).sync(topology("a", (0, 0)), topology("b", (0, 0)), topology("c", (0, 0)))
    important = pod("important", 10, priority=5)
    rejected(rig, important, "a")
    rig.see(topology("b", (16, 0)))
    assert woken(rig) == ["important"], "the node may have been full node-wide"
    rejected(rig, important, "a")
    rig.see(topology("c", (16, 0)))
    assert asyncio.run(rig.filter(pod("late", 9), "b", "c")) == {"b": None, "c": None}


def test_freed_room_is_found_at_once_while_many_shapes_are_still_being_tried_on_many_nodes():
    """The pauses are measured in CPU time, so that load doesn't matter."""

    async def main():
        loop, pauses = asyncio.create_task(rig.waker.run()), []
        rig.see(topology("n0", (11, 0)))
        while not rig.sent:
            before = time.process_time()
            await asyncio.sleep(0)
            pauses.append(time.process_time() - before)
        loop.cancel()
        return pauses

    def waiting(number):
        body, amounts = pod(f"w{number}", 1), {"cpu": "12" if number < 1999 else "11", "memory": f"{number + 1}Mi"}
        body["spec"]["containers"][0]["resources"] = {"requests": amounts, "limits": amounts}
        return body | {"status": {"conditions": [REJECTED]}}

    nodes = [topology(f"n{number}", (number % 11, 10)) for number in range(500)]
    rig = Rig(time.monotonic).sync(*nodes, *map(waiting, range(2000)))
    gc.freeze()  # Or a collection of all that other tests have left could count.
    pauses = asyncio.run(main())
    gc.unfreeze()
    assert rig.sent == [("PATCH", "w1999")]
    assert (max(pauses) < 0.1, sum(pauses) < 2) == (True, True)


def test_a_preemptor_that_lost_its_nomination_while_the_extender_was_down_still_comes_first(clock):
    preemptor = pod("urgent", 10, priority=5)
    preemptor["status"]["conditions"] = [{"type": "PodScheduled", "reason": "SchedulerError", "message": "refused"}]
    rig = Rig(clock).sync(topology("a", (16, 0)), preemptor)
    assert woken(rig) == [], "it may be a standby replica"
    assert asyncio.run(rig.filter(pod("replacement", 9), "a")) == {"a": CLAIMED.rejection}
