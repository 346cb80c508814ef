"""All the pods of one question together: jobs, rollouts, drains, new nodes and room made for them."""

from dataclasses import replace

import pytest

from nrt_operator.api.explanations import present_outlook, present_waiting
from nrt_operator.core.cluster.budgets import DisruptionBudget
from nrt_operator.core.cluster.manifests import Troubles
from nrt_operator.core.cluster.nodes import Taint
from nrt_operator.core.cluster.pod_specs import PriorityClass, with_priority
from nrt_operator.core.cluster.requests import count_pod
from nrt_operator.core.cluster.rollouts import is_same_template
from nrt_operator.core.cluster.schedulers import Schedulers
from nrt_operator.core.reports.explanation import Explanation
from nrt_operator.core.reports.new_nodes import empty_copy
from nrt_operator.core.reports.outlook import STUCK, look_ahead
from nrt_operator.core.reports.pending import sort_alike
from nrt_operator.core.values.errors import ParseError
from unit.bodies import pod, topology
from unit.surveys import occupied, survey, template

POOL = "karpenter.sh/nodepool"


def outlooks(cluster, *templates, make_room=False):
    explanations = [Explanation(each, cluster, Schedulers({})) for each in templates]
    return look_ahead(cluster, explanations, find_room=make_room, complete=True)


def explain(cluster, *templates, **options):
    return list(map(present_outlook, outlooks(cluster, *templates, **options)))


def deployment(cpus, replicas, **fields):
    return template(cpus, kind="Deployment", replicas=replicas, **fields)


def rolling(surge, unavailable):
    return {"strategy": {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}}


@pytest.mark.parametrize(
    ("kind", "fields", "wanted_and_fit"),
    [
        ("Deployment", {"replicas": 8}, (8, 5)),
        ("Deployment", {}, (1, 1)),
        ("Job", {"parallelism": 8, "completions": 3}, (3, 3)),
        ("DaemonSet", {}, (3, 2)),
    ],
)
def test_replicas_are_counted(kind, fields, wanted_and_fit):
    nodes = survey(topology("a", [16, 16]), topology("b", [8, 7]), topology("c", [7, 7]))
    (said,) = explain(nodes, template(8, kind=kind, **fields))
    assert (said.replicas.wanted, said.replicas.fit, said.replicas.exact) == (*wanted_and_fit, True)


def test_workloads_compete_for_the_same_zones():
    one_node = survey(topology("n", [16, 16]))

    front, back = explain(one_node, deployment(12, 2), deployment(10, 2))
    assert (front.fits, back.fits, front.together, front.replicas.fit + back.replicas.fit) == (True, True, "no", 2)

    three = explain(one_node, template(12), template(11), template(10))
    assert [each.fits for each in three] == [True, True, False]
    assert [each.placement for each in three] == [((1, "n", ("node-0",)),), ((2, "n", ("node-1",)),), ()]


def test_a_kind_whose_pods_cannot_be_counted_never_passes_as_a_whole():
    (said,) = explain(survey(topology("n", [16, 16])), template(2, kind="Sweep", replicas=1))
    assert (said.fits, said.all_fit, said.together, said.replicas) == (True, False, "unknown", None)


@pytest.mark.parametrize(
    ("kind", "cpus", "fields", "answer"),
    [
        ("Deployment", 9, {}, "no"),  # A quarter of two pods is none, so one must come before any goes.
        ("Deployment", 7, {}, "yes"),
        ("Deployment", 9, rolling(1, 1), "yes"),
        ("Deployment", 9, rolling(0, "10%"), "yes"),
        ("Deployment", 9, rolling("50%", "49%"), "no"),
        ("Deployment", 16, {"strategy": {"type": "Recreate"}}, "yes"),
        ("Deployment", 9, rolling(1, 1) | {"replicas": 3}, "no"),
        ("StatefulSet", 16, {}, "yes"),
    ],
)
def test_a_rollout_replaces_two_pods_of_9_as_its_strategy_allows(kind, cpus, fields, answer):
    cluster = occupied(n=[{"old-0": 9}, {"old-1": 9}])
    workload = template(cpus, kind=kind, **{"replicas": 2} | fields)._replace(old=cluster.nodes[0].pods)

    (said,) = explain(cluster, workload)

    assert said.together == answer
    assert (said.held_up == STUCK) == (answer == "no")


@pytest.mark.parametrize(("limits", "answer"), [({}, "yes"), ({"maxSurge": 1, "maxUnavailable": 0}, "no")])
def test_a_daemon_set_with_a_surge_needs_room_for_two_on_each_node(limits, answer):
    cluster = occupied(a=[{"old-a": 9}, {}], b=[{"old-b": 9}, {"other": 9}])
    old = [node.pods[0] for node in cluster.nodes]
    (said,) = explain(
        cluster, template(9, kind="DaemonSet", updateStrategy={"rollingUpdate": limits})._replace(old=old)
    )
    assert said.together == answer


