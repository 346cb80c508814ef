"""What the commands have in common, and `nrt prune`, on objects that no agent of ours is keeping."""

import json
import os
import pty
import subprocess
from contextlib import closing, suppress

import pytest

from cluster.commands import agent_pod, items, nrt, prose, verdict
from lab.api import TOPOLOGIES
from lab.control_plane import CRD
from lab.kubelet import NODE
from lab.pods import container, create, manifest, run
from lab.waiting import wait
from nrt_operator.core.values import names
from nrt_operator.kube import blocking_client
from nrt_operator.kube.inventory import Inventory
from nrt_operator.kube.login import log_in

OURS = {names.MANAGED_BY_LABEL: names.MANAGED_BY}


def add_object(cluster, name, labels=None, resource="cpu", available=(3, 7), zone_type="Node"):
    """As an older updater writes it: the policy is in the deprecated field, and figures are plain numbers."""
    zones = [
        {
            "name": f"node-{index}",
            "type": zone_type,
            "resources": [{"name": resource, "capacity": 16, "allocatable": 16, "available": free}],
        }
        for index, free in enumerate(available)
    ]
    body = {"apiVersion": names.API_VERSION, "kind": names.KIND, "metadata": {"name": name, "labels": labels}}
    cluster.api.create(TOPOLOGIES, body | {"zones": zones, "topologyPolicies": ["SingleNUMANodePodLevel"]})


def on_a_terminal(cluster, *words, **variables):
    ours, theirs = pty.openpty()
    environment = cluster.environment | {"TERM": "xterm", "NO_COLOR": ""} | variables
    with subprocess.Popen(words, env=environment, stdout=theirs, stderr=theirs), os.fdopen(ours, "rb", 0) as screen:
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # Linux ends a terminal's output with EIO.
            while chunk := screen.read(4096):
                shown += chunk
    return shown.decode()


def test_zones_and_explain_read_another_updaters_object(cluster):
    add_object(cluster, NODE)

    assert "worker single-numa-node, pod scope cpu 10 free, largest fit 7" in prose(cluster, "zones")
    assert "another updater wrote this object" in prose(cluster, "holders")
    pod = manifest("pod", container("one", 3), container("two", 3), nodeName=None)
    said = verdict(cluster, pod, "--scheduler-kind=plugin")
    assert [each["zones"] for each in said["containers"]] == [["node-1"], ["node-1"]]
    assert "no zone lists memory" in said["scheduler"]["message"]


def test_text_from_the_cluster_stays_text_and_colour_needs_a_terminal(cluster):
    add_object(cluster, NODE, resource="=cmd()[red]\x1b]0;title\x07\x9b")

    for output in ("table", "wide", "json", "yaml", "csv"):
        assert nrt(cluster, "zones", "-o", output).stdout.replace("\n", "").isprintable(), output
    assert "=cmd()[red]?]0;title??" in prose(cluster, "zones")
    assert ",'=cmd()" in nrt(cluster, "zones", "-o", "csv").stdout
    assert "\x1b[1;36mworker" in on_a_terminal(cluster, "kubectl", "nrt", "zones")
    assert "36m" not in on_a_terminal(cluster, "nrt", "zones", NO_COLOR="1")


def test_a_long_list_is_read_in_pages_with_progress_on_a_terminal(cluster):
    for index in range(blocking_client.PAGE_SIZE + 1):
        add_object(cluster, f"node-{index}")

    result = nrt(cluster, "zones", "-o", "json")

    assert len({each["node"] for each in json.loads(result.stdout)["items"]}) == blocking_client.PAGE_SIZE + 1
    assert result.stderr == ""
    assert f"reading noderesourcetopologies: {blocking_client.PAGE_SIZE}" in on_a_terminal(
        cluster, "nrt", "zones", "-o", "csv"
    )


