"""`zones`, `holders`, `explain` and `doctor` on a real kubelet, with the agent beside it."""

import csv
import json
import signal
import subprocess
from contextlib import closing

import pytest
import yaml

from cluster.commands import agent_pod, items, nrt, prose, verdict
from lab.api import HOST
from lab.kubelet import NODE
from lab.machine import GI
from lab.pods import PODS, container, create, delete, finish, manifest, run, settle
from lab.program import Program
from lab.proxy import Proxy
from lab.services import SOCKET_ONLY
from lab.tools import NRT
from lab.topology import PATIENCE, TOPOLOGY
from lab.waiting import wait
from nrt_operator.core.values.cpuset import parse_cpu_list

GPU = "example.com/gpu"


@pytest.fixture
def busy(cluster, agent, topology):
    """Zone 0 has 5 CPUs and a GPU left, and zone 1 has 4 CPUs and two GPUs."""
    cluster.plugin(GPU, {"gpu-0": [0], "gpu-1": [0], "gpu-2": [1], "gpu-3": [1]})
    agent.start()
    setup = container("setup", 10, image="done")
    run(cluster, manifest("vm", container("compute", 2, "8Gi", {GPU: 1}), initContainers=[setup]))
    run(cluster, manifest("batch", container("work", 12, "2Gi", {"hugepages-1Gi": "2Gi"})))
    topology.expect("cpu", [5, 4])


def test_zones_and_holders_show_what_the_kubelet_gave_out(cluster, busy):
    (node,) = items(cluster, "zones")
    assert [zone["resources"]["cpu"] for zone in node["zones"]] == [
        {"capacity": 16000, "allocatable": 15000, "held": 10000, "available": 5000},
        {"capacity": 16000, "allocatable": 16000, "held": 12000, "available": 4000},
    ]
    assert yaml.safe_load(nrt(cluster, "zones", NODE, "-o", "yaml").stdout) == {"items": [node]}
    rows = csv.DictReader(nrt(cluster, "zones", "-o", "csv").stdout.splitlines())
    assert [row["available"] for row in rows if row["resource"] == GPU] == ["1", "2"]
    assert f"{GPU} 3 free, largest fit 2 node-0 2 2 1 1 █████░░░░░" in prose(cluster, "zones")
    assert items(cluster, "zones", "-l", f"kubernetes.io/hostname={NODE}") == [node]
    assert items(cluster, "zones", "-l", "kubernetes.io/hostname=other") == []

    holders = {each["container"]: each for each in items(cluster, "holders")[0]["holders"]}
    uid = cluster.api.get(f"{PODS}/vm")["metadata"]["uid"]
    given = {
        name: parse_cpu_list(cpus)
        for name, cpus in cluster.kubelet.checkpoint("cpu_manager_state")["entries"][uid].items()
    }
    assert parse_cpu_list(holders["compute"]["cpus"]) == given["compute"]
    assert parse_cpu_list(holders["setup"]["cpus"]) == given["setup"] - given["compute"]
    assert (holders[None]["kind"], holders[None]["cpus"]) == ("reserved", "0")
    assert holders["compute"]["devices"][GPU] in (["gpu-0"], ["gpu-1"])
    assert (holders["work"]["zones"], holders["work"]["phase"]) == (["node-1"], "Running")
    assert holders["work"]["memory"] == {"memory": 2 * GI, "hugepages-1Gi": 2 * GI}
    assert "default/vm setup (init, done) Running cpu 8" in prose(cluster, "holders")
    assert items(cluster, "holders", "-n", "kube-system")[0]["holders"] == []
    grid = [
        word
        for line in nrt(cluster, "holders", "--map").stdout.splitlines()
        if line.startswith("   ")
        for word in line.split()[1:]
    ]
    assert [grid.count(mark) for mark in "#ABC."] == [1, 2, 8, 12, 9]

    create(cluster, manifest("big", container("app", 6), nodeName=None))
    text = prose(cluster, "explain", "big", code=1)
    assert "node-0: cpu is short by 1 (needs 6, has 5), held by default/vm (10)" in text
    assert "node-1: cpu is short by 2 (needs 6, has 4), held by default/batch (12)" in text
    assert "admitted: on worker, in node-1." in prose(cluster, "explain", "pod/batch")
    small = verdict(cluster, manifest("small", container("app", 2, more={GPU: 2})))
    assert (small["fits"], small["containers"][0]["zones"], small["copies"]) == ("yes", ["node-1"], 1)


