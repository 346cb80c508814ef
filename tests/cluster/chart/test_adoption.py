"""Pods that name no scheduler, through the real API server, the chart's webhook and its scheduler."""

import base64
import json
import re
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from cluster.chart.rights import refusal, token
from lab import tools
from lab.api import HOST, TOPOLOGIES
from lab.chart import CHART, NAMESPACE
from lab.fleet import complaint, outcome
from lab.kubelet import NODE
from lab.pods import PODS, container, manifest, run
from lab.waiting import wait

pytestmark = pytest.mark.cluster(controllers=True)

CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
OURS = f"{CONFIGURATIONS}/zzzz-nrt-operator-adopt"
GPU = "example.com/gpu"
PINNED = container("app", 2)


def values(**adopt):
    scheduler = {"enabled": True, "replicas": 1, "adopt": {"enabled": True, **adopt}}
    return {"scheduler": scheduler, "controller": {"enabled": False}}


def asking(requests=None, **limits):
    return {"name": "other", "image": "app", "resources": {"requests": requests, "limits": limits}}


def pod(*containers, metadata=None, **spec):
    body = manifest("p", *containers, **{"nodeName": None} | spec)
    return body | {"metadata": body["metadata"] | (metadata or {})}


def owned_by(kind):
    return {"ownerReferences": [{"apiVersion": "apps/v1", "kind": kind, "name": "a", "uid": "1"}]}


COULD_BE_REFUSED = {
    "Guaranteed": pod(PINNED),
    "Guaranteed, spelt in two ways": pod(asking({"cpu": "0.5", "memory": "1073741824"}, cpu="500m", memory="1Gi")),
    "a device": pod(asking(**{GPU: "1"})),
    "a device for an init container": pod(asking(), initContainers=[asking(**{GPU: "1"}) | {"name": "init"}]),
    "a device for a sidecar that another webhook adds": pod(asking(), metadata={"labels": {"inject": "yes"}}),
    "a ReplicaSet's": pod(PINNED, metadata=owned_by("ReplicaSet")),
}
OTHERS = {
    "BestEffort": pod({"name": "app", "image": "app"}),
    "Burstable": pod(asking({"cpu": "1"}, cpu="2", memory="1Gi")),
    "Burstable by its init container": pod(PINNED, initContainers=[asking(cpu="1")]),
    "none of a device": pod(asking(**{GPU: "0"})),
}
NEVER = {
    "with a node": pod(PINNED, nodeName=NODE),
    "a mirror": pod(PINNED, nodeName=NODE, metadata={"annotations": {"kubernetes.io/config.mirror": "1"}}),
    "a DaemonSet's": pod(PINNED, metadata=owned_by("DaemonSet")),
    "another scheduler's": pod(PINNED, schedulerName="volcano"),
    "opted out": pod(PINNED, metadata={"labels": {"nrt-operator/adopt": "false"}}),
    "our own": pod(PINNED, metadata={"labels": {"app.kubernetes.io/name": "nrt-operator"}}),
    "not selected": pod(PINNED, metadata={"labels": {"tier": "web"}}),
}


def adopted(release):
    everything = COULD_BE_REFUSED | OTHERS | NEVER
    return {name for name, body in everything.items() if release.scheduler_of(body) == "nrt-scheduler"}


class Injector(BaseHTTPRequestHandler):
    """Another project's webhook, which gives pods a sidecar with a device."""

    def do_POST(self):
        uid = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["request"]["uid"]
        patch = [{"op": "add", "path": "/spec/containers/-", "value": asking(**{GPU: "1"}) | {"name": "sidecar"}}]
        response = {"uid": uid, "allowed": True, "patchType": "JSONPatch", "patch": encoded(json.dumps(patch))}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        self.wfile.write(json.dumps(review).encode())


def encoded(text):
    return base64.b64encode(text.encode()).decode()


@pytest.fixture
def injector(cluster):
    authority, tls = cluster.control_plane.authority, ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(*authority.issue("injector", HOST))
    with HTTPServer((HOST, 0), Injector) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = {
            "url": f"https://{HOST}:{server.server_port}",
            "caBundle": encoded(authority.certificate.read_text()),
        }
        webhook = {
            "name": "inject.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": address,
            "objectSelector": {"matchLabels": {"inject": "yes"}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
        }
        cluster.api.create(CONFIGURATIONS, {"metadata": {"name": "vendor-injector"}, "webhooks": [webhook]})
        yield
        server.shutdown()


def submit(cluster, kind, name, cpus, **spec):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod(container("app", cpus))["spec"]}
    if kind == "jobs":
        template["spec"]["restartPolicy"] = "Never"
    else:
        spec["selector"] = {"matchLabels": {"app": name}}
    path = f"/apis/{'batch' if kind == 'jobs' else 'apps'}/v1/namespaces/default/{kind}"
    cluster.api.create(path, {"metadata": {"name": name}, "spec": spec | {"template": template}})


