"""What the chart's pods can and cannot reach, with the tokens and mounts that the kubelet gives them."""

import os
import re
import urllib.error
from pathlib import Path

import pytest

from cluster.chart.rights import WOKEN, empty_object, event_about, refusal, token
from lab import sandbox, tools
from lab.api import TOPOLOGIES
from lab.chart import NAMESPACE
from lab.kubelet import KUBELET_DIR, NODE, NODE_PATH
from lab.pods import PODS, container, manifest, run
from lab.topology import TOPOLOGY
from lab.waiting import wait
from nrt_operator.sources.files import read_bytes
from nrt_operator.sources.reader_client import ReaderClient

pytestmark = pytest.mark.cluster(controllers=True)

AGENT_ONLY = {"controller": {"enabled": False}}
OTHER = f"{TOPOLOGIES}/other"


def files_with(text, folder):
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return [path for path in paths if path.is_file() and text.encode() in path.read_bytes()]


@pytest.mark.parametrize("version", [tools.OLDEST, tools.NEWEST], indirect=True)
def test_each_token_writes_only_what_its_pod_must(cluster, release):
    cluster.api.create(TOPOLOGIES, empty_object("other"))
    run(cluster, manifest("victim", container("a", 1)))
    release.apply()
    agent = cluster.api.as_user(token(release.ready("agent")))
    controller = cluster.api.as_user(token(release.ready("controller")))
    no_zones = {"zones": [{"name": "node-0", "type": "Node"}]}
    wait(
        "policies in force",
        lambda: refusal(agent.patch, OTHER, no_zones) and refusal(controller.patch, OTHER, no_zones),
    )

    assert not refusal(agent.patch, TOPOLOGY, no_zones)
    assert "only the object of the node" in refusal(agent.patch, OTHER, no_zones)
    assert "only the object of the node" in refusal(agent.patch, OTHER.replace("v1alpha2", "v1alpha1"), no_zones)
    assert "only the object of the node" in refusal(agent.create, TOPOLOGIES, empty_object("third"))
    assert "may not delete" in refusal(agent.delete, OTHER)
    assert "may not delete" in refusal(agent.delete, TOPOLOGY)
    assert "cannot deletecollection" in refusal(agent.delete, TOPOLOGIES)

    events = "/api/v1/namespaces/default/events"
    assert not refusal(agent.create, events, event_about("Node", NODE))
    assert "Events only about" in refusal(agent.create, events, event_about("Node", "other"))
    assert "Events only about" in refusal(agent.create, events, event_about("Namespace", NODE))
    record = event_about("Pod", "victim") | {"reason": "ZonesAtRefusal", "source": {"host": NODE}}
    record["involvedObject"]["namespace"] = "default"
    for others in ({"source": {"host": "other"}}, {"reason": "Killing"}):
        assert "Events only about" in refusal(agent.create, events, record | others)
        name = cluster.api.create(events, record | others)["metadata"]["name"]
        assert "may change only" in refusal(
            agent.patch, f"{events}/{name}", {"reason": "ZonesAtRefusal", "source": {"host": NODE}}
        )
    assert not refusal(agent.patch, f"{events}/{agent.create(events, record)['metadata']['name']}", {"count": 2})

    unbound = cluster.run("kubectl", f"--namespace={NAMESPACE}", "create", "token", "nrt-operator-agent").stdout.strip()
    assert "only the object of the node" in refusal(cluster.api.as_user(unbound).patch, TOPOLOGY, no_zones)

    assert not refusal(controller.patch, OTHER, WOKEN)
    assert not refusal(controller.patch, TOPOLOGY, WOKEN)
    assert "may change only" in refusal(controller.patch, OTHER.replace("v1alpha2", "v1alpha1"), WOKEN)
    for change in (
        no_zones,
        {"attributes": None},
        {"topologyPolicies": ["BestEffortPodLevel"]},
        {"metadata": {"labels": {"rack": "b"}}},
        {"metadata": {"annotations": {"note": "b"}}},
        {"metadata": {"annotations": {"note": None}}},
        {"metadata": {"annotations": {"new": "a"}}},
        {"metadata": {"finalizers": ["example.com/keep"]}},
        {"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": "gone", "uid": "1"}]}},
    ):
        assert refusal(controller.patch, OTHER, change), change
    assert "cannot delete" in refusal(controller.delete, OTHER)
    assert "cannot create" in refusal(controller.create, TOPOLOGIES, empty_object("third"))

    label = {"metadata": {"labels": {"a": "b"}}}
    for api in (agent, controller):
        assert "cannot create" in refusal(api.create, PODS, manifest("new", container("a", 1)))
        assert "cannot delete" in refusal(api.delete, f"{PODS}/victim")
        for path in (f"{PODS}/victim", f"{PODS}/victim/status", NODE_PATH, f"{NODE_PATH}/status"):
            assert "cannot patch" in refusal(api.patch, path, label)
        for path in (f"{NODE_PATH}/proxy/configz", "/api/v1/secrets"):
            assert refusal(api.get, path)

    assert not refusal(cluster.api.patch, OTHER, no_zones), "the policies must leave other users alone"
    assert not refusal(cluster.api.delete, OTHER)


