"""Who is preempted, by the scheduler through the verb and by the extender itself."""

import asyncio

import pytest

from nrt_operator.core.values import names
from nrt_operator.extender import planner, preemptor, verbs
from nrt_operator.extender.judge import CLAIMED
from nrt_operator.live.cluster_state import NOMINATION_SECONDS
from nrt_operator.live.node_state import STALE_SECONDS
from unit.bodies import node, occupied, pod, topology

from .rig import Rig

URGENT = pod("urgent", 14, priority=100)
UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "1 NUMA: no"}
TERMINATING = {"deletionTimestamp": "2030-01-01T01:00:00Z"}
HOST_PORT = [{"containerPort": 80, "hostPort": 80}]


def p(name, priority, cpus=7, **spec):
    body = pod(name, cpus, priority=priority, labels={"app": name})
    return body | {"spec": body["spec"] | spec}


def full(name="a"):
    """Default preemption takes the two lowest, which frees no zone."""
    return occupied(name, [p("low-0", 1), p("middle-0", 2)], [p("low-1", 1), p("high-1", 100)])


def fragmented(name="a", first=None, second=None, **attributes):
    return occupied(name, [first or p("older", 1, 9)], [second or p("younger", 1, 9)], **attributes)


def budget(app, allowed=0):
    spec = {"selector": {"matchLabels": {"app": app}}}
    return {"metadata": {"namespace": "ns", "name": app}, "spec": spec, "status": {"disruptionsAllowed": allowed}}


def marked(body, preemptor="urgent", **metadata):
    condition = {"type": "DisruptionTarget", "status": "True", "reason": names.PREEMPTED_REASON}
    status = body["status"] | {"conditions": [condition | {"message": f"preempting (pod {preemptor})"}]}
    return body | {"metadata": body["metadata"] | metadata, "status": status}


async def verb(rig, body, **victims):
    """The victims and the count of violations, by node."""
    offers = {node: {"Pods": [{"UID": uid} for uid in uids]} for node, uids in victims.items()}
    reply = (await rig.verbs.preempt({"Pod": body, "NodeNameToMetaVictims": offers}))["NodeNameToMetaVictims"]
    return {node: ([each["UID"] for each in entry["Pods"]], entry["NumPDBViolations"]) for node, entry in reply.items()}


def review(rig, body, **victims):
    rig.see(body)
    return asyncio.run(verb(rig, body, **victims))


def attempt(rig, body, *nodes, marks=True):
    """One failed attempt by the scheduler. Returns the pods that the extender then deletes."""

    async def main():
        rig.see(body)
        assert all((await rig.filter(body, *nodes)).values())
        if marks:
            rig.see(body | {"status": body["status"] | {"conditions": [UNSCHEDULABLE]}})
        await rig.verbs.preemptor.reconcile()

    rig.sent = []
    asyncio.run(main())
    return sorted(name for method, name in rig.sent if method == "DELETE")


def test_the_verb_returns_just_the_victims_that_free_a_zone_and_the_most_important_first(clock):
    assert review(Rig(clock).sync(*full()), URGENT, a=["low-0", "low-1"]) == {"a": (["middle-0", "low-0"], 0)}


@pytest.mark.parametrize("tie", ["port", "its anti-affinity", "the victim's anti-affinity"])
def test_a_victim_that_may_have_been_chosen_for_another_reason_is_kept(clock, tie):
    def shunning(app):
        term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": "kubernetes.io/hostname"}
        return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}

    urgent, rival = p("urgent", 100, 14), p("low-1", 1)
    if tie == "port":
        urgent["spec"]["containers"][0]["ports"] = rival["spec"]["containers"][0]["ports"] = HOST_PORT
    elif tie == "its anti-affinity":
        urgent["spec"]["affinity"] = shunning("low-1")
    else:
        rival["spec"]["affinity"] = shunning("urgent")
    rig = Rig(clock).sync(*occupied("a", [p("low-0", 1), p("middle-0", 2)], [rival, p("high-1", 100)]))
    assert review(rig, urgent, a=["low-0", "low-1"]) == {"a": (["middle-0", "low-0", "low-1"], 0)}


def test_a_victim_that_no_request_accounts_for_is_kept_unless_the_node_has_just_changed(clock):
    rig = Rig(clock).sync(*occupied("a", [p("odd", 1, 2)], []))
    assert review(rig, URGENT, a=["odd"]) == {}
    clock.now += planner.RECENT_SECONDS + 1
    assert review(rig, URGENT, a=["odd"]) == {"a": (["odd"], 0)}


