"""The scanner on a node made of files and a scripted socket, with a clock that the test moves."""

import asyncio
import json
import os
import shutil
import ssl
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import pytest
from google.protobuf.json_format import ParseDict

from lab.machine import GI, Machine
from lab.scripted_kubelet import ScriptedKubelet, listed_container, listed_pod, memory_block, totals
from lab.topology import Version
from nrt_operator.agent.scanner import Scanner
from nrt_operator.agent.settings import AgentSettings
from nrt_operator.core.accounting.pods import Pod, parse_pod
from nrt_operator.core.accounting.snapshot import Node
from nrt_operator.core.topology.coverage import decode_coverage, pod_token
from nrt_operator.core.topology.holders import decode_holders
from nrt_operator.kube.login import Login
from nrt_operator.sources.podresources_pb2 import ListReply
from nrt_operator.sources.reader_client import ReaderClient
from unit import DATA
from unit.snapshots import container

NEWER_KUBELETS = json.loads((DATA / "kubelet-state.json").read_text())
CONFIG = {"kind": "KubeletConfiguration", "cpuManagerPolicy": "static", "memoryManagerPolicy": "Static"}
POLICY = "topologyManagerPolicy"
WITH_INIT = {"init": "1-10", "app": "1-2"}


def pod(name, **fields):
    containers = container("init", "init", cpus=10, memory=0), container("app", cpus=2, memory=0)
    return Pod("default", name, fields.pop("uid", f"uid-{name}"), containers, **fields)


class FakeNode:
    """Zone 0 has CPUs 0-15 and zone 1 has 16-31, each with 64 GiB. CPU 0 and 1 GiB are reserved."""

    def __init__(self, root, clock):
        self.root, self.clock = root, clock
        self.node = Node("worker", "uid", cpu_capacity=32, kubelet_version=(1, 34))
        self.published = None
        Machine(2, 8, 64 * GI, {}).write(root)
        for zone, cpus in enumerate(["0-15", "16-31"]):
            (root / f"sys/devices/system/node/node{zone}/cpulist").write_text(cpus)
        self.grant({})
        idle = {"numberOfAssignments": 0, "memoryMap": {"memory": {"reserved": 0}}}
        nodes = {zone: idle | {"cells": [zone]} for zone in (0, 1)}
        self.write("memory_manager_state", {"policyName": "Static", "machineState": nodes})
        self.configure({POLICY: "single-numa-node"})
        blocks = [memory_block("memory", 63 * GI, 0), memory_block("memory", 64 * GI, 1)]
        self.kubelet = ScriptedKubelet(root / "kubelet.sock", totals(range(1, 32), blocks))
        self.restart_kubelet()
        self.restart_agent()

    def prove_purging(self):
        """No kubelet's server is here to say so."""
        for entries in ({"uid-old": WITH_INIT}, {}):
            self.grant(entries)
            self.scan()

    def write(self, name, content):
        """By rename, as the kubelet writes."""
        (self.root / "draft").write_text(json.dumps(content))
        (self.root / "draft").rename(self.root / name)

    def grant(self, entries):
        self.write("cpu_manager_state", {"policyName": "static", "defaultCpuSet": "0", "entries": entries})

    def configure(self, settings):
        self.write("config.yaml", CONFIG | settings)

    def restart_kubelet(self):
        """Returns once a change to a file would be later than the socket."""
        os.utime(self.kubelet.socket)
        time.sleep(0.02)

    def restart_agent(self, **settings):
        paths = {"sysfs": self.root / "sys", "kubelet_state_dir": self.root, "podresources_socket": self.kubelet.socket}
        settings = AgentSettings(node_name="worker", device_plugin_dir=None, **paths | settings)
        self.scanner = Scanner(settings, Login("https://127.0.0.1:1", ssl.create_default_context, str), self.clock)

    def scan(self, *pods):
        self.last = asyncio.run(self.scanner.scan(self.node, pods, self.published))
        self.published = self.last.document
        return Version(0, self.published)


@pytest.fixture
def node(clock, monkeypatch):
    monkeypatch.setattr("nrt_operator.agent.kubelet_run.STARTUP_SECONDS", 0)
    root = Path(tempfile.mkdtemp())  # pytest's own folders can be too long a path for a socket.
    node = FakeNode(root, clock)
    yield node
    node.kubelet.stop()
    shutil.rmtree(root)


