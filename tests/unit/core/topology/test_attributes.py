"""The attributes that a model of admission reads beside the figures."""

import json
from dataclasses import replace

import pytest

from lab.topology import Version
from nrt_operator.core.accounting.capture import decode_capture, encode_capture
from nrt_operator.core.accounting.snapshot import KubeletConfig, Ledgers, Node
from nrt_operator.core.topology.coverage import decode_coverage, pod_token
from nrt_operator.core.topology.devices import decode_devices, encode_devices
from nrt_operator.core.topology.document import Options, describe, published_config
from nrt_operator.core.values.errors import ParseError
from unit.snapshots import GPU, container, grant, ledgers, listed, pod, snapshot

DEVICES = f"devices/{GPU}"


def published(state, **options):
    document = describe(state, Options(**options)).document
    assert describe(decode_capture(json.loads(json.dumps(encode_capture(state)))), Options(**options))[0] == document
    return Version(0, document)


def node(capacity, **fields):
    return Node("n", resources=frozenset({GPU}), device_capacity={GPU: capacity}, **fields)


@pytest.mark.parametrize("known", [True, False])
def test_policy_options_read_back(known):
    options = {"prefer-closest-numa-nodes": "true", "max-allowable-numa-nodes": "12"}
    config = KubeletConfig("restricted", topology_options=options, options_known=known, scope_known=known)
    found = published(snapshot(config=config))
    assert (
        found.attribute("topologyManagerPolicyOptions") == "max-allowable-numa-nodes=12,prefer-closest-numa-nodes=true"
    )
    assert published_config(found.body) == config


def test_excluded_resources_are_those_that_the_kubelet_grants_by_zone():
    state = snapshot(allocatable=grant("1-15", gpus={"g0": 0}))  # The memory manager is off.
    found = published(state, excluded_resources={"cpu", "memory", GPU, "example.com/absent"})
    assert (found.attribute("excludedResources"), found.attribute(DEVICES)) == (f"cpu,{GPU}", None)
    assert published(state).attribute("excludedResources") is None


class TestDevices:
    def test_they_are_grouped_by_their_zones(self):
        offered = grant("1", {0: 1}, {"a": 0, "b": 0, "both": 0, "plain": None, "lost": 7})
        offered = offered._replace(devices=offered.devices | grant(gpus={"both": 1}).devices)
        state = snapshot(node=node(7), allocatable=offered, listed=[listed("p", a=grant(gpus={"a": 0, "sick": 0}))])
        text = published(state).attribute(DEVICES)
        assert text == "-=2/2/2;0=3/2/1;0+1=1/1/1;?=1/0/0"
        assert decode_devices(text) == (((), 2, 2, 2), ((0,), 3, 2, 1), ((0, 1), 1, 1, 1), (None, 1, 0, 0))
        assert encode_devices(decode_devices(text)) == text

    @pytest.mark.parametrize(("capacity", "text"), [(5, "0=2/2/2;1=3/2/2"), (4, "0=2/2/2;1=2/2/2")])
    def test_one_that_was_seen_before_is_known_while_the_node_counts_it(self, capacity, text):
        state = snapshot(node=node(capacity), last_devices=grant(gpus={"g0": 0, "sick": 1}).devices)
        assert published(state).attribute(DEVICES) == text

    def test_an_estimate_lowers_what_is_free(self):
        with_init = pod("p", container("i", "init", gpus=2), container(gpus=1))
        state = snapshot(pods=[with_init], listed=[listed("p", a=grant("1", {0: 1}, {"g0": 0}))])
        assert published(state).attribute(DEVICES) == "0=2/2/0;1=2/2/2"

    @pytest.mark.parametrize(
        ("served", "exhausted", "is_listed"), [({GPU}, {GPU}, False), ({GPU}, set(), True), (set(), {GPU}, True)]
    )
    def test_a_resource_goes_once_dra_serves_it_and_the_node_has_none(self, served, exhausted, is_listed):
        state = snapshot(
            node=node(1, exhausted_devices=frozenset(exhausted)),
            allocatable=grant("1", {0: 1}),
            listed=[listed("from-before", a=grant(gpus={"g0": 0}))],
            last_resources=frozenset({GPU}),
            dra_resources=frozenset(served),
        )
        assert (GPU in published(state).resources()) == is_listed