@pytest.mark.parametrize(
    ("guarded", "expected"),
    [(["middle-1"], (["middle-0", "low-0"], 0)), (["middle-0", "low-0", "middle-1"], (["middle-1", "low-1"], 1))],
)
def test_budgets_are_kept_where_they_can_be_and_counted_where_not(clock, guarded, expected):
    rig = Rig(clock).sync(*occupied("a", [p("low-0", 1), p("middle-0", 2)], [p("low-1", 1), p("middle-1", 2)]))
    rig.objects["poddisruptionbudgets"] = {"items": list(map(budget, guarded))}
    assert review(rig, URGENT, a=["low-0", "low-1"]) == {"a": expected}


def test_the_node_whose_most_important_victim_matters_least_is_taken(clock):
    rig = Rig(clock).sync(
        *occupied("a", [p("low-0", 1), p("dear", 90)], [p("low-1", 1), p("high-1", 100)]),
        *occupied("b", [p("cheap", 10, 14)], [p("high-b", 100, 14)]),
    )
    assert review(rig, URGENT, a=["low-0", "low-1"], b=["cheap"]) == {"b": (["cheap"], 0)}


def test_a_second_preemptor_does_not_count_on_the_first_ones_zone(clock):
    rig = Rig(clock).sync(*occupied("a", [p("a", 1), p("b", 2)], [p("c", 1), p("d", 3)]))
    assert review(rig, URGENT, a=["a", "c"]) == {"a": (["b", "a"], 0)}
    assert review(rig, p("second", 100, 14), a=["a", "b", "c", "d"]) == {"a": (["d", "c"], 0)}


@pytest.mark.parametrize(
    ("zones", "victims"),
    [("beside the other", {"a": (["low"], 0)}), ("beside the victim", {}), ("never", {})],
)
def test_victims_are_judged_by_figures_that_cover_a_pod_just_bound(clock, monkeypatch, zones, victims):
    async def main():
        low, high, newest = p("low", 1, 14), p("high", 100, 8), p("newest", 100, 2)
        rig = Rig(clock).sync(*occupied("a", [low], [high]), pod("newest", 2, node="a", priority=100))
        reply = asyncio.create_task(verb(rig, p("urgent", 100, 15), a=["low"]))
        await asyncio.sleep(0)
        landed = {"beside the other": ([low], [high, newest]), "beside the victim": ([low, newest], [high])}
        if zones in landed:
            rig.see(occupied("a", *landed[zones])[0])
        return await reply

    monkeypatch.setattr(planner, "ARRIVAL_SECONDS", 0.2)
    assert asyncio.run(main()) == victims


@pytest.mark.parametrize(("preempt", "cordoned", "deleted"), [(True, False, 2), (True, True, 0), (False, False, 0)])
def test_a_preemption_that_was_turned_down_on_lagging_figures_is_tried_again(clock, preempt, cordoned, deleted):
    async def reconcile():
        await rig.verbs.preemptor.reconcile()
        await rig.waker.reconcile()

    figures, *pods = full()
    rig = Rig(clock, preempt=preempt).sync(topology("a", (16, 16)), *pods)
    clock.now += STALE_SECONDS
    assert review(rig, URGENT, a=["low-0", "low-1"]) == {}
    asyncio.run(reconcile())
    assert rig.sent == []
    rig.cluster.caches[1].apply("MODIFIED", node("a") | {"spec": {"unschedulable": cordoned}})
    rig.see(figures)
    asyncio.run(reconcile())
    assert [method for method, _ in rig.sent].count("DELETE") == deleted
    assert ("PATCH", "urgent") in rig.sent


def test_a_preemption_that_came_before_the_extender_was_ready_is_done_once_it_is(clock, monkeypatch):
    monkeypatch.setattr(verbs, "READY_SECONDS", 0)
    rig = Rig(clock)
    with pytest.raises(verbs.NotReadyError):
        asyncio.run(verb(rig, URGENT, a=["low-0", "low-1"]))
    asyncio.run(rig.verbs.preemptor.reconcile())
    rig.sync(URGENT, *full())
    asyncio.run(rig.verbs.preemptor.reconcile())
    assert sorted(name for method, name in rig.sent if method == "DELETE") == ["low-0", "middle-0"]


