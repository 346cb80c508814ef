"""Trial mode's comparison, and what it logs and exports."""

import logging

from prometheus_client import CollectorRegistry

from nrt_operator.agent.trial import Subject, Trial, compare
from nrt_operator.core.topology.reading import parse_topology

ALIGNED = {"topologyManagerPolicy": "single-numa-node", "topologyManagerScope": "container"}
FREE_CPUS = {"zone": "node-0", "resource": "cpu", "figure": "available"}


def body(*zones, attributes=ALIGNED, **more):
    """Each zone maps a resource to its capacity, allocatable and available."""
    fields = ("name", "capacity", "allocatable", "available")
    return {
        "metadata": {"name": "worker"},
        "attributes": [{"name": name, "value": value} for name, value in attributes.items()],
        "zones": [
            {
                "name": f"node-{index}",
                "type": "Node",
                "resources": [dict(zip(fields, (name, *figures), strict=True)) for name, figures in zone.items()],
            }
            for index, zone in enumerate(zones)
        ],
        **more,
    }


def differences(ours, theirs):
    return compare(parse_topology(ours), parse_topology(theirs))


def test_another_spelling_is_no_difference():
    ours = body({"memory": ("1Gi", "1Gi", "512Mi"), "example.com/gpu": (0, 0, 0)})
    theirs = body(
        {"memory": (2**30, str(2**30), 2**29)}, attributes={}, topologyPolicies=["SingleNUMANodeContainerLevel"]
    )
    assert differences(ours, theirs) == {}


def test_figures_zones_and_attributes_are_all_compared():
    ours = body({"cpu": (16, 15, 5)}, attributes=ALIGNED | {"nodeTopologyPodsFingerprint": "pfp0v001aa"})
    theirs = body({"cpu": (16, 15, 13)}, {"cpu": (4, 0, 0)}, attributes=ALIGNED | {"topologyManagerScope": "pod"})
    assert differences(ours, theirs) == {
        Subject("available", "node-0", "cpu"): (5, 13),
        Subject("capacity", "node-1", "cpu"): (None, 4),
        Subject("topologyManagerScope"): ("container", "pod"),
        Subject("nodeTopologyPodsFingerprint"): ("pfp0v001aa", None),
    }


def test_a_difference_is_logged_once_and_its_end_says_how_long_it_lasted(caplog):
    caplog.set_level(logging.INFO)
    registry, now = CollectorRegistry(), 100
    trial = Trial(registry, lambda: now)
    theirs = body({"cpu": (16, 15, 15)})
    for available in (11, 11, 9):
        trial.observe(body({"cpu": (16, 15, available)}), theirs)
        now += 20
    assert [(record.on, record.ours, record.theirs) for record in caplog.records] == [
        ("node-0 cpu available", 11, 15),
        ("node-0 cpu available", 9, 15),
    ]
    assert registry.get_sample_value("nrt_trial_excess", FREE_CPUS) == 6
    assert registry.get_sample_value("nrt_trial_differences") == 1

    trial.observe(theirs, theirs)
    assert caplog.messages[2:] == ["trial: agrees again", "trial: no difference"]
    assert caplog.records[2].after_seconds == 60
    assert registry.get_sample_value("nrt_trial_excess", FREE_CPUS) is None
    assert registry.get_sample_value("nrt_trial_differences") == 0


def test_a_missing_or_unreadable_object_is_not_taken_for_agreement(caplog):
    registry, ours = CollectorRegistry(), body({"cpu": (16, 15, 15)})
    trial = Trial(registry)
    for theirs, reason in ((None, "has no object"), (body({"cpu": (16, 15, "many")}), "cannot be read")):
        trial.observe(ours, ours)
        trial.observe(ours, theirs)
        assert reason in caplog.records[-1].reason
        assert registry.get_sample_value("nrt_trial_differences") is None
