"""The packaged chart and the plain manifest on a real control plane, and the way to them from earlier releases."""

import json
from pathlib import Path

import pytest

from cluster.chart.rights import empty_object, event_about, refusal, token
from lab import tools
from lab.api import TOPOLOGIES
from lab.chart import Release
from lab.control_plane import CRD
from lab.kubelet import KUBELET_DIR, NODE
from lab.pods import container, manifest, run
from lab.topology import TOPOLOGY
from lab.waiting import wait
from nrt_operator import __version__

pytestmark = pytest.mark.cluster(controllers=True, crd=False)

RELEASES = Path(__file__).parent / "data"
REPOSITORY = "registry.example.com/nrt-operator"


@pytest.fixture
def dist(cluster):
    cluster.run(tools.REPOSITORY / ".ci/package-chart", cluster.dir, __version__, REPOSITORY)
    return cluster.dir


def images(release):
    return [pod["spec"]["containers"][0]["image"] for pod in release.pods("agent")]


@pytest.mark.parametrize(("old", "flag"), [("0.1.0", "--reset-then-reuse-values"), ("0.2.0", "--reuse-values")])
def test_an_earlier_release_upgrades_to_the_packaged_chart_with_its_values(cluster, release, topology, dist, old, flag):
    """Both charts' pods run this checkout: the lab has no other image."""
    values = {
        "image": {"repository": REPOSITORY},
        "kubelet": {"covers": ["pki", "pods"]},
        "agent": {"config": {"informerMode": "Shared"}, "livenessProbe": {"initialDelaySeconds": 300}},
        "networkPolicy": {"enabled": True},
    }
    release.apply(values, chart=RELEASES / f"nrt-operator-{old}.tgz")
    run(cluster, manifest("before", container("a", 4)))
    topology.expect("cpu", [11, 16], within=90)
    uid, since = topology.latest.body["metadata"]["uid"], topology.mark()

    chart = dist / f"nrt-operator-{__version__}.tgz"
    release.apply({}, "--reuse-values", "--dry-run=server", chart=chart)
    release.apply({}, flag, chart=chart)
    wait("only the new agent", lambda: images(release) == [f"{REPOSITORY}:{__version__}"], 90)
    agent = release.ready("agent")
    assert "informerMode: Shared" in (agent.root / "config/..data/config.yaml").read_text()
    assert [path.name for path in (agent.root / "host").iterdir()] == ["pod-resources"]
    (KUBELET_DIR / "plugins/driver").touch()
    root = release.running("agent", "reader").root / "host/kubelet"
    assert [*root.glob("pods/*"), *root.glob("plugins/*")] == []
    assert (root / "pki/kubelet.crt").exists()

    run(cluster, manifest("after", container("a", 12)))
    topology.expect("cpu", [11, 4])
    topology.expect_attribute("accounting", "exact")
    topology.never_above("cpu", [11, 16], since)
    assert {version.body["metadata"]["uid"] for version in topology.versions} == {uid}
    assert topology.deletions == 0


@pytest.mark.parametrize(
    "kustomization", [None, {"namespace": "elsewhere", "namePrefix": "my-"}], ids=["as it is", "kustomized"]
)
def test_the_plain_manifest_installs_and_confines_its_agent(cluster, topology, dist, kustomization):
    file = dist / f"nrt-operator-{__version__}.yaml"
    # The lab's pods share one network, and the controller's port is the agent's, so the controller stays off the node.
    cluster.api.patch(f"/api/v1/nodes/{NODE}", {"spec": {"taints": [{"key": "agents", "effect": "NoSchedule"}]}})
    cluster.run("kubectl", "create", f"--filename={dist}/nrt-operator-{__version__}-crd.yaml")
    if kustomization:
        (dist / "kustomization.yaml").write_text(json.dumps(kustomization | {"resources": [file.name]}))
    source = f"--kustomize={dist}" if kustomization else f"--filename={file}"
    cluster.run("kubectl", "apply", source)
    topology.expect("cpu", [15, 16], within=90)

    release = Release(cluster, "elsewhere" if kustomization else "nrt-operator")
    assert images(release) == [f"{REPOSITORY}:{__version__}"]
    agent = cluster.api.as_user(token(release.ready("agent")))
    wait("policy in force", lambda: "only the object of" in refusal(agent.create, TOPOLOGIES, empty_object("other")))
    assert not refusal(agent.patch, TOPOLOGY, {"zones": []})
    assert not refusal(agent.create, "/api/v1/namespaces/default/events", event_about("Node", NODE))

    # An administrator's account whose name happens to be alike is not the agent.
    cluster.run("kubectl", "create", "serviceaccount", "nrt-operator-agent")
    binding = ["--clusterrole=cluster-admin", "--serviceaccount=default:nrt-operator-agent"]
    cluster.run("kubectl", "create", "clusterrolebinding", "alike", *binding)
    alike = cluster.api.as_user(cluster.run("kubectl", "create", "token", "nrt-operator-agent").stdout.strip())
    wait("its rights", lambda: not refusal(alike.create, TOPOLOGIES, empty_object("other")))

    cluster.api.create(TOPOLOGIES, empty_object("another-updaters"))
    cluster.run("kubectl", "delete", source, "--wait=false")
    assert "deletionTimestamp" not in cluster.api.get(CRD)["metadata"]
    assert cluster.api.exists(f"{TOPOLOGIES}/another-updaters")