def test_the_extender_frees_a_zone_by_marking_deleting_and_nominating(clock):
    rig = Rig(clock).sync(*fragmented())
    attempt(rig, URGENT, "a")
    assert rig.sent == [("PATCH", "younger/status"), ("DELETE", "younger"), ("PATCH", "urgent/status")]
    assert rig.health.registry.get_sample_value("nrt_extender_victims_total", {"by": "extender"}) == 1


@pytest.mark.parametrize(
    "why",
    ["turned off", "policy Never", "not Unschedulable", "not offered", "equal priority", "untrusted", "it needs them"],
)
def test_nobody_is_preempted(clock, why):
    term = {"labelSelector": {}, "topologyKey": "kubernetes.io/hostname"}
    spec = {
        "policy Never": {"preemptionPolicy": "Never"},
        "equal priority": {"priority": 1},
        "it needs them": {"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}},
    }.get(why, {})
    mark = {names.UNTRUSTED: names.KUBELET_DOWN} if why == "untrusted" else {}
    rig = Rig(clock, preempt=why != "turned off").sync(*fragmented(**mark), topology("b", (0, 0)))
    urgent = URGENT | {"spec": URGENT["spec"] | spec}
    assert attempt(rig, urgent, "b" if why == "not offered" else "a", marks=why != "not Unschedulable") == []


@pytest.mark.parametrize(("attributes", "deleted"), [({}, ["low"]), ({names.ENDED_PODS: names.UNKNOWN}, [])])
def test_no_plan_counts_on_a_terminating_pod_whose_room_may_be_taken(clock, attributes, deleted):
    leaver = pod("leaver", 7, **TERMINATING)
    rig = Rig(clock).sync(*occupied("a", [leaver, p("low", 1)], [p("top", 100, 9)], **attributes))
    assert attempt(rig, URGENT, "a") == deleted


def test_daemon_set_and_static_pods_are_spared(clock):
    daemon = pod("daemon", 9, ownerReferences=[{"kind": "DaemonSet"}])
    static = pod("static", 9, annotations={"kubernetes.io/config.mirror": ""})
    rig = Rig(clock).sync(*fragmented("a", daemon, static), *fragmented("b", p("dear", 50, 9), p("top", 100, 9)))
    assert attempt(rig, URGENT, "a", "b") == ["dear"]


def test_the_scheduler_is_held_back_where_the_extender_can_free_a_zone_for_less(clock):
    async def main():
        rig.see(URGENT)
        await rig.filter(URGENT, "a")
        assert await verb(rig, URGENT, b=["dear"]) == {}
        rig.see(URGENT | {"status": {"conditions": [UNSCHEDULABLE]}})
        await rig.verbs.preemptor.reconcile()

    rig = Rig(clock).sync(*fragmented(), *occupied("b", [p("dear", 50, 14)], [p("top", 100, 14)]))
    asyncio.run(main())
    assert ("DELETE", "younger") in rig.sent


def test_a_new_process_finishes_a_preemption_and_starts_no_second(clock):
    figures, one, two, high = occupied("a", [p("one", 5), p("two", 5)], [p("high", 100, 9)])
    cheaper = fragmented("b")
    rig = Rig(clock).sync(URGENT, figures, marked(one, **TERMINATING), marked(two), high, *cheaper)
    assert attempt(rig, URGENT, "a", "b") == ["two"]


@pytest.mark.parametrize(("cpus", "rejection"), [(14, CLAIMED.rejection), (17, None)])
def test_a_preemptor_whose_attempt_found_no_extender_keeps_the_room_of_the_schedulers_victims(clock, cpus, rejection):
    """One victim has gone, and its replacement comes while the other still stops."""
    figures, slow, high = occupied("a", [p("slow", 1)], [p("high", 100, 15)])
    slow = marked(slow, **TERMINATING)
    slow["status"]["conditions"][0]["message"] = "default-scheduler: preempting to accommodate a higher priority pod"
    failed = {"status": {"conditions": [{"type": "PodScheduled", "reason": "SchedulerError", "message": "refused"}]}}
    rig = Rig(clock).sync(figures, slow, high, p("urgent", 100, cpus) | failed)
    assert asyncio.run(rig.filter(p("replacement", 1), "a")) == {"a": rejection}


def test_a_nominee_keeps_its_nomination_and_its_zone_until_it_is_bound(clock):
    figures, slow, high = occupied("a", [p("slow", 1)], [p("high", 100, 15)])
    nominee, small = URGENT | {"status": {"nominatedNodeName": "a"}}, p("small", 1, 4)
    rig = Rig(clock).sync(figures, marked(slow, **TERMINATING), high, nominee, *fragmented("b"))
    clock.now += 10 * NOMINATION_SECONDS
    reply = asyncio.run(rig.verbs.filter({"Pod": nominee, "NodeNames": ["a", "b"]}))
    assert (list(reply["FailedNodes"]), list(reply["FailedAndUnresolvableNodes"])) == (["a"], ["b"])
    assert attempt(rig, nominee, "a", "b") == []
    assert asyncio.run(rig.filter(small, "a")) == {"a": CLAIMED.rejection}
    assert asyncio.run(rig.filter(p("tiny", 1, 2), "a")) == {"a": None}, "it leaves the nominee enough"

    rig.see(slow, "DELETED")
    clock.now += 1
    assert asyncio.run(rig.filter(small, "a")) == {"a": CLAIMED.rejection}, "the figures still show the victim"
    rig.see(URGENT)  # The scheduler cleared the nomination, as the figures came late.
    rig.see(occupied("a", [], [p("high", 100, 15)])[0])
    assert asyncio.run(rig.filter(small, "a")) == {"a": CLAIMED.rejection}
    clock.now += NOMINATION_SECONDS
    assert asyncio.run(rig.filter(small, "a")) == {"a": None}


def test_nobody_goes_if_room_has_come_free_since_the_attempt(clock):
    async def main():
        rig.see(URGENT)
        assert all((await rig.filter(URGENT, "a", "b")).values())
        rig.see(URGENT | {"status": {"conditions": [UNSCHEDULABLE]}})
        rig.see(topology("b", (16, 0)))
        await rig.verbs.preemptor.reconcile()
        await rig.waker.reconcile()

    rig = Rig(clock).sync(*fragmented(), topology("b", (0, 0)))
    asyncio.run(main())
    assert rig.sent == [("PATCH", "urgent")]


@pytest.mark.parametrize("shown", [True, False], ids=["the figures show it", "they lag"])
def test_nobody_goes_if_room_has_come_free_on_a_node_that_the_scheduler_still_took_for_full(clock, shown):
    figures, ended, top = occupied("a", [p("ended", 100, 14)], [p("top", 100, 14)])
    rig = Rig(clock).sync(figures, ended, top, *fragmented("b"))
    clock.now += planner.RECENT_SECONDS + 1
    rig.see(ended, "DELETED")
    if shown:
        rig.see(occupied("a", [], [top])[0])
    assert attempt(rig, URGENT, "b") == []


def test_room_that_the_scheduler_never_offers_puts_a_preemption_off_only_for_a_moment(clock):
    rig = Rig(clock).sync(topology("a", (16, 16)), *fragmented("b"))
    deleted = []
    for _ in range(3):
        clock.now += 0.6 * preemptor.PATIENCE_SECONDS
        rig.see(topology("a", (16, 16 - len(deleted) - 1)))
        deleted.append(attempt(rig, URGENT, "b"))
    assert deleted == [[], [], ["younger"]]


@pytest.mark.parametrize("asked_by", ["the verb", "a rejection"])
def test_no_second_preemption_starts_once_the_first_has_made_room(clock, asked_by):
    figures, cheap, top = occupied("a", [p("cheap", 0, 14)], [p("top", 100, 14)])
    rig = Rig(clock).sync(figures, cheap, top, *fragmented("b"), *occupied("c", [p("x", 1, 14)], [p("y", 100, 14)]))
    assert review(rig, URGENT, a=["cheap"]) == {"a": (["cheap"], 0)}
    rig.see(cheap, "DELETED")
    rig.see(occupied("a", [], [top])[0])
    clock.now += planner.RECENT_SECONDS + 1
    assert not (review(rig, URGENT, c=["x"]) if asked_by == "the verb" else attempt(rig, URGENT, "b"))


def test_of_two_equal_nominees_with_room_for_one_the_first_goes(clock):
    nominees = [p(name, 100, 14) | {"status": {"nominatedNodeName": "a"}} for name in ("first", "second")]
    rig = Rig(clock).sync(topology("a", (16, 0)), *nominees)
    assert [asyncio.run(rig.filter(each, "a"))["a"] for each in nominees] == [None, CLAIMED.rejection]


@pytest.mark.parametrize("shown", [True, False], ids=["the figures show it", "they lag"])
def test_nobody_goes_if_the_schedulers_own_victim_has_just_ended(clock, monkeypatch, shown):
    monkeypatch.setattr(planner, "ARRIVAL_SECONDS", 0)
    figures, ended, top = occupied("a", [p("ended", 1, 14)], [p("top", 100, 14)])
    rig = Rig(clock).sync(figures, ended, top, *occupied("b", [p("other", 1, 14)], [p("high", 100, 14)]))
    rig.see(ended | {"status": {"phase": "Succeeded"}})
    if shown:
        rig.see(occupied("a", [], [p("top", 100, 14)])[0])
    assert review(rig, URGENT, a=["ended"], b=["other"]) == {}


def test_a_second_attempt_right_after_the_first_does_not_put_the_preemption_off(clock):
    rig = Rig(clock).sync(*fragmented())
    asyncio.run(rig.filter(URGENT, "a"))
    assert attempt(rig, URGENT | {"status": {"conditions": [UNSCHEDULABLE]}}, "a") == ["younger"]


def test_a_retry_right_after_a_preemption_waits_for_a_victim_that_ends_at_once(clock):
    async def main():
        retry = asyncio.create_task(rig.filter(URGENT, "a"))
        await asyncio.sleep(0)
        rig.see(p("younger", 1, 9), "DELETED")
        rig.see(occupied("a", [p("older", 1, 9)], [])[0])
        return await retry

    rig = Rig(clock).sync(*fragmented())
    assert attempt(rig, URGENT, "a") == ["younger"]
    assert asyncio.run(main()) == {"a": None}


@pytest.mark.parametrize("victim_ends", [True, False])
def test_a_pod_is_nominated_once_its_filter_lets_the_scheduler_go_on_unless_it_has_passed(clock, victim_ends):
    async def send(method, path, *_):
        if method == "DELETE":
            retries.append(asyncio.create_task(rig.filter(URGENT, "a")))
            await asyncio.sleep(0)
            if victim_ends:
                rig.see(younger | {"status": {"phase": "Succeeded"}})
        return await Rig.request(rig, method, path)

    figures, older, younger = fragmented()
    rig, retries = Rig(clock).sync(figures, older, younger), []
    rig.request = send
    attempt(rig, URGENT, "a")
    assert (retries[0].result()["a"] is None, ("PATCH", "urgent/status") in rig.sent) == (victim_ends, not victim_ends)


@pytest.mark.parametrize(
    ("phase", "attributes", "freed"),
    [
        ("Succeeded", {}, True),
        ("Running", {}, False),  # Deleted by force
        ("Succeeded", {names.ENDED_PODS: names.UNKNOWN}, False),
        ("Succeeded", {names.ENDED_PODS: names.HELD}, False),
        ("Succeeded", {names.ACCOUNTING: "estimated"}, False),
        ("Succeeded", {names.POD_PORTIONS: None}, False),
    ],
)
def test_a_victims_room_counts_before_the_figures_show_it_only_where_that_is_sure(clock, phase, attributes, freed):
    figures, older, younger = fragmented()
    rig = Rig(clock).sync(figures, older, younger)
    assert attempt(rig, URGENT, "a") == ["younger"]
    rig.see(fragmented(**attributes)[0])
    rig.see(younger | {"status": younger["status"] | {"phase": phase}}, "DELETED")
    clock.now += 1
    assert (asyncio.run(rig.filter(URGENT, "a"))["a"] is None) == freed
    rig.see(occupied("a", [older], [])[0])
    assert asyncio.run(rig.filter(p("larger-than-a-zone", 200, 17), "a"))["a"], "the room must not count twice"


def test_the_same_victim_is_named_if_the_scheduler_asks_again_before_the_watch_shows_it_going(clock):
    rig = Rig(clock).sync(*occupied("a", [p("guarded", 1, 14)], [p("other", 2, 14)]))
    rig.objects["poddisruptionbudgets"] = {"items": [budget("guarded", allowed=1)]}
    assert [review(rig, URGENT, a=["guarded"])["a"][0] for _ in range(2)] == [["guarded"]] * 2


def test_no_zone_is_freed_elsewhere_while_the_scheduler_is_still_deleting_its_victim(clock):
    rig = Rig(clock).sync(*occupied("a", [p("cheap", 0, 14)], [p("top", 100, 14)]), *fragmented("b"))
    assert review(rig, URGENT, a=["cheap"]) == {"a": (["cheap"], 0)}
    assert attempt(rig, URGENT, "b") == []
