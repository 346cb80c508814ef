"""One answer for many nodes: groups, replicas, and what the pod's scheduler adds."""

from dataclasses import replace

import pytest

from nrt_operator.core.cluster.agents import AgentPod
from nrt_operator.core.cluster.manifests import find_templates
from nrt_operator.core.cluster.nodes import parse_node
from nrt_operator.core.cluster.requests import count_pod
from nrt_operator.core.cluster.schedulers import OurScheduler
from nrt_operator.core.planning.survey import Survey
from nrt_operator.core.reports.capacity import measure, shape_of
from nrt_operator.core.reports.explanation import explain_in
from nrt_operator.core.reports.pending import explain_waiting, sort_alike
from nrt_operator.core.topology.reading import parse_topology
from nrt_operator.core.values.errors import ParseError
from unit.bodies import GPU, node, pod, topology


def survey(*objects, version=(1, 34), agents=None, **changes):
    """A node for each object. `changes` has further fields of some, by name."""
    topologies = {found.node: replace(found, ours=True) for found in map(parse_topology, objects)}
    nodes = [replace(parse_node(node(name)), kubelet_version=version, **changes.get(name, {})) for name in topologies]
    return Survey(nodes, topologies, agents)


def template(*cpus, kind="Pod", gpus=0, **fields):
    spec = pod("new", *cpus, gpus=gpus)["spec"]
    spec = spec | fields if kind == "Pod" else {"template": {"spec": spec}} | fields
    return find_templates([{"kind": kind, "metadata": {"name": "new"}, "spec": spec}], "manifest")[0]


MIXED = survey(
    topology("roomy", [16, 12]),
    topology("torn-1", [8, 8]),
    topology("torn-2", [9, 9]),
    topology("cordoned", [16, 16]),
    topology("silent", [16, 16], policy=None),
    cordoned={"cordoned": True},
)


def test_nodes_with_the_same_reason_form_one_group_and_the_best_comes_first():
    groups = explain_in(MIXED, template(10), {}).groups

    assert [(group.standing, [verdict.node.name for verdict in group.verdicts]) for group in groups] == [
        ("fits", ["roomy"]),
        ("unknown", ["silent"]),
        ("not now", ["torn-1", "torn-2"]),
        ("excluded", ["cordoned"]),
    ]


@pytest.mark.parametrize(
    ("cpus", "policy", "standing"),
    [(16, "single-numa-node", "not now"), (17, "single-numa-node", "never"), (24, "restricted", "not now")],
)
def test_never_means_not_even_on_the_empty_node(cpus, policy, standing):
    (verdict,) = explain_in(survey(topology("n", [8, 8], policy=policy)), template(cpus), {}).verdicts
    assert verdict.standing == standing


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
    replicas = explain_in(nodes, template(8, kind=kind, **fields), {}).replicas
    assert (replicas.wanted, replicas.fit, replicas.exact) == (*wanted_and_fit, True)


def test_only_pods_of_the_same_shape_count_as_placed():
    running = [count_pod(pod(name, cpus, node="n")) for name, cpus in (("current", 8), ("older", 4))]
    workload = template(8, kind="Deployment", replicas=4)._replace(running=running)

    explanation = explain_in(survey(topology("n", [8, 12])), workload, {})

    assert explanation.replicas == (4, 1, 3, True)
    assert "it also has 1 pod with other requests, counted as staying" in explanation.notes


@pytest.mark.parametrize(("kind", "fits"), [("plugin", "no"), ("extender", "yes")])
def test_the_plugins_opinion_decides_only_for_a_pod_that_it_schedules(kind, fits):
    """The plugin wants memory in a zone, though this kubelet's memory manager is off."""
    ours = {"numa": OurScheduler("numa", kind, ready=True)}

    (verdict,) = explain_in(survey(topology("n", [16, 16])), template(2, schedulerName="numa"), ours).verdicts

    assert (verdict.kubelet.answer, verdict.fits) == ("yes", fits)
    assert "no zone lists memory" in (verdict.cause or verdict.notes[-1])


@pytest.mark.parametrize(("ready", "stale"), [(None, True), (False, True), (True, False)])
def test_an_answer_from_an_object_with_no_ready_agent_says_so(ready, stale):
    agents = {} if ready is None else {"n": [AgentPod("ns", "agent", "n", ready)]}
    explanation = explain_in(survey(topology("n", [16, 16]), agents=agents), template(2), {})
    (verdict,) = explanation.verdicts
    assert (verdict.stale, verdict.fits) == (stale, "unknown" if ready is False else "yes")
    assert any("no ready agent" in note for note in explanation.notes) == (ready is None)