def test_watch_shows_a_node_again_only_when_its_figures_change(cluster, agent, topology):
    agent.start()
    output = cluster.dir / "watch"
    with output.open("w") as sink:
        watcher = subprocess.Popen(["nrt", "zones", "--watch", "-o", "json"], env=cluster.environment, stdout=sink)

    def free_cpus():
        return [json.loads(line)["resources"]["cpu"]["free"] for line in output.read_text().split("\n")[:-1]]

    try:
        wait("the first figures", free_cpus)
        cluster.api.patch(TOPOLOGY, {"metadata": {"annotations": {"example.com/note": "no figure changes"}}})
        run(cluster, manifest("pinned", container("app", 4)))
        wait("the new figures", lambda: free_cpus()[-1] == 27000)
    finally:
        watcher.kill()
        watcher.wait()
    assert free_cpus().count(31000) == 1


def test_watch_tells_of_an_object_that_was_deleted_between_two_watches(cluster, agent):
    agent.start()
    agent.kill()
    with closing(Proxy(cluster.control_plane)) as proxy:
        kubeconfig = cluster.api.write_kubeconfig(cluster.dir / "proxied", f"https://{HOST}:{proxy.server_port}")
        watcher = Program("watcher")
        watcher.spawn([NRT, "zones", "--watch", f"--kubeconfig={kubeconfig}"])
        wait("a watch", lambda: proxy.watches)
        proxy.drop_events()
        cluster.api.delete(TOPOLOGY)
        proxy.end_watches(410)
        wait("the news", lambda: f"The object of {NODE} was deleted." in watcher.log, 10)
        watcher.process.send_signal(signal.SIGINT)
        assert watcher.process.wait(10) == 130
    assert watcher.log.endswith("was deleted.\n")


@pytest.mark.cluster(version="1.34.3", kubelet={"featureGates": {"PodLevelResources": False}})
def test_a_refusal_for_a_feature_gate_is_foreseen_counted_and_explained(cluster, agent):
    agent.start()
    reason, whole = "PodLevelResourcesNotSupported", {"limits": {"cpu": "2", "memory": "1Gi"}}
    pod = manifest("whole", container("app", 2), resources=whole)
    assert verdict(cluster, pod)["kubelet"]["reason"] == reason
    create(cluster, pod)
    assert settle(cluster, "whole", "Failed")["reason"] == reason
    wait("the count", lambda: agent.metric("nrt_refused_pods_total", reason=reason) == 1)
    assert "PodLevelResources off" in items(cluster, "explain", "whole", code=1)[0]["refused"]["cause"]


