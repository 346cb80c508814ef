"""One pod on many nodes: their order, what the pod's scheduler adds, and how many more fit."""

import pytest

from nrt_operator.api.capacity import measure
from nrt_operator.core.cluster.agents import AgentPod
from nrt_operator.core.cluster.manifests import find_templates, template_of_limits
from nrt_operator.core.cluster.nodes import Taint
from nrt_operator.core.cluster.requests import count_pod
from nrt_operator.core.cluster.schedulers import OurScheduler, Schedulers
from nrt_operator.core.reports.explanation import Explanation
from nrt_operator.core.values.errors import ParseError
from unit.bodies import GPU, pod, topology
from unit.surveys import survey, template


def explain_in(cluster, asked, ours):
    return Explanation(asked, cluster, Schedulers(ours))


MIXED = survey(
    topology("roomy", [16, 12]),
    topology("torn-1", [8, 8]),
    topology("torn-2", [9, 9]),
    topology("cordoned", [16, 16]),
    topology("silent", [16, 16], policy=None),
    cordoned={"cordoned": True},
)


def test_the_best_nodes_come_first():
    assert [(verdict.standing, verdict.node.name) for verdict in explain_in(MIXED, template(10), {}).verdicts] == [
        ("fits", "roomy"),
        ("unknown", "silent"),
        ("not now", "torn-1"),
        ("not now", "torn-2"),
        ("excluded", "cordoned"),
    ]


@pytest.mark.parametrize(
    ("cpus", "policy", "standing"),
    [(16, "single-numa-node", "not now"), (17, "single-numa-node", "never"), (24, "restricted", "not now")],
)
def test_never_means_not_even_on_the_empty_node(cpus, policy, standing):
    (verdict,) = explain_in(survey(topology("n", [8, 8], policy=policy)), template(cpus), {}).verdicts
    assert verdict.standing == standing


@pytest.mark.parametrize(("kind", "fits"), [("plugin", "no"), ("extender", "yes")])
def test_the_plugins_opinion_decides_only_for_a_pod_that_it_schedules(kind, fits):
    """The plugin wants memory in a zone, though this kubelet's memory manager is off."""
    ours = {"numa": OurScheduler("numa", kind, ready=True)}

    (verdict,) = explain_in(survey(topology("n", [16, 16])), template(2, schedulerName="numa"), ours).verdicts

    assert (verdict.kubelet.answer, verdict.fits) == ("yes", fits)
    assert ("no zone lists memory" in (verdict.cause or "")) == (kind == "plugin")
    assert not any("plugin" in note for note in verdict.notes)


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

    capacity = measure(explain_in(nodes, template_of_limits({GPU: 2}), {}), ())

    assert capacity.total == (None, 3, 4, True, 5, {GPU: (10, 2)}, None)
    assert [(pool.name, pool.copies, pool.node_wide_copies) for pool in capacity.by_label("pool")] == [
        ("a", 2, 3),
        (None, 2, 2),
    ]
    assert capacity.excluded == {"the node is cordoned": 1}


def test_capacity_marks_a_node_whose_object_lags_and_counts_a_tainted_one_only_with_a_toleration():
    nodes = survey(
        topology("behind", [16, 16]),
        topology("tainted", [16, 16]),
        pods=[pod("unseen", 2, node="behind", phase="Running")],
        tainted={"taints": [Taint("gpu", "", "NoSchedule")]},
    )
    shape = template_of_limits({"cpu": 16})

    plain, tolerant = (measure(explain_in(nodes, each, {}), ()) for each in (shape, shape.tolerating([{"key": "gpu"}])))

    assert [(node.copies, node.untrusted) for node in plain.nodes] == [(0, "the node's figures are not current")]
    assert (tolerant.total.copies, tolerant.excluded) == (2, {})


@pytest.mark.parametrize(
    ("asked", "name"),
    [
        (template(2), "numa"),
        (template(2, kind="DaemonSet"), "default-scheduler"),
        (template(2, schedulerName="own"), "own"),
    ],
)
def test_a_new_pod_is_judged_for_the_scheduler_that_would_adopt_it(asked, name):
    schedulers = Schedulers({"numa": OurScheduler("numa", "extender", ready=True, adopts_all=True)})
    assert schedulers.of(asked.adopted(schedulers).body).name == name


def test_capacity_is_a_lower_bound_where_a_node_cannot_be_decided():
    total = measure(explain_in(MIXED, template_of_limits({"cpu": 10}), {}), ()).total
    assert (total.copies, total.exact) == (2, False)


@pytest.mark.parametrize(
    ("resources", "complaint"), [({}, "names no resource"), ({"cpu": "four"}, "four"), ({GPU: "-1"}, "-1")]
)
def test_a_wrong_shape_is_named(resources, complaint):
    with pytest.raises(ParseError, match=complaint):
        template_of_limits(resources)