class TestCoverage:
    POD = pod("p", container("i", "init", cpus=4), container(gpus=1), container("b", cpus=0.5), admitted=False)
    # What the kubelet writes as it admits that pod, in order
    STEPS = (
        ("i", grant("1-4")),
        ("i", grant("1-4", {0: 1})),
        ("a", grant(gpus={"g0": 0})),
        ("a", grant("1", gpus={"g0": 0})),
        ("a", grant("1", {0: 1}, {"g0": 0})),
        ("b", grant(memory={0: 1})),
    )

    def covered(self, **fields):
        return decode_coverage(published(snapshot(**fields)).attribute("coveredPods"))

    @pytest.mark.parametrize("state_files", [True, False])
    @pytest.mark.parametrize("steps", range(len(STEPS) + 1))
    def test_a_pod_is_covered_only_with_its_last_grant(self, steps, state_files):
        grants = dict(self.STEPS[:steps])
        listing = [listed("p", **{name: grants.get(name, grant()) for name in "ab"})]
        files = ledgers({"uid-p": grants}) if state_files else Ledgers()
        whole = {pod_token("uid-p")} if steps == len(self.STEPS) else set()
        assert self.covered(pods=[self.POD], listed=listing, ledgers=files) == whole

    def test_a_pod_that_needs_nothing_or_has_ended_is_not(self):
        pods = [pod("burstable", guaranteed=False), replace(self.POD, phase="Succeeded")]
        assert self.covered(pods=pods, ledgers=ledgers({"uid-p": dict(self.STEPS)})) == set()


@pytest.mark.parametrize(
    ("decode", "text"),
    [
        *((decode_devices, text) for text in ("0=1/2/3", "0=1/1", "0=1/1/1;", "a=1/1/1", "0=" + "9" * 5000 + "/0/0")),
        *((decode_coverage, text) for text in ("", "v2:0123456789", "v1:012345678", "v1:0123456789-0123456789")),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)[:20]),
)
def test_a_damaged_value_is_refused(decode, text):
    with pytest.raises(ParseError):
        decode(text)


class TestReservedSiblings:
    """CPU 0 is reserved, and shares its core with CPU 1."""

    PAIRS = frozenset(frozenset({cpu, cpu + 1}) for cpu in range(0, 16, 2))
    WHOLE_CORES = KubeletConfig(cpu_options={"full-pcpus-only": "true"})

    def published(self, siblings=PAIRS, config=WHOLE_CORES, **fields):
        state = snapshot(machine=replace(snapshot().machine, siblings=siblings), config=config, **fields)
        return published(state).attribute("reservedSiblings")

    def test_they_are_counted_and_so_are_the_free_ones(self):
        assert self.published() == "1/1"
        assert self.published(listed=(listed("p", a=grant("1-2")),)) == "1/0"
        assert self.published(allocatable=grant("2-15", {0: 100, 1: 100})) == "0/0"

    def test_they_are_left_out_only_if_they_are_known_not_to_matter_or_are_not_known(self):
        assert self.published(config=None) == self.published(config=KubeletConfig(options_known=False)) == "1/1"
        assert self.published(config=KubeletConfig()) is None
        assert self.published(siblings=None) is None


@pytest.mark.parametrize(("granted", "wanted"), [("", 2), ("1-2", 1.5)])
def test_a_resize_that_the_kubelet_turned_down_changes_nothing(granted, wanted):
    def document(cpus):
        held = {"uid-p": {"a": grant(granted, {0: 1})}}
        state = snapshot(pods=(pod("p", container(cpus=cpus)),), ledgers=ledgers(held), listed=(listed("p"),))
        return published(state).body

    assert document(wanted) == document(3.5 - wanted)
