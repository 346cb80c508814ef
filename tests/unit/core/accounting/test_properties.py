"""What holds for any snapshot, however its reports disagree."""

import json
from dataclasses import replace

import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

from nrt_operator.core.accounting.capture import MAX_DEVICES, decode_capture, encode_capture
from nrt_operator.core.accounting.device_set import Device, DeviceSet
from nrt_operator.core.accounting.figures import account
from nrt_operator.core.accounting.snapshot import Grant, Ledgers
from nrt_operator.core.topology.document import Options, describe
from nrt_operator.core.values.cpuset import format_cpu_list
from nrt_operator.core.values.errors import KubeletStartingError, OverLimitError
from nrt_operator.core.values.shape import decode_json
from unit.snapshots import container, grant, ledgers, listed, pod, snapshot

NAMES = st.sampled_from("pqrst")
GRANTS = st.builds(
    grant,
    st.sets(st.integers(0, 17), max_size=5).map(format_cpu_list),
    st.dictionaries(st.sampled_from([0, 1, (0, 1)]), st.integers(1, 120), max_size=1),
    st.dictionaries(st.sampled_from(["g0", "g1", "g2", "sick"]), st.sampled_from([0, 1, None, 9]), max_size=2),
)
POD_GRANTS = st.dictionaries(st.sampled_from("abi"), GRANTS, min_size=1)
PODS = st.builds(
    lambda name, init, phase: pod(name, *init, container(), phase=phase, admitted=False),
    NAMES,
    st.lists(st.builds(container, st.just("i"), st.just("init"), *[st.integers(1, 4)] * 3), max_size=1),
    st.sampled_from(["Pending", "Running", "Succeeded", "Failed"]),
)
SNAPSHOTS = st.builds(
    snapshot,
    pods=st.lists(PODS, unique_by=lambda each: each.uid).map(tuple),
    listed=st.dictionaries(NAMES, POD_GRANTS).map(lambda pods: tuple(listed(name, **pods[name]) for name in pods)),
    ledgers=st.just(Ledgers()) | st.dictionaries(NAMES.map("uid-{}".format), POD_GRANTS).map(ledgers),
)


def all_figures(state):
    try:
        zones = account(state).zones
    except KubeletStartingError:
        reject()
    return {(zone.node.id, name): each for zone in zones for name, each in zone.resources.items()}


@given(SNAPSHOTS)
def test_available_is_within_allocatable_which_does_not_move_with_pods(state):
    idle = all_figures(snapshot())
    for key, (capacity, allocatable, available) in all_figures(state).items():
        assert 0 <= available <= allocatable <= capacity
        assert allocatable == idle[key].allocatable


@given(SNAPSHOTS, st.data())
def test_the_order_of_the_input_does_not_matter(state, data):
    pods, listing = (tuple(data.draw(st.permutations(each))) for each in (state.pods, state.listed))
    assert (
        describe(replace(state, pods=pods, listed=listing), Options()).document == describe(state, Options()).document
    )


@given(SNAPSHOTS, POD_GRANTS, st.booleans())
def test_adding_a_holder_never_raises_available(state, grants, known_to_api):
    more = replace(
        state, listed=(*state.listed, listed("new", **grants)), pods=state.pods + (pod("new"),) * known_to_api
    )
    before, after = all_figures(state), all_figures(more)
    assert all(after[key].available <= before[key].available for key in before)


@given(SNAPSHOTS)
def test_a_capture_replays_to_the_same_object(state):
    replayed = decode_capture(json.loads(json.dumps(encode_capture(state))))
    assert describe(replayed, Options()).document == describe(state, Options()).document


def test_no_capture_is_made_that_is_too_large_to_read_back():
    def capture(count):
        devices = DeviceSet.of(Device("example.com/mib", f"GPU-{number}", 0) for number in range(count))
        return json.dumps(encode_capture(replace(snapshot(), allocatable=Grant(devices=devices))))

    assert decode_capture(decode_json(capture(MAX_DEVICES))).allocatable.devices.parts[0].size == MAX_DEVICES
    with pytest.raises(OverLimitError, match="200,000 device ids"):
        capture(MAX_DEVICES + 1)
