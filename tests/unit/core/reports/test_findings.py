"""What `nrt doctor` says of a node, and what it keeps quiet about."""

from dataclasses import replace

import pytest

from nrt_operator.core.cluster.dra import devices_by_node, parse_slice
from nrt_operator.core.cluster.nodes import parse_node
from nrt_operator.core.cluster.requests import count_pod
from nrt_operator.core.cluster.schedulers import Schedulers
from nrt_operator.core.planning.model import NodeModel
from nrt_operator.core.reports.findings import CacheSettings, examine_node
from nrt_operator.core.topology.reading import parse_topology
from unit.bodies import node, pod, topology
from unit.core.planning.test_restarts import counted, node_with

PINS_BOTH = {"memoryManagerPolicy": "Static"}
PINS_NOTHING = {"cpuManagerPolicy": "none"}


def findings(body, *pods, dra=None, has_extender=False):
    """Each message by its check. These objects have no fingerprint."""
    cluster_node = replace(parse_node(node("n")), pods=[count_pod(each) for each in pods], dra=dra)
    model, schedulers = (
        NodeModel.of(cluster_node, parse_topology(body)),
        Schedulers({}, "extender" if has_extender else None),
    )
    found = examine_node(model, None, schedulers, CacheSettings("Dedicated", "released"))
    return [(finding.check, finding.message) for finding in found if finding.check != "fingerprint"]


def with_memory(body):
    for zone in body["zones"]:
        zone["resources"].append({"name": "memory", "capacity": 0, "allocatable": 0, "available": 0})
    return body


def test_a_pool_that_was_never_meant_to_align_is_left_alone():
    assert findings(topology("n", [16, 16], policy="none", **PINS_NOTHING)) == []
    assert [check for check, _ in findings(topology("n", [16, 16], policy="none"))] == ["policy", "managers"]


@pytest.mark.parametrize(("has_extender", "warned"), [(False, True), (True, False)])
def test_only_the_extender_protects_a_restricted_node(has_extender, warned):
    found = findings(with_memory(topology("n", [16, 16], policy="restricted", **PINS_BOTH)), has_extender=has_extender)
    assert ["only the NUMA extender protects restricted nodes" in message for _, message in found] == [True] * warned


def test_a_node_with_the_dra_driver_for_cpus_is_not_told_to_turn_on_the_cpu_manager():
    body = with_memory(topology("n", [16, 16], **PINS_NOTHING | PINS_BOTH))
    spec = {"driver": "dra.cpu", "nodeName": "n", "pool": {"name": "n"}, "devices": [{"name": "cpu0"}]}

    assert findings(body, dra=devices_by_node([parse_slice({"spec": spec})], (), ())["n"]) == []
    assert findings(body) == [("managers", "the kubelet doesn't pin cpu, so that isn't aligned")]


def test_a_resize_counts_once_the_kubelet_has_granted_it():
    growing, granted = pod("growing", 4, node="n", phase="Running"), {"cpu": "2", "memory": "1Gi"}
    unreported = findings(topology("n", [14, 16]), growing)
    growing["status"] |= {
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}],
        "containerStatuses": [{"name": "app-0", "resources": {"requests": granted}, "allocatedResources": granted}],
    }

    assert "held" in dict(unreported)
    assert "held" not in dict(findings(topology("n", [14, 16]), growing))


def test_a_marked_object_gets_one_finding_and_none_from_its_figures():
    ((check, message),) = findings(topology("n", [0, 0], untrusted="kubeletDown"))
    assert (check, "the kubelet is down" in message) == ("untrusted", True)


@pytest.mark.parametrize(("others", "named"), [(30, False), (31, True)])
def test_a_pod_that_a_restart_of_the_kubelet_would_kill_is_named(others, named):
    model = node_with(counted("loader", 10, init=60), others)
    found = examine_node(model, None, Schedulers({}), CacheSettings("Dedicated", "released"))
    assert ["ns/loader" in finding.message for finding in found if finding.check == "restart"] == [True] * named
