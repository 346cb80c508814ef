"""The shapes for which `nrt explain` says that it can't tell. docs/commands.md lists them."""

from dataclasses import replace

import pytest

from nrt_operator.core.accounting.snapshot import KubeletConfig
from nrt_operator.core.cluster.nodes import ClusterNode
from nrt_operator.core.cluster.requests import CountedPod
from nrt_operator.core.planning.model import NodeModel
from nrt_operator.core.topology.document import Options, describe
from nrt_operator.core.topology.reading import parse_topology
from unit.snapshots import GPU, container, grant, machine, pod, snapshot

NODE = ClusterNode("worker", {GPU: 4}, kubelet_version=(1, 34))
TWO_THREADS = replace(machine("0-7", "8-15"), threads_per_core=2)
NINE_ZONES = {
    "machine": machine(*map(str, range(9))),
    "allocatable": grant("0-8", dict.fromkeys(range(9), 100)),
    "config": KubeletConfig("restricted", max_numa_nodes=16),
}


def topology(options=None, **fields):
    return parse_topology(describe(snapshot(**fields), options or Options()).document)


def admission(new, zones, copies=1):
    return NodeModel.of(NODE, zones).admission(CountedPod(new, None, {}, {}, {}), copies)


def with_option(name, policy="single-numa-node"):
    return KubeletConfig(policy, cpu_options={name: "true"})


@pytest.mark.parametrize(
    ("containers", "zones", "why"),
    [
        ([container()], None, "has no NodeResourceTopology object"),
        ([container()], topology(config=None), "doesn't name the kubelet's topology policy"),
        ([container()], topology(Options(excluded_resources=frozenset({"cpu"}))), "the object leaves it out"),
        ([container()], topology(config=with_option("align-by-socket", "restricted")), "aligns by socket"),
        ([container(cpus=2, memory=200)], topology(**NINE_ZONES), "on a machine with more than 8"),
        (
            [container("a", gpus=1), container("b", gpus=1)],
            replace(topology(allocatable=grant("1-15", {0: 100, 1: 100}, {"g0": 0, "g1": None})), devices={}),
            "in several zones or in none",
        ),
        (
            [container("a", "init", cpus=1), container("b", cpus=4), container("c", cpus=4)],
            topology(machine=TWO_THREADS),
            "depends on the CPUs or devices that are picked",
        ),
        (
            [container(cpus=14)],
            topology(
                machine=TWO_THREADS,
                allocatable=grant("2-15", {0: 100, 1: 100}),
                config=with_option("full-pcpus-only", "none"),
            ),
            "may share their cores with reserved ones",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_the_api_does_not_show_is_not_guessed(containers, zones, why):
    fit = admission(pod("new", *containers), zones)
    assert fit.answer == "unknown"
    assert why in fit.message


def test_a_pod_that_pins_nothing_needs_no_object():
    burstable = pod("new", container(guaranteed=False), guaranteed=False)
    assert admission(burstable, None, copies=7).copies == 7
