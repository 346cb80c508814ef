"""Settings on a live node: where the kubelet's config comes from, and what other updaters' users bring."""

import json

from lab import linux
from lab.kubelet import POD_RESOURCES
from lab.pods import container, manifest, run
from lab.waiting import wait

POLICY, SCOPE = "topologyManagerPolicy", "topologyManagerScope"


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


def test_configz_shows_flags_but_an_unverified_one_is_read_only_on_request(cluster, agent, topology):
    cluster.kubelet.restart("--topology-manager-policy=restricted")
    agent.start()
    topology.expect_attribute(POLICY, "single-numa-node")  # The file's
    agent.stop()
    agent.start("--kubelet-insecure-tls")
    topology.expect_attribute(POLICY, "restricted")


def test_a_file_that_contradicts_the_kubelet_is_distrusted(cluster, agent, topology):
    agent.start()
    cluster.kubelet.kill()
    cluster.kubelet.configure({"cpuManagerPolicy": "none", POLICY: "none"})
    cluster.kubelet.start("--cpu-manager-policy=static", "--topology-manager-policy=single-numa-node")
    assert "--topology-manager-policy" in agent.wait_unready("contradicts")
    run(cluster, manifest("p", container("a", 4)))
    topology.expect("cpu", [11, 16])
    assert {each.attribute(POLICY) for each in topology.versions} == {"single-numa-node"}
    events = "/api/v1/namespaces/default/events?fieldSelector=reason=TopologyPolicyUnknown"
    assert "contradicts" in wait("an Event", lambda: cluster.api.items(events))[0]["message"]

    agent.stop()
    agent.start("--topology-manager-policy=restricted", "--topology-manager-scope=pod")
    topology.expect_attribute(POLICY, "restricted")
    assert topology.latest.attribute(SCOPE) == "pod"


def test_a_file_edited_since_the_kubelet_started_is_distrusted(cluster, agent, topology):
    agent.start()
    agent.stop()
    cluster.kubelet.configure({POLICY: "restricted"})
    agent.start(ready=False)
    agent.wait_unready("edited after the kubelet started")
    topology.expect_attribute(POLICY, "single-numa-node")
    cluster.kubelet.restart()
    topology.expect_attribute(POLICY, "restricted")
    agent.wait_ready()


def test_a_mounted_file_that_was_replaced_on_the_node_is_distrusted(cluster, agent):
    mounted = cluster.dir / "mounted.yaml"
    mounted.touch()
    linux.bind(cluster.kubelet.config_file, mounted)
    try:
        agent.start(f"--kubelet-config-file={mounted}")
        cluster.kubelet.config_file.unlink()
        cluster.kubelet.configure({POLICY: "restricted"})
        cluster.kubelet.restart()
        agent.wait_unready("was replaced on the node")
    finally:
        linux.unmount(mounted)


def test_with_no_config_at_all_the_figures_go_out_without_a_policy(agent, topology):
    agent.start("--kubelet-config-file=/nowhere.yaml", ready=False)
    agent.wait_unready("there is no config at /nowhere.yaml")
    topology.expect("cpu", [15, 16])
    assert topology.latest.attribute(POLICY) is None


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