class TestNewerKubelets:
    @pytest.fixture(params=NEWER_KUBELETS)
    def case(self, request, node):
        case = NEWER_KUBELETS[request.param]
        for name in ("cpu_manager_state", "memory_manager_state"):
            node.write(name, case[name])
        node.configure({POLICY: case["right"]["policy"], "topologyManagerScope": case["right"]["scope"]})
        node.restart_kubelet()
        node.kubelet.reply = ParseDict(case["list"], ListReply()).SerializeToString()
        return parse_pod(case["pod"]), case["right"]

    @pytest.mark.parametrize("known_to_api", [True, False])
    def test_their_state_files_give_exact_figures_and_holders_that_add_up(self, node, case, known_to_api):
        pod, right = case
        found = node.scan(*[pod] * known_to_api)
        assert found.per_zone("cpu") == right["cpu_available"]
        assert found.per_zone("memory") == [size * GI for size in right["memory_available_gi"]]
        assert found.attribute("accounting") == right["accounting"]
        assert decode_coverage(found.attribute("coveredPods")) == ({pod_token(pod.uid)} if known_to_api else set())

        holders = decode_holders(found.body["metadata"]["annotations"]["nrt-operator/holders"]).holders
        requests = {each.name: each.requests for each in pod.containers}
        sizes = [(each.memory or requests[each.container])["memory"] for each in holders if each.memory_zones]
        assert sum(sizes) == (127 - sum(right["memory_available_gi"])) * GI
        assert len(set().union(*(each.cpus for each in holders))) == 31 - sum(right["cpu_available"])

    def test_a_shape_that_is_not_known_gives_estimates_that_are_no_higher(self, node, case):
        pod, right = case
        for name in ("cpu_manager_state", "memory_manager_state"):
            node.write(name, json.loads((node.root / name).read_text()) | {"loans": {"uid": "12-15"}})
        found = node.scan(pod)
        assert found.attribute("accounting") == "estimated"
        assert "the key 'loans' is unknown" in str(node.last.state_error)
        assert all(map(int.__le__, found.per_zone("cpu"), right["cpu_available"]))
        assert all(map(int.__le__, found.per_zone("memory"), [size * GI for size in right["memory_available_gi"]]))


class TestAnAdmissionInTheMiddleOfAScan:
    @pytest.mark.parametrize("pods", [[pod("p", admitted=False)], []], ids=["known", "unknown"])
    @pytest.mark.parametrize("listed", [[1, 2], [], None], ids=["listed", "halfway", "not yet listed"])
    def test_the_init_container_counts(self, node, pods, listed):
        def admit():
            node.grant({"uid-p": WITH_INIT})
            node.kubelet.reply = b"" if listed is None else listed_pod("p", listed_container("app", listed))

        node.scan()
        node.kubelet.before_list = admit
        assert node.scan(*pods).per_zone("cpu") == [5, 16]
        assert node.last.settled == bool(pods)


class TestRescan:
    def test_it_follows_the_state_files_and_the_pods_without_the_kubelet(self, node):
        node.prove_purging()
        node.kubelet.stop()
        node.grant({"uid-p": WITH_INIT})
        for phase, free in (("Running", 5), ("Succeeded", 15)):
            scan = node.scanner.rescan(node.node, [pod("p", phase=phase)])
            assert Version(0, scan.document).per_zone("cpu") == [free, 16]

    def test_only_a_change_of_holders_is_described_anew(self, node):
        ended, new = pod("ended", phase="Succeeded"), pod("new", phase="Pending", admitted=False)
        node.prove_purging()
        node.grant({"uid-ended": WITH_INIT})
        node.scan(ended)
        for entries, is_news in (({}, False), ({"uid-new": WITH_INIT}, True), ({"uid-new": {"app": "1-2"}}, True)):
            node.grant(entries)
            scan, before = node.scanner.rescan(node.node, [ended, new]), node.last
            assert (scan is not before, scan.document) == (is_news, node.scan(ended, new).body)

    def test_it_needs_the_reader_only_for_a_file_that_has_changed(self, node, monkeypatch):
        node.prove_purging()
        node.grant({"uid-p": WITH_INIT})
        node.scan(pod("p"))
        monkeypatch.setattr(node.scanner.state, "files", ReaderClient(node.root / "no-reader.sock"))
        scan = node.scanner.rescan(node.node, [pod("p", phase="Succeeded")])
        assert Version(0, scan.document).per_zone("cpu") == [15, 16]
        node.grant({})
        assert node.scanner.rescan(node.node, [pod("p", phase="Succeeded")]) is None

    def test_it_declines_what_only_the_kubelet_can_tell(self, node):
        assert node.scanner.rescan(node.node, []) is None
        node.scan()
        assert node.scanner.rescan(replace(node.node, uid="other"), []) is None
        node.grant({"uid-p": WITH_INIT})
        assert node.scanner.rescan(node.node, []) is None

    def test_a_static_pod_that_may_come_back_unannounced_keeps_the_scan_unsettled(self, node):
        node.prove_purging()
        node.grant({"0123abcd": WITH_INIT})
        assert node.scan().per_zone("cpu") == [15, 16]
        assert not node.last.settled


