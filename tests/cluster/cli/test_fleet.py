"""`capacity` and `explain` for several nodes, judged by real kubelets and the real scheduler."""

import csv
import json

import pytest

from cluster.commands import items, nrt, prose
from lab.fleet import complaint, outcome
from lab.kubelet import NODE_PATH
from lab.pods import PODS, container, create, delete, manifest, run, settle
from lab.random_pods import GPU
from lab.services import Scheduler
from lab.waiting import wait

NODES = "/api/v1/nodes"
DEPLOYMENTS = "/apis/apps/v1/namespaces/default/deployments"
BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"


def labelled(pod, **metadata):
    return pod | {"metadata": pod["metadata"] | metadata}


def test_kubelets_admit_exactly_as_many_as_capacity_says(cluster, fleet):
    names = fleet.join({}, {"topologyManagerPolicy": "restricted"}, {"topologyManagerPolicy": "best-effort"})
    for name in names:
        fleet.api.patch(f"{NODES}/{name}", {"metadata": {"labels": {"pool": "loose" if name == "n2" else "strict"}}})
    run(cluster, manifest("tenant", container("app", 2, more={GPU: 2}), nodeName="n0"))
    wait("the tenant", lambda: items(cluster, "zones", "n0")[0]["resources"][GPU]["free"] == 6)
    words = ("capacity", "--cpu=4", "--memory=2Gi", f"--resource={GPU}=3", "--by=pool")

    (capacity,) = items(cluster, *words)

    assert [(pool["name"], pool["copies"], pool["nodeWideCopies"]) for pool in capacity["pools"]] == [
        ("loose", 2, 2),
        ("strict", 3, 4),
    ]
    text = prose(cluster, *words)
    assert "5 more fit on 3 nodes. Node-wide arithmetic promises 6." in text
    assert f"{GPU}: 22 free, and 7 can't be used by this shape" in text
    rows = csv.DictReader(nrt(cluster, *words, "-o", "csv").stdout.splitlines())
    assert [row["stranded"] for row in rows if (row["level"], row["resource"]) == ("total", GPU)] == ["7"]
    for room in capacity["nodes"]:
        phases = []
        for number in range(room["copies"] + 1):
            name = f"{room['name']}-{number}"
            create(cluster, manifest(name, container("app", 4, "2Gi", {GPU: 3}), nodeName=room["name"]))
            phases.append(settle(cluster, name, "Running", "Failed")["phase"])
        assert (phases, room["copiesExact"]) == (["Running"] * room["copies"] + ["Failed"], True)


def test_removing_what_make_room_names_lets_the_pod_in(cluster, agent, topology, request):
    def options():
        (explanation,) = items(cluster, "explain", "-f", "-", "--make-room", stdin=json.dumps(wanted), code=1)
        return [(option["pods"], option["budgets"]) for option in explanation["makeRoom"]["options"]]

    agent.start()
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "daemon", "uid": "daemon"}
    run(cluster, labelled(manifest("daemon", container("app", 9)), ownerReferences=[owner]))
    for name, cpus in {"small": 4, "large": 8, "medium": 4, "other": 3}.items():
        run(cluster, labelled(manifest(name, container("app", cpus)), labels={"app": name}))
    topology.expect("cpu", [2, 1])
    wanted = manifest("wanted", container("app", 8))

    assert options() == [(["default/large"], [])]

    spec = {"maxUnavailable": 0, "selector": {"matchLabels": {"app": "large"}}}
    cluster.api.create(BUDGETS, {"metadata": {"name": "keep"}, "spec": spec})
    request.addfinalizer(lambda: cluster.api.delete(BUDGETS))
    assert options() == [(["default/medium", "default/other"], [])]

    cluster.api.patch(f"{BUDGETS}/keep", {"spec": {"selector": {"matchLabels": None}}})
    text = prose(cluster, "explain", "-f", "-", "--make-room", stdin=json.dumps(wanted), code=1)
    assert "worker: default/large but the PodDisruptionBudget default/keep forbids that now" in text
    assert "default/large has nowhere to go" in text
    assert not any("deletionTimestamp" in pod["metadata"] for pod in cluster.api.items(PODS))

    delete(cluster, "large")
    run(cluster, wanted)