@pytest.mark.cluster(kubelet={"cpuManagerPolicyOptions": {"full-pcpus-only": "true"}})
def test_explain_gives_the_likely_cause_of_a_refusal(cluster, agent, topology):
    def refused(name, cause, *containers, **spec):
        def explained():
            refusal = items(cluster, "explain", name, code=(0, 1))[0]["refused"]
            print(name, refusal["cause"])
            return cause in refusal["cause"] and refusal

        create(cluster, manifest(name, *containers, **spec))
        settle(cluster, name, "Failed")
        # For a moment, the object may still count what the pod's first containers got before it was refused.
        return wait(f"the cause {cause!r}", explained, PATIENCE, every=0.5)

    agent.start()
    refused("odd", "whole cores", container("app", 3))
    sidecars = [container(name, 10) | {"restartPolicy": "Always"} for name in ("one", "two")]
    refused("sidecars", "even if it were empty", container("app", 10), initContainers=sidecars)
    wide = refused("wide", "even if it were empty", container("app", 18))
    assert (wide["reason"], wide["figures"]["cpu"]["schedulerFree"]) == ("TopologyAffinityError", 31000)

    for name in "ab":
        run(cluster, manifest(name, container("app", 10)))
    refused("between", "it names its node", container("app", 8))
    record = "/api/v1/events?fieldSelector=reason=ZonesAtRefusal,involvedObject.name=between"
    (event,) = wait("the agent's Event", lambda: cluster.api.items(record))
    assert "Free then: cpu 5 in node-0, 6 in node-1" in event["message"]
    delete(cluster, "a", "b")
    topology.expect("cpu", [15, 16])
    assert "free then: cpu node-0 5, node-1 6;" in prose(cluster, "explain", "between")

    run(cluster, manifest("shared", container("app", "30500m")))
    refused("late", "no room either", container("app", "1500m"))
    delete(cluster, "shared")
    topology.expect("cpu", [15, 16])
    text = prose(cluster, "explain", "late")
    assert "the kubelet counted pods that the scheduler doesn't count now" in text
    assert "cpu 1.5 31 node-0 15, node-1 16, 500m when it refused" in text


@pytest.mark.cluster(kubelet={"memoryManagerPolicy": "None", "reservedMemory": []})
def test_explain_says_when_the_scheduler_refuses_what_the_kubelet_admits(cluster, agent):
    agent.start()
    pod = manifest("large", container("app", 2, "40Gi"), nodeName=None)

    said, unfiltered = verdict(cluster, pod, "--scheduler-kind=plugin"), verdict(cluster, pod)

    assert (said["fits"], said["kubelet"]["admits"], said["scheduler"]["admits"]) == ("no", "yes", "no")
    assert "memory 40Gi in one zone, where the most is 27Gi" in said["scheduler"]["message"]
    assert said["notes"] == ["its memory is not pinned, because the kubelet's memory manager is off"]
    assert (unfiltered["fits"], unfiltered["notes"]) == ("yes", said["notes"])
    run(cluster, pod | {"spec": pod["spec"] | {"nodeName": NODE}})


def test_doctor_finds_each_fault_and_nothing_on_a_healthy_node(cluster, agent, topology):
    def findings(*flags):
        return {each["check"]: each for each in items(cluster, "doctor", *flags, code=(0, 1))}

    assert findings().keys() == {"agent", "object"}
    agent.start()
    run(cluster, agent_pod(NODE))
    run(cluster, manifest("job", container("app", 4), restartPolicy="Never"))
    finish(cluster, "job")
    run(cluster, manifest("pinned", container("app", 2)))
    topology.expect("cpu", [13, 16])
    assert prose(cluster, "doctor") == "Healthy: no findings on 1 node."

    (mismatch,) = findings("--informer-mode", "Shared").values()
    assert "would match with informerMode Dedicated" in mismatch["message"]
    assert "set informerMode: Shared" in mismatch["fix"]

    agent.stop()
    delete(cluster, "pinned")
    stale = findings()
    assert stale.keys() == {"untrusted", "fingerprint", "held"}
    for words in (["zones"], ["holders"], ["capacity", "--cpu=2"]):
        assert "not trusted" in prose(cluster, *words), words
        assert "the node's figures are not current" in json.dumps(items(cluster, *words)), words
    assert "they differ on default/pinned" in stale["held"]["message"]

    agent.start(*SOCKET_ONLY)
    topology.expect_attribute("accounting", "estimated")
    agent.stop()
    cluster.api.patch(f"{TOPOLOGY}?fieldManager=nfd-topology-updater", {"zones": topology.latest.body["zones"][::-1]})
    assert findings().keys() == {"estimated", "rival"}
    assert "rival: worker nfd-topology-updater also writes the object fix:" in prose(cluster, "doctor", code=1)
    nrt(cluster, "doctor", "--ignore", "rival", "--ignore", "estimated")
