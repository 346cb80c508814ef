"""What the object says that each pod would give back."""

from collections import Counter
from dataclasses import replace

import pytest

from nrt_operator.core.accounting.snapshot import KubeletConfig
from nrt_operator.core.admission.state import read_state
from nrt_operator.core.cluster.occupancy import find_portions
from nrt_operator.core.topology.coverage import pod_token
from nrt_operator.core.topology.document import Options, describe, published_attributes
from nrt_operator.core.topology.portions import decode_portions
from nrt_operator.core.topology.reading import parse_topology
from nrt_operator.core.values import names
from nrt_operator.core.values.errors import ParseError
from unit.snapshots import GPU, container, grant, ledgers, listed, pod, snapshot

GRANTS = {"init": grant("1-4", gpus={"g0": 0, "g1": 0}), "a": grant("1-2,8", {(0, 1): 120}, {"g0": 0})}
TRAINER = pod("trainer", container("init", "init", cpus=4, gpus=2), container(cpus=3, memory=120, gpus=1))
EXPECTED = {("cpu", (0,), 4), ("cpu", (1,), 1), ("memory", (0, 1), 120), (GPU, (0,), 2)}


def published(options=None, **fields):
    state = ledgers({"uid-trainer": GRANTS}, {0: 100, 1: 20})
    defaults = {"pods": [TRAINER], "listed": [listed("trainer", a=GRANTS["a"])], "ledgers": state}
    return parse_topology(describe(snapshot(**defaults | fields), options or Options()).document)


def portions(topology):
    found, gap = find_portions(topology, [TRAINER])
    assert gap is None
    amounts = Counter()
    for name, resource, zones, amount, _ in found:
        assert name == "ns/trainer"
        amounts[resource, zones] += amount
    return {(*place, amount) for place, amount in amounts.items()}


def test_it_does_not_depend_on_the_holders_annotation():
    assert portions(published(Options(holders_max_bytes=None))) == EXPECTED


def test_an_earlier_releases_holders_annotation_gives_the_same():
    topology = published()
    attributes = {name: value for name, value in topology.attributes.items() if name != names.POD_PORTIONS}
    assert portions(replace(topology, attributes=attributes)) == EXPECTED


def test_an_unhealthy_device_would_not_come_free():
    ailing = published(allocatable=grant("1-15", {0: 100, 1: 100}, {"g0": 0, "g2": 1}))
    assert portions(ailing) == EXPECTED - {(GPU, (0,), 2)} | {(GPU, (0,), 1)}


def test_alike_pods_take_ten_bytes_each():
    pods, held = [pod(f"p{number}", container(cpus=0.1)) for number in range(90)], {"a": grant(memory={0: 1})}
    state = ledgers({each.uid: held for each in pods})
    topology = published(pods=pods, listed=[listed(each.name, **held) for each in pods], ledgers=state)
    assert len(topology.attributes[names.POD_PORTIONS]) == len("v1:memory@0=1:") + 900


@pytest.mark.parametrize(
    "text", ["v2:", "v1:cpu@0=1", "v1:cpu@2=1:0123456789", "v1:cpu@0=x:0123456789", "v1:cpu@0=1:012"]
)
def test_damage_is_named(text):
    with pytest.raises(ParseError, match="damaged or of a later format"):
        decode_portions(text, {}, 2)


def test_a_zone_whose_total_has_drifted_is_free_to_join_a_group():
    topology = published(pods=[], listed=[], ledgers=ledgers({}, {1: 5}))
    assert topology.zones[1].figures("memory").available == 95
    assert (read_state(topology).memory.groups, read_state(published()).memory.groups) == ((0, 0), (3, 3))


def test_a_pod_is_not_covered_while_its_memory_is_only_in_the_totals():
    def admitting(recorded):
        files = ledgers({"uid-new": {"a": recorded}}, {1: 5}, balanced=bool(recorded.memory))
        return published(
            pods=[pod("new", admitted=False)], listed=[], ledgers=files, config=KubeletConfig("restricted")
        )

    halfway, done = admitting(grant("8")), admitting(grant("8", {1: 5}))
    assert halfway.zones == done.zones
    assert (read_state(halfway).memory.groups, halfway.covered) == ((0, 0), frozenset())
    assert (read_state(done).memory.groups, done.covered) == ((0, 2), {pod_token("uid-new")})


def test_the_object_says_when_a_pod_that_looks_live_has_lost_its_cpus_to_another():
    def ended_pods(recorded):
        state = snapshot(pods=[pod("old"), pod("new")], ledgers=ledgers(recorded))
        state = replace(state, last_listed={"uid-old": {"a": grant("1-4")}})
        return published_attributes(describe(state, Options()).document).get("endedPods")

    assert ended_pods({"uid-old": {"a": grant("1-4")}, "uid-new": {"a": grant("5-6")}}) is None
    assert ended_pods({"uid-new": {"a": grant("1-2")}}) == "unknown"