def test_a_strategy_that_makes_no_sense_is_named():
    cluster = occupied(n=[{"old": 9}, {}])
    with pytest.raises(ParseError, match="maxSurge must be a whole number or a percentage, not 'many'"):
        explain(cluster, deployment(9, 1, **rolling("many", 0))._replace(old=cluster.nodes[0].pods))


@pytest.mark.parametrize(
    ("change", "same"),
    [({}, True), ({"image": "app:2"}, False), ({"args": None}, False), ({"resources": {"limits": {"cpu": 1}}}, False)],
)
def test_a_manifest_starts_a_rollout_only_if_it_differs_from_the_stored_template(change, same):
    written = {"name": "app", "image": "app:1", "args": ["-v"], "resources": {"limits": {"cpu": 0.5}}}
    stored = written | {"resources": {"limits": {"cpu": "500m"}}, "imagePullPolicy": "IfNotPresent"}
    stored = {"metadata": {"creationTimestamp": None}, "spec": {"containers": [stored], "securityContext": {}}}
    assert is_same_template({"spec": {"containers": [written | change]}}, stored) == same


def waiting(name, cpus, complaint=None, **spec):
    body = pod(name, cpus)
    conditions = [{"type": "PodScheduled", "status": "False", "message": complaint}] * bool(complaint)
    return body | {"spec": body["spec"] | spec, "status": {"conditions": conditions}}


def refused(name):
    body = pod(name, 2, node="n", phase="Failed")
    return count_pod(body | {"status": body["status"] | {"reason": "TopologyAffinityError"}})


@pytest.mark.parametrize(
    ("troubles", "why"),
    [
        (
            Troubles(
                waiting=[waiting("a", 2, "0/1 nodes are available: 1 Insufficient cpu. no new claims to deallocate")]
            ),
            None,
        ),
        (Troubles(waiting=[waiting("a", 2, "1 node(s) didn't match pod anti-affinity rules")]), "isn't checked here"),
        (Troubles(waiting=[waiting("a", 2, "pod has unbound immediate PersistentVolumeClaims")]), "isn't checked here"),
        (Troubles(waiting=[waiting("a", 2, schedulingGates=[{"name": "quota"}])]), "scheduling gate"),
        (Troubles(failed=[refused("a")]), "kubelets have refused 1 pod of it with TopologyAffinityError"),
        (Troubles(reported="exceeded quota"), "exceeded quota"),
    ],
)
def test_a_workload_with_room_fails_if_something_else_holds_it_up(troubles, why):
    (said,) = explain(survey(topology("n", [16, 16])), deployment(2, 1)._replace(troubles=troubles))
    assert said.together == ("no" if why else "yes")
    assert why in said.held_up if why else said.held_up is None


@pytest.mark.parametrize("replicas", [0, 1])
def test_old_refusals_do_not_fail_a_workload_that_runs_in_full(replicas):
    cluster = occupied(n=[{"mine": 2}, {}])
    workload = deployment(2, replicas)._replace(
        running=cluster.nodes[0].pods[:replicas], troubles=Troubles(failed=[refused("a")])
    )
    assert explain(cluster, workload)[0].together == "yes"


def test_waiting_pods_are_grouped_by_cause():
    bodies = [
        *(waiting(name, 10) for name in ("a", "b")),
        *(waiting(name, 5) for name in ("c", "d", "e")),
        waiting("huge", 20),
        waiting("gated", 1, schedulingGates=[{"name": "quota"}]),
        waiting("orphan", 1, schedulerName="nrt-scheduler"),
        waiting("foreign", 1, schedulerName="volcano"),
        waiting("picky", 1, nodeSelector={"pool": "gpu"}),
    ]
    queue = sort_alike(bodies, queued=True)

    found = outlooks(survey(topology("n", [8, 8])), *(alike.template for alike in queue))

    groups = [present_waiting(alike.names, outlook) for alike, outlook in zip(queue, found, strict=True)]
    assert [(group.unplaced, group.cause.partition(":")[0]) for group in groups] == [
        (("ns/a", "ns/b"), "doesn't fit now"),
        (("ns/e",), "one such pod fits, but no room was found for them all"),
        (("ns/huge",), "would never fit, even on an empty node"),
        ((), "held back by a scheduling gate"),
        ((), "the scheduler nrt-scheduler isn't running"),
        ((), "the scheduler volcano has not looked at it, and may not be running"),
        (("ns/picky",), "may go to no node"),
    ]


