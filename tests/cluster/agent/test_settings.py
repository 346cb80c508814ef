"""Settings on a live node: where the kubelet's config comes from, and what other updaters' users bring."""

import json
import time

import pytest

from lab import linux
from lab.kubelet import KUBELET_DIR, POD_RESOURCES
from lab.pods import container, manifest, run
from lab.waiting import wait

POLICY, SCOPE = "topologyManagerPolicy", "topologyManagerScope"
NO_CONFIGZ = {"enableDebuggingHandlers": False}
without_configz = pytest.mark.cluster(kubelet=NO_CONFIGZ)


def test_nfds_flags_and_config_file_work_and_hide_no_usage(cluster, agent, topology):
    config = cluster.dir / "nfd.conf"
    config.write_text(
        "excludeList:\n  '*': [hugepages-2Mi]\n  worker: [hugepages-1Gi]\n  other: [cpu]\n"
        "podExclude:\n- {namespacePattern: '*', namePattern: '*'}\n"
    )
    run(cluster, manifest("p", container("a", 4)))
    agent.start(
        "-sleep-interval=60s",
        "-pods-fingerprint=false",
        "-watch-namespace",
        "elsewhere",
        f"-podresources-socket=unix://{POD_RESOURCES}",
        f"-kubelet-config-uri=file://{cluster.kubelet.config_file}",
        f"-config={config}",
        "-port=8080",
        "-v=1",
        "--log-format=json",
    )
    topology.expect("cpu", [11, 16])
    assert topology.latest.resources() == {"cpu", "memory"}
    assert topology.latest.attribute("nodeTopologyPodsFingerprint") is None
    lines = [json.loads(line) for line in agent.log.splitlines()]
    assert [line["setting"] for line in lines if "setting" in line] == ["watchNamespace", "podExclude"]


@pytest.mark.parametrize("source", ["configz", pytest.param("kubeadm", marks=without_configz)])
def test_what_flags_set_is_published(cluster, agent, topology, source):
    drop_ins = cluster.dir / "drop-ins"
    drop_ins.mkdir()
    head = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
    (drop_ins / "10.conf").write_text(json.dumps(head | {SCOPE: "pod", POLICY: "best-effort"}))
    flags = [
        "--topology-manager-policy=restricted",
        "--cpu-manager-policy-options=full-pcpus-only=true",
        "--feature-gates=PodLevelResources=false,InPlacePodVerticalScaling=false",
        f"--config-dir={drop_ins}",
        "--enforce-node-allocatable=",  # Merging a drop-in brings back the default.
    ]
    if source == "kubeadm":
        (KUBELET_DIR / "kubeadm-flags.env").write_text(f'KUBELET_KUBEADM_ARGS="{" ".join(flags)}"\n')
    cluster.kubelet.restart(*flags)
    agent.start()
    topology.expect_attribute(POLICY, "restricted")
    wanted = {
        SCOPE: "pod",
        "policyOptions": "known",
        "cpuManagerPolicyOptions": "full-pcpus-only=true",
        "featureGates": "PodLevelResourceManagers=false,PodLevelResources=false",
        "reservedSiblings": "1/1",
    }
    assert {name: topology.latest.attribute(name) for name in wanted} == wanted


def test_a_kubelet_with_another_certificate_than_its_nodes_is_asked_only_on_request(cluster, agent, topology):
    cluster.kubelet.restart("--topology-manager-policy=restricted")
    (KUBELET_DIR / "pki/kubelet.crt").write_text(cluster.control_plane.authority.certificate.read_text())
    agent.start("--kubelet-config-file=/nowhere.yaml", ready=False)
    complaint = agent.wait_unready("there is no config at /nowhere.yaml")
    assert "neither the cluster's CA nor the node's pki/kubelet.crt verifies" in complaint
    topology.expect("cpu", [15, 16])
    assert [topology.latest.attribute(name) for name in (POLICY, "policyOptions")] == [None, "unknown"]
    assert "kubeadm-flags.env" in cluster.run("nrt", "doctor", check=False).stdout
    agent.stop()
    agent.start("--kubelet-insecure-tls")
    topology.expect_attribute(POLICY, "restricted")