def required(*terms):
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": list(terms)}}}


def term(*expressions, kind="matchExpressions"):
    return {kind: [{"key": key, "operator": operator, "values": values} for key, operator, *values in expressions]}


def taint(effect, key="team", value="ml"):
    return {"taints": [{"key": key, "value": value, "effect": effect}]}


KINDS_OF_NODE = {
    "plain": ({}, {}),
    "gpu": ({"pool": "gpu", "generation": "9"}, {}),
    "old": ({"pool": "cpu", "generation": "10"}, taint("PreferNoSchedule")),
    "reserved": ({"pool": "gpu"}, taint("NoSchedule")),
    "draining": ({"pool": "cpu"}, taint("NoExecute")),
    "cordoned": ({"pool": "gpu"}, {"unschedulable": True}),
}
SELECTIONS = [
    {},
    {"nodeSelector": {"pool": "gpu"}},
    {"affinity": required(term(("pool", "NotIn", "gpu")))},
    {"affinity": required(term(("generation", "Gt", "9")), term(("pool", "DoesNotExist")))},
    {"affinity": required(term(("pool", "Exists"), ("generation", "Lt", "10")))},
    {"affinity": required(term(("metadata.name", "NotIn", "plain"), kind="matchFields"))},
    {"affinity": required({})},
    {"tolerations": [{"operator": "Exists"}]},
    {"tolerations": [{"key": "team", "value": "ml"}]},
    {"tolerations": [{"key": "team", "value": "web"}]},
    {"tolerations": [{"key": "team", "operator": "Exists", "effect": "NoExecute"}], "nodeSelector": {"pool": "cpu"}},
]


def test_node_selection_agrees_with_the_scheduler(cluster):
    """Copies of a pod share a host port, so the scheduler puts one on every node that it may."""
    status = cluster.api.get(NODE_PATH)["status"]
    cluster.kubelet.kill()
    cluster.api.delete(NODE_PATH)
    for name, (labels, spec) in KINDS_OF_NODE.items():
        cluster.api.create(NODES, {"metadata": {"name": name, "labels": labels}, "status": status})
        cluster.api.patch(f"{NODES}/{name}", {"spec": {"taints": []} | spec})
    said = {}
    for number, selection in enumerate(SELECTIONS):
        app = {"name": "app", "image": "app", "ports": [{"containerPort": 80, "hostPort": 1000 + number}]}
        pod = manifest("pod", app, nodeName=None, **selection)
        (explanation,) = items(cluster, "explain", "-f", "-", stdin=json.dumps(pod), code=(0, 1))
        said[number] = {node["node"] for node in explanation["nodes"] if node["fits"] == "yes"}
        for copy in range(len(KINDS_OF_NODE)):
            create(cluster, labelled(pod, name=f"pod-{number}-{copy}", labels={"selection": str(number)}))

    Scheduler(cluster).start(extender=False)
    wait("every pod", lambda: all(pod["spec"].get("nodeName") or complaint(pod) for pod in cluster.api.items(PODS)))

    for number, nodes in said.items():
        pods = cluster.api.items(f"{PODS}?labelSelector=selection={number}")
        assert {pod["spec"].get("nodeName") for pod in pods} - {None} == nodes, SELECTIONS[number]
    assert len(set(map(frozenset, said.values()))) > len(SELECTIONS) / 2


