import json
from dataclasses import replace

import pytest

from nrt_operator.core.accounting.pods import Container
from nrt_operator.core.accounting.snapshot import KubeletConfig
from nrt_operator.core.topology.document import Options, describe, published_config
from nrt_operator.core.topology.fingerprint import fingerprint, hashed_pods
from nrt_operator.core.topology.holders import decode_holders
from nrt_operator.core.topology.placement import encode_placement, leb89
from nrt_operator.core.values.errors import ParseError
from unit import DATA
from unit.snapshots import GPU, container, grant, ledgers, listed, machine, pod, snapshot


def attributes(owner):
    return {each["name"]: each["value"] for each in owner["attributes"]}


def holders(state, **options):
    return describe(state, Options(**options)).document["metadata"]["annotations"]["nrt-operator/holders"]


def test_sparse_nodes_become_consecutive_zones_that_keep_their_ids():
    state = snapshot(machine=machine("0-7", "", ids=[2, 70]), allocatable=grant("1-7", {2: 100}, {"g": 70}))
    zones = describe(state, Options()).document["zones"]
    assert [(zone["name"], attributes(zone)["numaNodeId"]) for zone in zones] == [("node-0", "2"), ("node-1", "70")]
    assert zones[1]["costs"] == [{"name": "node-0", "value": 20}, {"name": "node-1", "value": 10}]
    assert [[(each["name"], each["available"]) for each in zone["resources"]] for zone in zones] == [
        [("cpu", "7"), (GPU, "0"), ("memory", "100")],
        [("cpu", "0"), (GPU, "1"), ("memory", "0")],
    ]


def test_the_published_config_reads_back():
    config = KubeletConfig("restricted", "pod", 12, {"full-pcpus-only": "true", "align-by-socket": "false"})
    assert published_config(describe(snapshot(config=config), Options()).document) == config


@pytest.mark.parametrize("vector", json.loads((DATA / "fingerprint.json").read_text()), ids=lambda v: len(v["pods"]))
def test_fingerprints_reproduce(vector):
    assert fingerprint(tuple(name.split("/")) for name in vector["pods"]) == vector["fingerprint"]


def test_a_placement_reproduces():
    vector = json.loads((DATA / "placement.json").read_text())
    containers = {tuple(name.split("/")): zone for name, zone in vector["containers"].items()}
    metadata, vectors = encode_placement(containers, vector["zones"])
    assert metadata == vector["metadata"]
    assert {f"node-{zone}": text for zone, text in vectors.items()} == vector["vectors"]


@pytest.mark.parametrize(("value", "text"), [(0, "!"), (63, "e"), (64, "f!"), (128, "g!"), (1663, "~e"), (1664, "gf!")])
def test_leb89_grows_by_a_symbol_at_its_boundaries(value, text):
    assert leb89(value) == text


@pytest.mark.parametrize(
    ("requests", "kind", "guaranteed", "released", "head"),
    [
        ({"cpu": 2000}, "app", True, True, True),
        ({"cpu": 1500}, "app", True, False, False),
        ({"cpu": 1500, "memory": 1}, "sidecar", True, True, True),
        ({"cpu": 2000, "hugepages-1Gi": 1}, "app", False, False, False),
        ({GPU: 1}, "app", False, True, True),
        ({GPU: 1}, "init", False, True, False),
        ({"example.com/kvm": 1}, "app", False, True, False),
        ({"example.kubernetes.io/native": 1}, "app", False, False, False),
    ],
)
def test_which_pods_have_exclusive_resources(requests, kind, guaranteed, released, head):
    pods = [pod("p", Container("a", kind, requests, guaranteed), guaranteed=guaranteed)]
    kept = [hashed_pods(pods, "Dedicated", "with-exclusive-resources", rule, {GPU}) for rule in ("released", "head")]
    assert list(map(bool, kept)) == [released, head]


def test_a_deleted_pod_is_in_no_fingerprint():
    assert hashed_pods([pod("p", phase="Failed", deleted=True)], "Dedicated", "all", "head", ()) == []


def test_placement_counts_a_finished_pod_as_the_scheduler_does():
    state = snapshot(pods=[pod("done", phase="Succeeded"), pod("p")], listed=[listed("p", a=grant("8"))])
    document = describe(state, Options()).document
    assert attributes(document)["topology.node.k8s.io/numaplacement-metadata"].endswith("cc=2::nn=2::bn=0")
    assert "topology.node.k8s.io/numaplacement-vector" in attributes(document["zones"][1])


def test_holders_give_ids_and_zones_and_only_the_sizes_that_the_pod_does_not():
    held = {
        "i": grant("8-11", {1: 15}),
        "a": grant("8", {1: 5}, {"g2": 1, "plain": None})._replace(claims=("c/d/p/x",)),
    }
    pods = [pod("p", container("i", "init", memory=20), container(memory=5))]
    state = snapshot(pods=pods, listed=[listed("p", a=held["a"])], ledgers=ledgers({"uid-p": held}))
    decoded = decode_holders(holders(state))
    app, init = decoded.holders
    assert (decoded.reserved_cpus, decoded.zone_cpus[1], decoded.pods_cut) == ({0}, set(range(8, 16)), 0)
    assert (app.namespace, app.pod, app.cpus, app.memory_zones, app.memory) == ("ns", "p", {8}, (1,), None)
    assert (app.devices, app.claims) == ({GPU: {1: ("g2",), None: ("plain",)}}, ("c/d/p/x",))
    assert (init.cpus, init.memory) == ({8, 9, 10, 11}, {"memory": 15})


@pytest.mark.parametrize("limit", [256, 1000, 8192])
def test_holders_over_the_limit_keep_devices_and_say_how_many_were_cut(limit):
    small = [listed(f"p{number}", a=grant(memory={0: 1})) for number in range(500)]
    text = holders(snapshot(listed=[*small, listed("z", a=grant(gpus={"g0": 0}))]), holders_max_bytes=limit)
    decoded = decode_holders(text)
    assert limit - 60 < len(text.encode()) <= limit
    assert decoded.holders[0].pod == "z"
    assert len(decoded.holders) + decoded.pods_cut == 501


def test_holders_of_a_machine_too_large_for_the_limit_still_decode():
    state = replace(snapshot(listed=[listed("p", a=grant("1"))]), machine=machine(*map(str, range(64))))
    assert decode_holders(holders(state, holders_max_bytes=256)).pods_cut == 1


def test_holders_of_a_later_format_ask_for_an_upgrade():
    with pytest.raises(ParseError, match="upgrade nrt"):
        decode_holders('{"v":2}')