@pytest.mark.parametrize(
    ("flag", "containers"),
    [
        ("--cpu-manager-policy-options=full-pcpus-only=true", [container("a", 3)]),
        ("--topology-manager-scope=pod", [container("a", 10), container("b", 10)]),
    ],
    ids=["whole-cores", "scope"],
)
@without_configz
def test_a_refusal_that_the_file_cannot_explain_withdraws_its_settings(cluster, agent, topology, flag, containers):
    cluster.kubelet.restart(flag)
    agent.start()
    assert run(cluster, manifest("explained", container("a", 20)), "Failed")["reason"] == "TopologyAffinityError"
    topology.expect_attribute(POLICY, "single-numa-node")
    time.sleep(1)  # A refusal's time is in whole seconds, and is held against the figures from before it.
    run(cluster, manifest("unexplained", *containers), "Failed")
    agent.wait_unready("can't explain")
    topology.expect_attribute(POLICY, None)
    assert topology.latest.attribute("policyOptions") == "unknown"
    cluster.kubelet.restart()
    topology.expect_attribute(POLICY, "single-numa-node")


@without_configz
def test_a_file_that_contradicts_the_kubelet_is_distrusted(cluster, agent, topology):
    agent.start()
    cluster.kubelet.kill()
    cluster.kubelet.configure(NO_CONFIGZ | {"cpuManagerPolicy": "none", POLICY: "none"})
    cluster.kubelet.start("--cpu-manager-policy=static", "--topology-manager-policy=single-numa-node")
    assert "--topology-manager-policy" in agent.wait_unready("contradicts")
    run(cluster, manifest("p", container("a", 4)))
    topology.expect("cpu", [11, 16])
    assert {each.attribute(POLICY) for each in topology.versions} == {"single-numa-node", None}
    events = "/api/v1/namespaces/default/events?fieldSelector=reason=TopologyPolicyUnknown"
    assert "contradicts" in wait("an Event", lambda: cluster.api.items(events))[0]["message"]

    agent.stop()
    agent.start("--topology-manager-policy=restricted", "--topology-manager-scope=pod")
    topology.expect_attribute(POLICY, "restricted")
    assert topology.latest.attribute(SCOPE) == "pod"


@without_configz
def test_a_file_edited_since_the_kubelet_started_is_distrusted(cluster, agent, topology):
    agent.start()
    agent.stop()
    cluster.kubelet.configure(NO_CONFIGZ | {POLICY: "restricted"})
    agent.start(ready=False)
    agent.wait_unready("edited after the kubelet started")
    topology.expect_attribute(POLICY, None)
    cluster.kubelet.restart()
    topology.expect_attribute(POLICY, "restricted")
    agent.wait_ready()


@without_configz
def test_a_mounted_file_that_was_replaced_on_the_node_is_distrusted(cluster, agent):
    mounted = cluster.dir / "mounted.yaml"
    mounted.touch()
    linux.bind(cluster.kubelet.config_file, mounted)
    try:
        agent.start(f"--kubelet-config-file={mounted}")
        cluster.kubelet.config_file.unlink()
        cluster.kubelet.configure(NO_CONFIGZ | {POLICY: "restricted"})
        cluster.kubelet.restart()
        agent.wait_unready("was replaced on the node")
    finally:
        linux.unmount(mounted)


def test_metrics_give_each_zones_figures(cluster, agent, topology):
    agent.start()
    run(cluster, manifest("p", container("a", 4)))
    topology.expect("cpu", [11, 16])
    figures = [agent.metric(f"nrt_zone_{name}", zone="node-0", resource="cpu") for name in ("capacity", "allocatable")]
    assert figures == [16, 15]
    assert agent.metric("nrt_zone_available", zone="node-0", resource="cpu") == 11
    assert agent.metric("nrt_accounting_exact") == agent.metric("nrt_ready") == 1
    wait("writes counted", lambda: agent.metric("nrt_writes_total") == len(agent.writes()))
    assert agent.metric("nrt_publish_duration_seconds_count") >= 2
    assert agent.metric("nrt_last_success_timestamp_seconds") >= topology.versions[0].seen


def test_an_agent_in_a_pod_loads_nothing_that_only_the_command_line_needs(agent):
    agent.start(env={"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.split("|")[-1].strip() for line in agent.log.splitlines() if line.startswith("import time")}
    assert "kopf" in loaded
    assert not loaded & {"rich", "kubernetes.config.kube_config", "pydantic", "requests"}