def test_the_container_with_the_token_sees_no_file_of_the_node_and_the_reader_no_pods_data(cluster, release, topology):
    for name in ("kubeconfig", "pki.old/kubelet-client.pem", "vendor/key"):
        (KUBELET_DIR / name).parent.mkdir(exist_ok=True)
        (KUBELET_DIR / name).write_text("made-up credential")
    release.apply(AGENT_ONLY | {"kubelet": {"covers": ["vendor"]}})
    agent, reader = release.ready("agent"), release.running("agent", "reader")

    # Mounted after the pod started, so it arrives by propagation.
    cluster.api.create(
        "/api/v1/namespaces/default/secrets", {"metadata": {"name": "s"}, "stringData": {"k": "hunter2"}}
    )
    app = container("a", 4) | {"volumeMounts": [{"name": "s", "mountPath": "/s"}]}
    run(cluster, manifest("p", app, volumes=[{"name": "s", "secret": {"secretName": "s"}}]))
    topology.expect("cpu", [11, 16])
    topology.expect_attribute("accounting", "exact")
    for folder in ("checkpoints", "image_manager", "plugins", "plugins_registry", "pods-api", "vendor"):
        (KUBELET_DIR / folder / "driver").write_text("driver's file")

    assert [path.name for path in (agent.root / "host").rglob("*")] == ["pod-resources", "kubelet.sock"]
    for secret in ("hunter2", "driver's file", token(agent)):
        assert files_with(secret, KUBELET_DIR)
        assert not files_with(secret, reader.root / "host")
    assert not (reader.root / "var/run/secrets").exists()

    client = ReaderClient(agent.root / "reader/reader.sock")
    for name in ("cpu_manager_state", "config.yaml", "pki/kubelet.crt"):
        assert read_bytes(Path("/host/kubelet", name), 2**20, client) == (KUBELET_DIR / name).read_bytes()
    for name in ("kubeconfig", "pki/kubelet.key", "pki.old/kubelet-client.pem"):
        assert (reader.root / "host/kubelet" / name).exists()
        with pytest.raises(FileNotFoundError):
            client.open(Path("/host/kubelet", name))

    for process in (agent, reader):
        lines = Path(f"/proc/{process.process.pid}/status").read_text().splitlines()
        status = dict(line.split(":\t") for line in lines)
        assert int(status["CapEff"], 16) == int(status["CapBnd"], 16) == 0
    for folder in (agent.root, agent.root / "reader", reader.root, *(reader.root / "host").iterdir()):
        with pytest.raises(OSError, match="Read-only"):
            (folder / "new").touch()

    # The kubelet restarts a reader that ends. Until then the figures are cautious.
    since = topology.mark()
    reader.kill()
    run(cluster, manifest("q", container("a", 12)))
    topology.expect("cpu", [11, 4], within=60)
    topology.expect_attribute("accounting", "exact", within=60)
    topology.never_above("cpu", [11, 16], since)
    assert agent.running


def test_the_view_role_serves_every_command_and_changes_nothing(cluster, release, topology):
    release.apply(AGENT_ONLY)
    run(cluster, manifest("p", container("a", 4)))
    topology.expect("cpu", [11, 16], within=90)
    cluster.run("kubectl", "create", "serviceaccount", "reader")
    binding = ["--clusterrole=nrt-operator-view", "--serviceaccount=default:reader"]
    cluster.run("kubectl", "create", "clusterrolebinding", "reader", *binding)
    reader = cluster.api.as_user(cluster.run("kubectl", "create", "token", "reader").stdout.strip())
    kubeconfig = reader.write_kubeconfig(cluster.dir / "reader.kubeconfig")

    for command in (["zones"], ["holders"], ["allocations"], ["doctor"], ["explain", "p"]):
        results = [cluster.run("nrt", *command, *flags, check=False) for flags in ([], [f"--kubeconfig={kubeconfig}"])]
        assert results[1].stdout, results[1].stderr
        assert results[1].stderr == results[0].stderr, "the reader must get no warning that an administrator doesn't"
    # `explain` lists the kinds that it takes when it is given another.
    kinds = re.search("none of (.+);", cluster.run("nrt", "explain", "other/x", check=False).stderr)[1].split(", ")
    assert "rc" in kinds
    for kind in kinds:
        said = cluster.run("nrt", "explain", f"{kind}/x", f"--kubeconfig={kubeconfig}", check=False).stderr
        assert re.search("(is|has) no ", said), said
    assert "cannot patch" in refusal(reader.patch, TOPOLOGY, WOKEN)
    assert refusal(reader.get, "/api/v1/secrets")


def test_a_rotated_token_is_picked_up(cluster, release, topology):
    release.apply(AGENT_ONLY)
    agent = release.ready("agent")
    old = token(agent)

    plane = cluster.control_plane
    plane.apiserver.kill()
    plane.replace_signing_key()
    plane.start_apiserver()
    with pytest.raises(urllib.error.HTTPError, match="401"):
        cluster.api.as_user(old).get(TOPOLOGY)
    cluster.kubelet.restart()  # A new kubelet asks for new tokens.
    wait("new token", lambda: token(agent) != old)

    run(cluster, manifest("p", container("a", 4)))
    topology.expect("cpu", [11, 16], within=60)
    assert agent.running


def test_configz_is_read_over_verified_tls_with_only_its_own_right(cluster, release, topology):
    """The flag is in no file, so only /configz can tell the agent of it."""
    certificate, key = cluster.control_plane.authority.issue("kubelet", sandbox.NODE_ADDRESS)
    cluster.kubelet.configure(
        {
            "tlsCertFile": str(certificate),
            "tlsPrivateKeyFile": str(key),
            "authentication": {"anonymous": {"enabled": False}, "webhook": {"enabled": True}},
            "authorization": {"mode": "Webhook"},
        }
    )
    cluster.kubelet.restart("--topology-manager-policy=restricted")
    release.apply(AGENT_ONLY)
    agent = release.ready("agent")
    topology.expect_attribute("topologyManagerPolicy", "restricted")

    server = f"--server=https://{sandbox.NODE_ADDRESS}:10250"
    listing = cluster.run("kubectl", server, f"--token={token(agent)}", "get", "--raw=/pods", check=False)
    assert "Forbidden" in listing.stderr
