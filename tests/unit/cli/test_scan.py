"""`nrt scan` and the services' flags, run as users run them."""

import json
import os
import subprocess
import sys

import pytest
import yaml

from unit import DATA


def nrt(*args):
    env = {"PATH": os.environ["PATH"], "HOME": "/nowhere"}
    command = [sys.executable, "-m", "nrt_operator", *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, env=env, timeout=60)


def test_the_sample_prints_in_every_format():
    document = json.loads(nrt("scan", "--sample", "-o", "json").stdout)
    assert yaml.safe_load(nrt("scan", "--sample", "-o", "yaml").stdout) == document
    rows = [line.split() for line in nrt("scan", "--sample").stdout.splitlines()]
    assert ["node-0", "cpu", "16", "15", "10"] in rows
    assert ["node-1", "cpu", "16", "16", "4"] in rows


@pytest.mark.skipif(sys.platform != "linux", reason="it reads this machine's sysfs")
@pytest.mark.parametrize("output", ["table", "yaml", "json"])
def test_no_name_can_write_escapes_to_the_terminal(output):
    printed = nrt("scan", "--no-kubelet", "--node-name=a\x1b]0;x\x07\x9b", "-o", output).stdout
    assert "]0;x" in printed
    assert printed.replace("\n", "").isprintable()


def test_a_capture_of_format_1_gives_the_object_that_it_always_gave():
    replayed = json.loads(nrt("scan", "--from", DATA / "capture-format-1.json", "-o", "json").stdout)
    first = json.loads((DATA / "capture-format-1.object.json").read_text())
    added = {pair["name"]: pair["value"] for pair in replayed["attributes"] if pair not in first["attributes"]}
    assert replayed | {"attributes": [pair for pair in replayed["attributes"] if pair["name"] not in added]} == first
    assert added.keys() == {"policyOptions", "coveredPods", "podPortions", "devices/example.com/gpu"}
    assert (added["policyOptions"], added["devices/example.com/gpu"]) == ("unknown", "0=2/2/2;1=2/2/1")


@pytest.mark.parametrize(
    ("flags", "published"),
    [(["-pods-fingerprint=false"], False), (["--pods-fingerprint", "0"], False), (["-pods-fingerprint"], True)],
)
def test_switches_are_spelled_as_in_go(flags, published):
    assert ("pfp0v001" in nrt("scan", *flags, "--sample").stdout) == published


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["scan", "--kubelet-state-dir=/nowhere"], "no kubelet socket at /nowhere/pod-resources/kubelet.sock; start"),
        (["scan", "--no-kubelet", "--sysfs=/nowhere"], "set --sysfs"),
        (["scan", "--from=/nowhere"], "can't read /nowhere"),
        (["scan", "--from", DATA / "placement.json"], "not a capture"),
        (["agent"], "set NODE_NAME"),
        (["agent", "--node-name=n"], "pass --kubeconfig"),
        (["agent", "--node-name=n", "--kubeconfig", DATA / "placement.json"], "can't log in with"),
        (["agent", "-sleep-interval=soon"], "--sleep-interval: 'soon' is not a duration"),
        (["controller", "--wake-period=0"], "--wake-period: expected at least"),
        (["controller", "--config=/nowhere"], "can't read /nowhere"),
    ],
)
def test_a_fault_gives_one_line_and_exit_code_2(args, message):
    result = nrt(*args)
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)
    assert message in result.stderr