class TestAKubeletThatGivesNoProofOfPurging:
    def test_ended_pods_hold_until_one_is_purged_and_again_after_a_restart(self, node):
        assert node.scan().attribute("endedPods") == "unknown"
        node.grant({"uid-done": WITH_INIT})
        found = node.scan(pod("done", phase="Succeeded"))
        assert (found.per_zone("cpu"), found.attribute("endedPods")) == ([5, 16], "held")
        assert "until the kubelet is seen to purge" in str(node.last.state_error)

        node.grant({"uid-next": WITH_INIT})
        found = node.scan(pod("next", phase="Failed"))
        assert (found.per_zone("cpu"), found.attribute("endedPods"), node.last.state_error) == ([15, 16], None, None)
        node.restart_kubelet()
        assert node.scan().per_zone("cpu") == [5, 16]

    def test_it_is_starting_until_it_lists_its_pods_again(self, node):
        pods = pod("first"), pod("second")
        node.grant({"uid-first": {"app": "1-2"}, "uid-second": {"app": "3-4"}})
        for name, cpus in (("first", [1, 2]), ("second", [3, 4])):
            node.scan(*pods)
            assert node.last.starting
            node.kubelet.reply += listed_pod(name, listed_container("app", cpus))
        node.scan(*pods)
        assert not node.last.starting


class TestACpuThatGoesOffline:
    def take_offline(self, node):
        (node.root / "sys/devices/system/cpu/online").write_text("0-30")

    def test_the_next_scan_shows_it_and_keeps_the_threads_per_core(self, node):
        node.scan()
        self.take_offline(node)
        found = node.scan()
        assert (found.per_zone("cpu"), found.attribute("threadsPerCore")) == ([15, 15], "2")

    def test_a_first_scan_works_out_the_threads_from_the_nodes_capacity(self, node):
        self.take_offline(node)
        assert node.scan().attribute("threadsPerCore") == "2"

    def test_a_kubelet_that_starts_after_it_counts_fewer_threads(self, node):
        node.scan()
        self.take_offline(node)
        node.node = replace(node.node, cpu_capacity=31)
        assert node.scan().attribute("threadsPerCore") == "1"


class TestAConfigThatChangedSinceTheKubeletStarted:
    @pytest.mark.parametrize("change", ["edited", "replaced by an older file", "drop-in added", "drop-in removed"])
    def test_a_first_scan_publishes_no_policy_until_the_kubelet_restarts(self, node, change):
        (node.root / "config.yaml.d").mkdir()
        node.write("config.yaml.d/old.conf", CONFIG)
        node.write("older.yaml", CONFIG | {POLICY: "restricted"})
        node.restart_kubelet()
        {
            "edited": lambda: node.configure({POLICY: "restricted"}),
            "replaced by an older file": lambda: (node.root / "older.yaml").rename(node.root / "config.yaml"),
            "drop-in added": lambda: node.write("config.yaml.d/new.conf", CONFIG | {POLICY: "restricted"}),
            "drop-in removed": (node.root / "config.yaml.d/old.conf").unlink,
        }[change]()
        found = node.scan()
        assert (found.attribute(POLICY), found.attribute("policyOptions")) == (None, "unknown")
        assert "edited after the kubelet started" in str(node.last.config_error)
        node.restart_kubelet()
        assert node.scan().attribute("policyOptions") == "known"

    def test_new_options_are_not_published(self, node):
        node.scan()
        node.configure({POLICY: "single-numa-node", "cpuManagerPolicyOptions": {"full-pcpus-only": "true"}})
        node.restart_agent()
        found = node.scan()
        assert (found.attribute("cpuManagerPolicyOptions"), found.attribute("policyOptions")) == (None, "unknown")
        assert (found.attribute(POLICY), node.last.config_error) == ("single-numa-node", None)

    def test_another_updaters_object_does_not_bear_it_out(self, node):
        del node.scan().body["metadata"]["labels"]
        node.configure({POLICY: "single-numa-node"})
        node.restart_agent()
        assert node.scan().attribute(POLICY) is None

    def test_a_file_that_still_says_what_was_published_is_believed(self, node):
        before = node.scan().body
        node.configure({POLICY: "single-numa-node", "maxPods": 200})
        node.restart_agent()
        assert (node.scan().body, node.last.config_error) == (before, None)


def test_drop_ins_that_a_flag_names_must_be_seen(node):
    (node.root / "kubeadm-flags.env").write_text(f'KUBELET_KUBEADM_ARGS="--config-dir={node.root}/drop-ins"')
    node.restart_kubelet()
    assert node.scan().attribute(POLICY) is None
    assert "kubelet.configDropInDir" in str(node.last.config_error)
    (node.root / "drop-ins").mkdir()
    node.write("drop-ins/10.conf", CONFIG | {POLICY: "restricted"})
    node.restart_kubelet()
    assert node.scan().attribute(POLICY) == "restricted"


@pytest.mark.parametrize(("scope", "doubt"), [(None, "unknown"), ("pod", None)])
@pytest.mark.parametrize("file", ["missing", "with another policy"])
def test_a_policy_from_a_setting_says_what_it_leaves_unknown(node, scope, doubt, file):
    if file == "missing":
        (node.root / "config.yaml").unlink()
    node.restart_agent(topology_manager_policy="restricted", topology_manager_scope=scope)
    found = node.scan()
    assert [found.attribute(name) for name in (POLICY, "policyOptions", "policyScope")] == [
        "restricted",
        "unknown",
        doubt,
    ]