@pytest.mark.cluster(controllers=True)
def test_workloads_and_waiting_pods(cluster, agent, topology):
    agent.start()
    pod = manifest("web", container("app", 10), nodeName=None)
    template = {"metadata": {"labels": {"app": "web"}}, "spec": pod["spec"]}
    spec = {"replicas": 2, "selector": {"matchLabels": {"app": "web"}}, "template": template}
    cluster.api.create(DEPLOYMENTS, {"metadata": {"name": "web"}, "spec": spec})
    topology.expect("cpu", [5, 6])
    assert prose(cluster, "explain", "deploy/web").startswith("Deployment default/web: 2 of 2 fit, 2 of them placed")

    stored = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}
    nrt(cluster, "explain", "-f", "-", "--all-replicas", stdin=json.dumps(stored))
    changed = json.dumps(stored).replace('"image": "app"', '"image": "app:2"')
    assert "its rollout is stuck" in prose(cluster, "explain", "-f", "-", stdin=changed, code=1)
    assert "add 1 empty node like worker" in prose(cluster, "explain", "--drain=worker", code=1)
    for words in (["-f", "-"], ["--drain=worker"]):
        assert "new-1.like.worker" in prose(
            cluster, "explain", *words, "--add-nodes=1", "--like=worker", "-o", "wide", stdin=changed
        )
    one_by_one = changed.replace('"replicas"', '"strategy": {"rollingUpdate": {"maxUnavailable": 1}}, "replicas"')
    assert prose(cluster, "explain", "-f", "-", "--all-replicas", stdin=one_by_one).startswith(
        "Deployment web: 2 of 2 fit."
    )
    assert items(cluster, "capacity", "deploy/web", "--add-nodes=3", "--like=worker")[0]["total"]["copies"] == 6
    assert any("Deployment default/web" in each["message"] for each in items(cluster, "doctor", code=1))

    workload = {"kind": "StatefulSet", "metadata": {"name": "db"}, "spec": spec | {"replicas": 8}}
    workload["spec"]["template"] = {"spec": manifest("db", container("app", 2), nodeName=None)["spec"]}
    assert prose(cluster, "explain", "-f", "-", stdin=json.dumps(workload)).startswith("StatefulSet db: 5 of 8 fit.")
    nrt(cluster, "explain", "-f", "-", "--all-replicas", stdin=json.dumps(workload), code=1)

    for name in ("big-0", "big-1"):
        create(cluster, manifest(name, container("app", 12), nodeName=None))
    create(cluster, manifest("huge", container("app", 20), nodeName=None))
    launcher = manifest("virt-launcher-vm", container("compute", 2), nodeName=None, schedulerName="nrt-scheduler")
    owner = {"apiVersion": "kubevirt.io/v1", "kind": "VirtualMachineInstance", "name": "vm", "uid": "vm"}
    create(cluster, labelled(launcher, labels={"kubevirt.io": "virt-launcher"}, ownerReferences=[owner]))
    wait("the scheduler", lambda: sum(outcome(pod) == "unschedulable" for pod in cluster.api.items(PODS)) == 3)

    text = prose(cluster, "explain", "--pending", "-A", code=1)
    assert text.startswith("4 pods waiting, for 3 reasons. 2 pods: doesn't fit now")
    assert "1 pod: would never fit, even on an empty node" in text
    assert "1 pod: the scheduler nrt-scheduler isn't running" in text
    assert "Insufficient cpu" in text
    assert "preemption" not in text
    assert prose(cluster, "explain", "--pending", "-n", "kube-public") == "No pod is waiting for a node."
    assert "virt-launcher-vm, the launcher of VirtualMachine vm" in prose(cluster, "explain", "vm/vm")
    (stranded,) = (each for each in items(cluster, "doctor", code=1) if each["check"] == "scheduler")
    assert "is named by 1 waiting pod (default/virt-launcher-vm)" in stranded["message"]

    cluster.run("kubectl", "set", "image", "deploy/web", "app=app:2")
    wait("a refusal", lambda: "refused" in map(outcome, cluster.api.items(PODS)))  # This scheduler doesn't see zones.
    assert "held up: kubelets have refused" in prose(cluster, "explain", "deploy/web", code=1)