@pytest.mark.parametrize(("version", "admits"), [((1, 35), "yes"), ((1, 36), "unknown")])
def test_a_pod_level_request_above_a_zone_depends_on_a_gate_that_the_object_does_not_show(version, admits):
    body = pod("new", 0)
    body["spec"]["resources"] = {"limits": {"cpu": "20", "memory": "4Gi"}}
    (whole,) = find_templates([body], "manifest")

    (verdict,) = explain_in(
        survey(topology("n", [16, 16], topologyManagerScope="pod"), version=version), whole, {}
    ).verdicts

    assert verdict.kubelet.answer == admits


@pytest.mark.parametrize(("cpus", "admits"), [(4, "yes"), (3, "unknown"), (17, "no")])
def test_policy_options_that_are_not_known_are_not_taken_to_be_off(cpus, admits):
    (verdict,) = explain_in(survey(topology("n", [16, 16], policyOptions="unknown")), template(cpus), {}).verdicts
    assert verdict.kubelet.answer == admits


@pytest.mark.parametrize(("version", "admits"), [((1, 34), "no"), ((1, 35), "unknown")])
def test_an_admission_that_never_ends_is_no_yes(version, admits):
    body = topology("n", [16, 16])
    body["zones"] += [{"name": f"node-{index}", "type": "Node"} for index in range(2, 34)]

    (verdict,) = explain_in(survey(body, version=version), template(2, gpus=1), {}).verdicts

    assert verdict.kubelet.answer == admits
    assert "never finish" in verdict.kubelet.message


def test_waiting_pods_are_grouped_by_cause():
    def waiting(name, cpus, **spec):
        body = pod(name, cpus)
        return body | {"spec": body["spec"] | spec}

    queue = sort_alike(
        [
            *(waiting(name, 10) for name in ("a", "b")),
            waiting("huge", 20),
            waiting("gated", 2, schedulingGates=[{"name": "quota"}]),
            waiting("orphan", 2, schedulerName="nrt-scheduler"),
            waiting("picky", 2, nodeSelector={"pool": "gpu"}),
        ]
    )

    found = explain_waiting(survey(topology("n", [8, 8])), queue, {})

    assert [(names, cause.partition(":")[0]) for names, cause, _ in found] == [
        (["ns/a", "ns/b"], "doesn't fit now"),
        (["ns/huge"], "would never fit, even on an empty node"),
        (["ns/gated"], "held back by a scheduling gate"),
        (["ns/orphan"], "the scheduler nrt-scheduler isn't running"),
        (["ns/picky"], "may go to no node"),
    ]


def test_capacity_stands_beside_node_wide_arithmetic_and_adds_up_by_label():
    half_used = {"pods": [count_pod(pod("old", 1, gpus=2, node="torn"))], "labels": {"pool": "a"}}
    nodes = survey(
        topology("empty", [16, 16]),
        topology("torn", [16, 15], ["old"], gpus=(1, 1)),
        topology("unlabelled", [16, 16]),
        topology("cordoned", [16, 16]),
        empty={"labels": {"pool": "a"}},
        torn=half_used,
        cordoned={"cordoned": True},
    )

    capacity = measure(explain_in(nodes, shape_of({GPU: 2}), {}))

    assert capacity.total == (None, 3, 4, True, 5, {GPU: (10, 2)})
    assert [(pool.name, pool.copies, pool.node_wide_copies) for pool in capacity.by_label("pool")] == [
        ("a", 2, 3),
        (None, 2, 2),
    ]
    assert capacity.excluded == 1


def test_capacity_is_a_lower_bound_where_a_node_cannot_be_decided():
    total = measure(explain_in(MIXED, shape_of({"cpu": 10}), {})).total
    assert (total.copies, total.exact) == (2, False)


@pytest.mark.parametrize(
    ("resources", "complaint"), [({}, "names no resource"), ({"cpu": "four"}, "four"), ({GPU: "-1"}, "-1")]
)
def test_a_wrong_shape_is_named(resources, complaint):
    with pytest.raises(ParseError, match=complaint):
        shape_of(resources)