def test_a_workload_is_told_the_new_nodes_that_it_needs_and_they_are_enough():
    cluster = occupied(plain=[{"a": 9}, {"b": 9}], busy=[{"daemon": 8}, {"c": 9}], closed=[{}, {}])
    plain, busy, closed = cluster.nodes
    daemon = replace(busy.pods[0], tied_to_node=True)
    nodes = [
        replace(plain, labels={POOL: "plain"}, cordoned=True),
        replace(busy, labels={POOL: "busy"}, pods=[daemon, busy.pods[1]]),
        replace(closed, labels={POOL: "closed"}, taints=[Taint("team", "ml", "NoSchedule")]),
    ]
    cluster, job = replace(cluster, nodes=nodes), deployment(10, 5)

    (said,) = explain(cluster, job)

    assert said.new_nodes == ((3, "plain", f"{POOL}=plain"), (5, "busy", f"{POOL}=busy"))
    for needed, like, _ in said.new_nodes:
        copies = [empty_copy(cluster.models[like], number) for number in range(needed)]
        answers = [explain(replace(cluster, imagined=more), job)[0].together for more in (copies, copies[1:])]
        assert answers == ["yes", "no"]


def test_a_stuck_rollout_needs_one_node_and_not_one_for_each_pair_of_pods():
    cluster = occupied(**{f"n{number}": [{f"a{number}": 9}, {f"b{number}": 9}] for number in range(3)})
    old = [each for node in cluster.nodes for each in node.pods]
    (said,) = explain(cluster, deployment(9, 6, **rolling(1, 0))._replace(old=old))
    assert said.new_nodes == ((1, "n0", None),)


def test_room_is_made_for_the_whole_workload_from_the_lowest_priorities():
    cluster = occupied(
        a=[{"top": (9, 1000)}, {"low-0": 7, "low-1": 7}],
        b=[{"middle": (10, 500)}, {"small": (9, 1000)}],
    )

    (said,) = explain(cluster, deployment(12, 2), make_room=True)

    assert [(each.node, each.pods) for each in said.room.plan] == [
        ("a", ["ns/low-0", "ns/low-1"]),
        ("b", ["ns/middle"]),
    ]
    assert said.room.enough
    assert said.room.moves == {"ns/middle": None, "ns/low-0": "a", "ns/low-1": "b"}
    assert not explain(cluster, deployment(12, 5), make_room=True)[0].room.enough


@pytest.mark.parametrize(
    ("spec", "victims"),
    [
        ({"priorityClassName": "urgent"}, ["ns/low"]),
        ({"priorityClassName": "polite"}, None),
        ({}, None),
        ({"priorityClassName": "urgent", "schedulerName": "default-scheduler"}, None),
    ],
)
def test_what_the_extender_would_preempt_is_named(spec, victims):
    classes = [
        PriorityClass("urgent", 100, "PreemptLowerPriority", False),
        PriorityClass("polite", 100, "Never", False),
    ]
    asked = template(12, **{"schedulerName": "nrt-scheduler"} | spec)

    (said,) = explain(
        occupied(n=[{"top": (9, 1000)}, {"low": (9, 10)}]), asked.with_spec(with_priority(asked.spec, classes))
    )

    assert (said.fits, said.preemption and said.preemption.pods) == (False, victims)


def test_a_nominated_pod_waits_for_its_victims_and_needs_no_others():
    body = pod("urgent", 12, priority=100) | {"status": {"nominatedNodeName": "n"}}
    (alike,) = sort_alike([body], queued=True)
    cluster = occupied(n=[{"low-0": 9}, {"low-1": 9}])
    (outlook,) = look_ahead(
        cluster, [Explanation(alike.template, cluster, Schedulers({}, "extender"))], find_room=False, complete=True
    )

    group = present_waiting(alike.names, outlook)

    assert group.cause == "it is nominated for n, and waits for the pods that were preempted there to end"
    assert group.explanation.preemption is None


def test_victims_on_several_nodes_share_their_budget():
    cluster = occupied(a=[{"db-0": 9}, {"x": (9, 900)}], b=[{"db-1": 9}, {"web": (9, 500)}])
    budget = DisruptionBudget("ns", "db", 1, [])
    cluster = replace(cluster, budgets={"ns/db-0": [budget], "ns/db-1": [budget]})

    (said,) = explain(cluster, deployment(12, 2), make_room=True)

    victims = [name for each in said.room.plan for name in each.pods]
    assert victims == ["ns/db-0", "ns/web"]
    assert not any(each.budgets for each in said.room.plan)
