"""Manifests are read as kubectl reads them, and no file can cost more than its limits say."""

import codecs
import io
import json

import pytest

from nrt_operator.core.topology.holders import decode_holders
from nrt_operator.core.values.errors import ParseError
from nrt_operator.sources.capture_file import read_capture
from nrt_operator.sources.files import MIB, load_documents
from nrt_operator.sources.kubelet_state import parse_cpu_state
from unit import DATA

CAPTURE_TEXT = (DATA / "capture-format-1.json").read_text()
CAPTURE = json.loads(CAPTURE_TEXT)


def load(content):
    return load_documents(io.BytesIO(content if isinstance(content, bytes) else content.encode()), "f.yaml", MIB)


@pytest.mark.parametrize(
    ("content", "documents"),
    [
        ("a: 1\nb: 2\na: 3", [{"a": 3, "b": 2}]),
        ('{"a": 1, "a": 3}', [{"a": 3}]),
        ("a: =\n=: <<", [{"a": "=", "=": "<<"}]),
        ("a: 2024-13-45\nb: 2024-01-02 25:00:00", [{"a": "2024-13-45", "b": "2024-01-02 25:00:00"}]),
        ("a: 0x_\nb: !custom c\nc: !!str 1", [{"a": "0x_", "b": "c", "c": "1"}]),
        ("a: [1, 0x10, 1.5, yes, ~, '1']", [{"a": [1, 16, 1.5, True, None, "1"]}]),
        ("a:\t1\t# note\nb: 2\t", [{"a": 1, "b": 2}]),
        ("a: &a {x: 1, y: 1}\nb: {y: 2, <<: *a}", [{"a": {"x": 1, "y": 1}, "b": {"x": 1, "y": 2}}]),
        ('{"a": 1}\n{"a": 2}{"a": "\\ud83d\\ude00"}', [{"a": 1}, {"a": 2}, {"a": "\N{GRINNING FACE}"}]),
        (codecs.BOM_UTF8 + b'{"a": 1}\r\n{"a": 2}\r\n', [{"a": 1}, {"a": 2}]),
        ('{"a": 1}\n---\na: 2', [{"a": 1}, {"a": 2}]),
        ("{a: 1}", [{"a": 1}]),
        ('{\n\t"a": 1\n}'.encode("utf-16"), [{"a": 1}]),
    ],
)
def test_what_kubectl_applies_is_read(content, documents):
    assert load(content) == documents


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": 1}\n{"a": 2}\n{"a": ', "line 3"),
        ("a: &a [*a]", "contains itself"),
        ("a: &a 1\n---\nb: *a", "no anchor"),
        ("[a]: 1", "a key must be text"),
        ("<<: 1", "takes a mapping"),
        ("a: " + "[" * 300 + "]" * 300, "nested too deeply"),
        ('{"a": ' * 100_000, "nested too deeply"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_fault_is_named_in_one_line(content, message):
    with pytest.raises(ParseError, match=rf"^f\.yaml.*{message}.*$"):
        load(content)


def test_the_limit_on_aliases_is_for_the_whole_file():
    document = "a: &a [" + "x, " * 999 + "]\nb: [" + "*a, " * 60 + "]\n---\n"
    assert len(load(document)[0]["b"]) == 60
    with pytest.raises(ParseError, match="aliases expand to more than 100,000"):
        load(document * 2)


def listed(count, grant):
    return {"listed": [{"namespace": "n", "name": f"p{n}", "containers": {"a": grant}} for n in range(count)]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CAPTURE_TEXT[: len(CAPTURE_TEXT) // 2], "not valid JSON, or cut short"),
        ("", "not valid JSON, or cut short"),
        (json.dumps(CAPTURE | listed(2000, {"cpus": "0-65535"})), "limit of 500,000 ids in all"),
        (json.dumps(CAPTURE | {"pods": [[]] * 500_001}), "limit of 1,000,000 values"),
        (json.dumps(CAPTURE | {"lastResources": [f"a/{n}" for n in range(129)]}), "limit of 128 resources"),
        (json.dumps(CAPTURE | {"machine": {"threadsPerCore": 1, "nodes": [{}] * 129}}), "limit of 128 NUMA nodes"),
    ],
    ids=["cut short", "empty", "cpus", "values", "resources", "zones"],
)
def test_a_capture_that_is_damaged_or_too_large_gets_one_line(tmp_path, text, message):
    (tmp_path / "capture.json").write_text(text)
    with pytest.raises(ParseError, match=rf"^\S*capture\.json: .{{0,40}}{message}.{{0,80}}$"):
        read_capture(tmp_path / "capture.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_capture_that_windows_saved_reads_the_same(tmp_path, encoding):
    (tmp_path / "capture.json").write_text(CAPTURE_TEXT, encoding, newline="\r\n")
    assert read_capture(tmp_path / "capture.json") == read_capture(DATA / "capture-format-1.json")


def test_cpu_lists_are_bounded_in_a_state_file_and_an_annotation_too():
    with pytest.raises(ParseError, match="ids in all"):
        parse_cpu_state(
            {"policyName": "static", "defaultCpuSet": "", "entries": {f"{n}": {"a": "0-65535"} for n in range(9)}}
        )
    with pytest.raises(ParseError, match="ids in all"):
        decode_holders(json.dumps({"v": 1, "pods": {f"n/{n}": {"a": {"c": "0-65535"}} for n in range(9)}}))