def test_what_is_missing_gives_one_line_with_the_fix(cluster):
    def complaint(*words):
        result = nrt(cluster, *words, code=2)
        assert (result.stdout, result.stderr.count("\n")) == ("", 1)
        return result.stderr

    plane = cluster.control_plane
    nobody = plane.api.as_user(plane.tokens["agent"]).write_kubeconfig(cluster.dir / "nobody")
    nowhere = plane.api.write_kubeconfig(cluster.dir / "nowhere", "https://127.0.0.1:1")
    plane.revoke("agent")
    wait("the refusal", lambda: nrt(cluster, "zones", "--kubeconfig", nobody, code=(0, 2)).exit_code)
    assert "cannot list resource" in complaint("allocations", "--kubeconfig", nobody)
    assert "check the RBAC rules" in complaint("zones", "-o", "json", "--kubeconfig", nobody)
    assert "can't reach the API server" in complaint("doctor", "--kubeconfig", nowhere)
    assert "pass --kubeconfig" in complaint("holders", "--kubeconfig", cluster.dir / "absent")
    assert "kubectl config view" in complaint("zones", "--context", "absent")
    assert "there is no pod absent in the namespace default" in complaint("explain", "absent")
    assert "object named absent" in complaint("zones", "absent")
    cluster.api.delete(CRD)
    wait("the CRD to go", lambda: not cluster.api.exists(TOPOLOGIES))
    for words in (["zones"], ["zones", NODE], ["zones", "--watch"], ["doctor"], ["prune"]):
        assert "is not installed" in complaint(*words)


def test_the_context_gives_the_namespace_and_kubectl_completes_names(cluster):
    def completions(*words):
        return [line.split("\t")[0] for line in cluster.run("kubectl", "__complete", "nrt", *words).stdout.splitlines()]

    add_object(cluster, NODE)
    cluster.api.create("/api/v1/namespaces/kube-public/pods", manifest("web", container("app", 1), nodeName=None))
    kubeconfig = cluster.api.write_kubeconfig(cluster.dir / "public")
    cluster.run("kubectl", "config", "set-context", "lab", "--namespace=kube-public", f"--kubeconfig={kubeconfig}")

    (explanation,) = items(cluster, "explain", "web", "--kubeconfig", kubeconfig, code=(0, 1))

    assert explanation["subject"] == "Pod kube-public/web"
    assert completions("zo") == ["zones", ":4"]
    assert completions("zones", "w") == [NODE, ":4"]
    assert completions("explain", "-n", "kube-public", "") == ["web", ":4"]
    assert completions("explain", "-f", "") == [":0"]


@pytest.mark.parametrize("resources", [{"requests": {"cpu": "3"}}, {"limits": {"cpu": "3", "memory": "2Gi"}}, None])
def test_a_manifest_gets_the_defaults_that_the_api_server_gives(cluster, resources):
    if not cluster.api.exists("/apis/node.k8s.io/v1/runtimeclasses/light"):
        body = {"metadata": {"name": "light"}, "handler": "vm", "overhead": {"podFixed": {"cpu": "50m"}}}
        cluster.api.create("/apis/node.k8s.io/v1/runtimeclasses", body)
    pod = manifest("pod", container("app", 2), nodeName=None, resources=resources, runtimeClassName="light")
    if cluster.control_plane.version < "1.34":
        del pod["spec"]["resources"]
    wait("the API server to know the class", lambda: create(cluster, pod))

    (stored,) = items(cluster, "explain", "pod", code=(0, 1))
    (from_file,) = items(cluster, "explain", "-f", "-", stdin=json.dumps(pod), code=(0, 1))

    assert from_file | {"subject": stored["subject"]} == stored


def test_prune_deletes_only_our_objects_whose_node_has_no_agent_pod(cluster):
    def remaining():
        return {each["metadata"]["name"] for each in cluster.api.items(TOPOLOGIES)}

    for name in ("served", "about-to-be-served", "abandoned"):
        add_object(cluster, name, OURS)
    add_object(cluster, "foreign", {names.MANAGED_BY_LABEL: "other"})
    create(cluster, agent_pod("served"))
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["about-to-be-served"]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
    create(cluster, agent_pod("unbound", nodeName=None, affinity=affinity))
    before = remaining()

    assert prose(cluster, "prune", "--dry-run") == "abandoned would be deleted"
    assert remaining() == before
    assert prose(cluster, "prune") == "abandoned deleted"
    assert remaining() == before - {"abandoned"}


def test_prune_spares_an_object_that_was_taken_over_after_it_was_listed(cluster):
    add_object(cluster, NODE, OURS)
    with closing(blocking_client.BlockingClient(log_in(str(cluster.control_plane.kubeconfig)))) as client:
        inventory = Inventory(client, None, "default", pytest.fail)
        (listed,) = inventory.our_objects()
        cluster.api.patch(f"{TOPOLOGIES}/{NODE}", {"metadata": {"labels": {names.MANAGED_BY_LABEL: "other"}}})

        assert not inventory.delete_unchanged(listed)
    assert cluster.api.exists(f"{TOPOLOGIES}/{NODE}")


