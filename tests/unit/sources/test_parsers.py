"""Right values for the notations that this project parses itself, and our own error for everything else."""

import contextlib
import json
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nrt_operator.core.accounting.capture import decode_capture
from nrt_operator.core.accounting.device_set import Device
from nrt_operator.core.accounting.snapshot import Grant, MemoryBlock
from nrt_operator.core.topology.document import Options, describe
from nrt_operator.core.topology.holders import decode_holders
from nrt_operator.core.values.cpuset import format_cpu_list, parse_cpu_list, parse_cpu_mask
from nrt_operator.core.values.duration import parse_duration
from nrt_operator.core.values.errors import KubeletStartingError, ParseError
from nrt_operator.core.values.quantity import format_bytes, parse_amount, parse_quantity
from nrt_operator.sources.device_memo import DeviceMemo
from nrt_operator.sources.kubelet_state import parse_cpu_state, parse_device_state, parse_memory_state
from nrt_operator.sources.sysfs import parse_meminfo
from unit import DATA
from unit.damage import NEAR_MISSES, damaged

CAPTURE = json.loads((DATA / "capture-format-1.json").read_text())
OBJECT = json.loads((DATA / "capture-format-1.object.json").read_text())
HOLDERS = json.loads(OBJECT["metadata"]["annotations"]["nrt-operator/holders"])
CPU_STATE = {"policyName": "static", "defaultCpuSet": "0,3", "entries": {"uid": {"a": "1-2"}}, "checksum": 1}
MEMORY_STATE = {
    "policyName": "Static",
    "machineState": {"0": {"numberOfAssignments": 1, "memoryMap": {"memory": {"reserved": 5}}, "cells": [0]}},
    "entries": {"uid": {"a": [{"numaAffinity": [0], "type": "memory", "size": 5}]}},
}
DEVICE_ENTRY = {"PodUID": "uid", "ContainerName": "a", "ResourceName": "x/y", "DeviceIDs": {"-1": ["d"], "1": ["e"]}}
DEVICE_STATE = {"Data": {"PodDeviceEntries": [DEVICE_ENTRY]}}


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (parse_cpu_list, "0-2,8\n", {0, 1, 2, 8}),
        (parse_cpu_list, "", set()),
        (parse_cpu_mask, "80000000,00000003", {0, 1, 63}),
        (parse_duration, "0", 0),
        (parse_duration, "1h1m1.5s", 3661.5),
        (parse_duration, "250ms", 0.25),
        (parse_quantity, "500m", Fraction(1, 2)),
        (parse_quantity, "1.5Gi", 3 * 2**29),
        (parse_quantity, "12e3", 12000),
        (parse_quantity, "1E", 10**18),
        (parse_quantity, 0.1, Fraction(1, 10)),
        (parse_meminfo, "\nNode 3 MemTotal:  2 kB\nNode 3 MemFree: 1 kB", 2048),
    ],
)
def test_right_values(parse, text, value):
    assert parse(text) == value


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (parse_cpu_list, "0-99999999999"),
        (parse_cpu_list, ",".join(["0-60000"] * 10_000)),
        (parse_cpu_list, "3-1"),
        (parse_cpu_list, "1,,2"),
        (parse_cpu_mask, "0x1"),
        (parse_duration, "60"),
        (parse_duration, "-1s"),
        (parse_duration, "1 s"),
        (parse_quantity, "1GB"),
        (parse_quantity, "1e"),
        (parse_quantity, True),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)[:20]),
)
def test_wrong_text_is_refused_in_one_short_line(parse, text):
    with pytest.raises(ParseError, match=r"^.{20,160}$"):
        parse(text)


def test_amounts_round_up():
    assert (parse_amount("cpu", "100u"), parse_amount("memory", "1500m")) == (1, 2)


@pytest.mark.parametrize("text", ["1e1000", "1e999999999", "9" * 100_000], ids=len)
def test_a_huge_request_is_capped_so_that_one_pod_cannot_stop_the_agent(text):
    assert parse_amount("memory", text) == 2**63 - 1


@given(st.frozensets(st.integers(0, 300)))
def test_a_cpu_list_reads_back(cpus):
    assert parse_cpu_list(format_cpu_list(cpus)) == cpus


@given(st.integers(0, 2**20), st.integers(0, 43))
def test_a_size_reads_back(number, shift):
    assert parse_quantity(format_bytes(number << shift)) == number << shift


@pytest.mark.parametrize("parse", [parse_cpu_list, parse_cpu_mask, parse_duration, parse_quantity, parse_meminfo])
@given(text=NEAR_MISSES | st.text())
def test_any_text_gives_a_value_or_our_error(parse, text):
    with contextlib.suppress(ParseError):
        assert isinstance(parse(text), frozenset | int | float | Fraction)


def parse_devices(document):
    return parse_device_state(json.dumps(document).encode(), DeviceMemo())


def test_state_files_give_their_entries():
    assert parse_cpu_state(CPU_STATE).pods == {"uid": {"a": Grant(cpus={1, 2})}}
    memory = parse_memory_state(MEMORY_STATE)
    assert memory.pods == {"uid": {"a": Grant(memory=(MemoryBlock("memory", 5, (0,)),))}}
    assert (memory.reserved, memory.balanced) == ({(0, "memory"): 5}, True)
    assert not parse_memory_state(MEMORY_STATE | {"entries": None}).balanced
    assert set(parse_devices(DEVICE_STATE).pods["uid"]["a"].devices) == {
        Device("x/y", "d", None),
        Device("x/y", "e", 1),
    }
    assert parse_devices({"Data": {"PodDeviceEntries": None}}).pods == {}


@pytest.mark.parametrize(
    "document",
    [{"data": "{}", "checksum": 1}, CPU_STATE | {"podEntries": {"uid": {}}}, CPU_STATE | {"policyName": "new"}],
)
def test_a_state_file_of_an_unknown_shape_is_refused(document):
    with pytest.raises(ParseError):
        parse_cpu_state(document)


@pytest.mark.parametrize(
    ("parse", "document"),
    [
        (parse_cpu_state, CPU_STATE),
        (parse_memory_state, MEMORY_STATE),
        (parse_devices, DEVICE_STATE),
        (lambda document: decode_holders(json.dumps(document)), HOLDERS),
        (lambda document: describe(decode_capture(document), Options()), CAPTURE),
    ],
    ids=["cpu", "memory", "devices", "holders", "capture"],
)
@given(data=st.data())
def test_a_damaged_document_gives_a_value_or_our_error(parse, document, data):
    with contextlib.suppress(ParseError, KubeletStartingError):
        assert parse(data.draw(damaged(document))) is not None