@pytest.mark.usefixtures("injector")
@pytest.mark.parametrize("version", [tools.OLDEST, tools.NEWEST], indirect=True)
def test_workloads_are_protected_unedited_and_run_on_when_the_scheduler_has_gone(cluster, release, topology, version):
    not_web = {"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["web"]}]}
    selectors = {"podSelector": not_web, "namespaceSelector": not_web}
    notes = release.apply(values(allPods=False, **selectors))
    topology.expect("cpu", [15, 16], within=90)
    release.wait_adopting()
    webhook, scheduler = release.running("scheduler", "webhook"), release.running("scheduler", "kube-scheduler")
    assert cluster.run("sh", "-c", notes[notes.index("kubectl run") :].split("\n\n")[0]).stdout == "nrt-scheduler"

    # The node has room for the Job's pod, but after the Deployment's no zone has.
    submit(cluster, "deployments", "server", 9, replicas=2)
    topology.expect("cpu", [6, 7])
    submit(cluster, "jobs", "training", 10)
    wait("the Job's pod to wait", lambda: any("NUMA: " in complaint(each) for each in cluster.api.items(PODS)))
    cluster.run("kubectl", "scale", "deployment/server", "--replicas=1")
    wait("its turn", lambda: [outcome(each) for each in cluster.api.items(PODS)] == ["admitted"] * 2)
    assert len(cluster.api.items(f"{PODS}?labelSelector=nrt-operator/adopted,app")) == 2
    assert webhook.metric("nrt_webhook_adopted_pods_total") == 3, "a refused pod would have been made again"

    assert adopted(release) == set(COULD_BE_REFUSED)
    if version == tools.NEWEST:
        whole = {"limits": {"cpu": "2", "memory": "1Gi"}}
        assert release.scheduler_of(pod({"name": "app", "image": "app"}, resources=whole)) == "nrt-scheduler"
    for name, labels in {"opted-out": {"nrt-operator/adopt": "false"}, "web": {"tier": "web"}}.items():
        cluster.api.create("/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
    for name in ("opted-out", "web", "kube-system"):
        assert wait(name, lambda name=name: release.scheduler_of(pod(PINNED), name)) == "default-scheduler"

    api, (hook,) = cluster.api.as_user(token(webhook)), cluster.api.get(OURS)["webhooks"]
    assert not refusal(
        api.patch, OURS, {"webhooks": [hook | {"clientConfig": hook["clientConfig"] | {"caBundle": ""}}]}
    )
    for change in (
        [hook | {"clientConfig": {"url": "https://example.com"}}],
        [hook | {"rules": [hook["rules"][0] | {"resources": ["secrets"]}]}],
        [hook | {"failurePolicy": "Fail"}],
        [hook, hook | {"name": "second.example.com"}],
    ):
        assert "only its caBundle" in refusal(api.patch, OURS, {"webhooks": change})
    assert "cannot patch" in refusal(api.patch, f"{CONFIGURATIONS}/vendor-injector", {})

    release.apply(values(allPods=True, **selectors))
    assert cluster.api.get(OURS)["webhooks"][0]["clientConfig"] == hook["clientConfig"]
    wait("all pods", lambda: adopted(release) == {*COULD_BE_REFUSED, *OTHERS})
    assert webhook.log.count("published the certificate") == 1

    cluster.run("kubectl", f"--namespace={NAMESPACE}", "scale", "deployment/nrt-operator-scheduler", "--replicas=0")
    wait("the scheduler's end", lambda: not (scheduler.running or webhook.running))
    assert run(cluster, manifest("while-stopped", container("app", 1), nodeName=None))

    release.uninstall()
    assert run(cluster, manifest("afterwards", container("app", 1), nodeName=None))
    assert not cluster.api.exists(OURS)


def test_the_manuals_way_in_and_out(cluster, release):
    def follow(block):
        # The lab's pods share one network, so there is room for one scheduler, also while it rolls.
        block = re.sub(r"dist/\S+", f"{CHART} --set scheduler.replicas=1,controller.enabled=false", block)
        return cluster.run("sh", "-ec", block).stdout

    page = (tools.REPOSITORY / "docs/adopting.md").read_text()
    look, adopt_one, probe, adopt_all, *leave = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    cluster.run("kubectl", "create", "namespace", "training")
    follow(look + adopt_one)
    wait("adoption", lambda: follow(probe) == "nrt-scheduler", every=0.5)
    assert release.scheduler_of(pod(PINNED)) == "default-scheduler"

    recreate = {"spec": {"strategy": {"type": "Recreate", "rollingUpdate": None}}}
    cluster.api.patch("/apis/apps/v1/namespaces/nrt-operator/deployments/nrt-operator-scheduler", recreate)
    follow(adopt_all)
    release.wait_adopting()
    run(cluster, manifest("fits", PINNED, nodeName=None))
    cluster.api.create(PODS, manifest("waits", container("app", 20), nodeName=None))
    listed = re.findall(r"^default +(\w+)", "".join(map(follow, leave)), re.MULTILINE)
    assert listed == ["waits"]
    assert cluster.api.get(f"{PODS}/fits")["status"]["phase"] == "Running"
    assert not cluster.api.items(TOPOLOGIES)