def test_zones_narrows_sorts_and_adds_up(cluster):
    add_object(cluster, "a-small")
    add_object(cluster, "b-gpus", resource="example.com/gpu")
    add_object(cluster, "c-large", available=[9, 9])

    assert [each["node"] for each in items(cluster, "zones", "-r", "cpu", "-s", "available")] == ["c-large", "a-small"]
    assert "Total 2 nodes, where pinned cpu 64 64 36 28" in prose(cluster, "zones", "-r", "cpu")

    add_object(cluster, NODE)
    cluster.run("kubectl", "cordon", NODE)
    cluster.run("kubectl", "taint", "node", NODE, "team=ml:NoSchedule")
    text = prose(cluster, "zones", "-r", "cpu")
    assert "worker single-numa-node, pod scope, cordoned" in text
    assert "Total 2 nodes, where pinned, without 1 cordoned or not trusted cpu 64 64 36 28" in text
    cluster.run("kubectl", "uncordon", NODE)
    assert "taints rule out every node" in prose(cluster, "capacity", "--cpu=2")
    assert "4 more fit on 1 node" in prose(cluster, "capacity", "--cpu=2", "--toleration=team=ml:NoSchedule")


def test_zones_of_other_types_are_shown_and_not_taken_for_numa_nodes(cluster):
    add_object(cluster, NODE, zone_type="socket")

    assert "cpu in zones of the type socket, which schedulers don't read node-0 16 16 13 3" in prose(cluster, "zones")
    assert verdict(cluster, manifest("pod", container("app", 2)))["cause"] == "the object has no NUMA zones"


def test_wide_characters_keep_the_columns_aligned(cluster):
    add_object(cluster, NODE)
    zones = cluster.api.get(f"{TOPOLOGIES}/{NODE}")["zones"]
    zones[0] |= {"name": "区域零", "type": "socket"}
    zones[1] |= {"name": "zone-1", "type": "socket"}
    cluster.api.patch(f"{TOPOLOGIES}/{NODE}", {"zones": zones})

    wide, narrow = nrt(cluster, "zones").stdout.splitlines()[-2:]

    assert narrow.index("16") - wide.index("16") == len("区域零")  # Each of them takes two columns.


def test_one_malformed_object_gives_a_warning_and_the_answer_for_the_rest(cluster):
    add_object(cluster, NODE)
    add_object(cluster, "broken", available=["1e1.5", 1])

    result = nrt(cluster, "zones", "-o", "json")

    assert [each["node"] for each in json.loads(result.stdout)["items"]] == [NODE]
    assert result.stderr.startswith("Warning: left out the object broken:")


@pytest.mark.parametrize("command", ["zones", "holders", "explain"])
def test_what_is_no_name_is_refused_in_one_line(cluster, command):
    for name in ("", "..", "deploy/", "pod/../nodes", "a\nb"):
        result = nrt(cluster, command, name, code=2)
        assert (result.stdout, result.stderr.count("\n")) == ("", 1), name


def test_a_user_of_one_namespace_gets_what_can_be_answered(cluster, agent, topology, request):
    def kubectl(words):
        cluster.run("kubectl", *words.split())

    agent.start()
    run(cluster, manifest("mine", container("app", 10)))
    cluster.api.create("/api/v1/namespaces/kube-public/pods", manifest("theirs", container("app", 10)))
    topology.expect("cpu", [5, 6])
    request.addfinalizer(lambda: kubectl("delete clusterrole,clusterrolebinding,role,rolebinding tenant"))
    kubectl("create clusterrole tenant --verb=get,list --resource=nodes,noderesourcetopologies")
    kubectl("create clusterrolebinding tenant --clusterrole=tenant --user=tenant")
    kubectl("create role tenant --verb=get,list --resource=pods")
    kubectl("create rolebinding tenant --role=tenant --user=tenant")

    held = wait("the rights", lambda: (found := nrt(cluster, "holders", "--as=tenant", code=(0, 2))).stdout and found)

    assert "you may list pods only in default" in held.stderr
    assert "kube-public/theirs app ? cpu 10" in " ".join(held.stdout.split())
    answers = {cpus: verdict(cluster, manifest("new", container("app", cpus)), "--as=tenant") for cpus in (6, 7)}
    assert [(said["fits"], said["kubelet"]["admits"]) for said in answers.values()] == [
        ("unknown", "yes"),
        ("no", "no"),
    ]
