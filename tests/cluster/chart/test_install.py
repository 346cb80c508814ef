"""`helm install` on a real control plane, with the pods' processes run as the kubelet asks."""

import shutil
from pathlib import Path

import pytest
import yaml

from lab import tools
from lab.chart import NAMESPACE
from lab.control_plane import CRD, CRD_FILE
from lab.kubelet import KUBELET_DIR, NODE, NODE_PATH
from lab.pods import container, manifest, run
from lab.topology import TOPOLOGY
from lab.waiting import wait

pytestmark = pytest.mark.cluster(controllers=True)

AGENT_ONLY = {"controller": {"enabled": False}}
GPU = "example.com/gpu"


@pytest.mark.cluster(crd=False)
@pytest.mark.parametrize("version", [tools.OLDEST, tools.NEWEST], indirect=True)
def test_install_upgrade_and_uninstall(cluster, release, topology):
    cluster.api.patch(NODE_PATH, {"spec": {"taints": [{"key": "gpu", "effect": "NoExecute"}]}})
    values = {"agent": {"readinessProbe": {"periodSeconds": 1}}}
    values |= {"networkPolicy": {"enabled": True}, "dashboard": {"enabled": True}}
    notes = release.apply(values)
    assert "pod-security.kubernetes.io/enforce=privileged" in notes

    # The agent tolerates the taint. The controller waits for it to go.
    topology.expect("cpu", [15, 16], within=90)
    cluster.api.patch(NODE_PATH, {"spec": {"taints": []}})
    release.ready("controller")
    cluster.run("kubectl", f"--namespace={NAMESPACE}", "rollout", "status", "daemonset/nrt-operator-agent")
    for line in notes.splitlines():
        if line.startswith("  kubectl "):
            cluster.run(*line.split())
    row = cluster.run("kubectl", "get", "nrt", "--no-headers").stdout.split()
    assert row[:4] == [NODE, "single-numa-node", "container", "15,16"]
    topology.expect_attribute("accounting", "exact")

    (controller,) = release.pods("controller")
    values["agent"]["config"] = {"podsFingerprintMethod": "with-exclusive-resources"}
    release.apply(values)
    assert "kind: CustomResourceDefinition" in release.manifest(), "an upgrade must carry the release's own CRD"
    topology.expect_attribute("nodeTopologyPodsFingerprintMethod", "with-exclusive-resources", within=90)
    assert [pod["metadata"]["uid"] for pod in release.pods("controller")] == [controller["metadata"]["uid"]]

    agent = release.ready("agent")
    release.uninstall()
    wait("agent stopped", lambda: not agent.running, 90)
    assert agent.process.returncode == 0
    kinds = "clusterroles,clusterrolebindings,roles,rolebindings,validatingadmissionpolicies,daemonsets,configmaps"
    assert "nrt-operator" not in cluster.run("kubectl", "get", kinds, "--all-namespaces", "--output=name").stdout
    assert cluster.api.exists(TOPOLOGY)
    assert topology.deletions == 0


@pytest.mark.cluster(crd=False, controllers=False)
@pytest.mark.parametrize("version", [tools.OLDEST, tools.NEWEST], indirect=True)
def test_another_projects_crd_is_left_alone_until_the_documented_upgrade(cluster, release):
    theirs = yaml.safe_load(CRD_FILE.read_text())
    theirs["spec"]["names"]["shortNames"] = ["node-res-topo"]
    for served in theirs["spec"]["versions"]:
        del served["additionalPrinterColumns"]
    cluster.run("kubectl", "create", "--filename=-", stdin=yaml.safe_dump(theirs))

    release.apply()
    assert cluster.api.get(CRD)["spec"]["names"]["shortNames"] == ["node-res-topo"]

    cluster.run("kubectl", "apply", "--server-side", "--force-conflicts", f"--filename={CRD_FILE.parent}")
    assert cluster.api.get(CRD)["spec"]["names"]["shortNames"] == ["node-res-topo", "nrt"]
    release.uninstall()
    assert "deletionTimestamp" not in cluster.api.get(CRD)["metadata"]


def test_the_object_goes_with_its_node_and_returns_with_a_new_one(cluster, release, topology):
    release.apply(AGENT_ONLY)
    agent = release.ready("agent")
    topology.expect("cpu", [15, 16])
    old = topology.latest.body["metadata"]

    cluster.kubelet.kill()
    cluster.api.delete(NODE_PATH)
    wait("object collected", lambda: topology.deletions)
    agent.wait_unready("Node")
    assert not cluster.api.exists(TOPOLOGY)

    cluster.kubelet.start()
    new = wait("new object", lambda: cluster.api.get(TOPOLOGY))["metadata"]
    assert new["uid"] != old["uid"]
    assert [owner["uid"] for owner in new["ownerReferences"]] == [cluster.api.get(NODE_PATH)["metadata"]["uid"]]
    topology.expect("cpu", [15, 16])


def test_a_node_laid_out_like_k3s_needs_only_the_config_path(cluster, release, topology):
    """No pki/ and no config.yaml in the kubelet's root, and the config in a folder of drop-ins elsewhere."""
    drop_ins = cluster.dir / "kubelet.conf.d"
    drop_ins.mkdir()
    cluster.kubelet.kill()
    cluster.kubelet.configure({"topologyManagerScope": "pod"})
    cluster.kubelet.config_file = Path(shutil.move(cluster.kubelet.config_file, drop_ins / "00-defaults.conf"))
    shutil.rmtree(KUBELET_DIR / "pki")
    cluster.kubelet.start(f"--cert-dir={cluster.dir}/certificates")
    assert not (KUBELET_DIR / "pki").exists()
    cluster.plugin(GPU, {"g0": [0], "g1": [0]})

    release.apply(AGENT_ONLY | {"kubelet": {"configPath": str(drop_ins)}})
    release.ready("agent")
    topology.expect_attribute("topologyManagerScope", "pod")

    # Only the device manager's checkpoint shows what an init container keeps.
    init = container("init", 1, more={GPU: 2}, image="done")
    run(cluster, manifest("p", container("app", 1, more={GPU: 1}), initContainers=[init]))
    topology.expect(GPU, [0, 0])
    topology.expect_attribute("accounting", "exact")


def test_socket_only_mode_mounts_nothing_else_and_never_overstates(cluster, release, topology):
    settings = {"topologyManagerPolicy": "single-numa-node", "topologyManagerScope": "container"}
    release.apply(AGENT_ONLY | {"kubelet": {"socketOnly": True}, "agent": {"config": settings}})
    agent = release.ready("agent")
    assert [path.relative_to(agent.root) for path in (agent.root / "host").glob("*/*")] == [
        Path("host/pod-resources/kubelet.sock")
    ]
    topology.expect("cpu", [15, 16])
    topology.expect_attribute("accounting", "estimated")

    run(cluster, manifest("p", container("app", 2), initContainers=[container("init", 10, image="done")]))
    topology.until("free CPUs in zone 0 at most 5", lambda version: version.per_zone("cpu")[0] <= 5, True)
