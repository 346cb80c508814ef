"""What `nrt explain -f` makes of manifests as people write and save them."""

import contextlib
import io
import json

import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given

from nrt_operator.api.manifests import MAX_MANIFEST_BYTES, Manifests, bundle_of
from nrt_operator.cli.main import main
from nrt_operator.core.cluster.manifests import find_templates
from nrt_operator.core.cluster.pod_specs import with_runtime_class
from nrt_operator.core.cluster.requests import count_pod
from nrt_operator.core.cluster.selection import parse_selection
from nrt_operator.core.values.errors import ParseError
from nrt_operator.sources.files import load_documents
from unit.damage import damaged, garbled

POD = """\
kind: Pod
metadata: {name: web}
spec:
  containers:
    - name: app
      resources:
        limits: {cpu: "2", memory: 1Gi}
"""
BODY = yaml.safe_load(POD)
TEMPLATE = {"spec": BODY["spec"]}
REQUESTS = {"cpu": 2000, "memory": 2**30, "pods": 1}


def read(content):
    data = content if isinstance(content, bytes) else content.encode()
    templates = find_templates(load_documents(io.BytesIO(data), "pod.yaml", MAX_MANIFEST_BYTES), "pod.yaml")
    return {each.title: count_pod(each.body) for each in templates}


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(POD, id="plain"),
        pytest.param(POD.replace("\n", "\r\n").encode("utf-8-sig"), id="bom-crlf"),
        pytest.param(POD.encode("utf-16"), id="powershell"),
        pytest.param(f"---\n# nothing\n---\n{POD}---\n", id="empty-documents"),
        pytest.param(f"kind: Service\nspec: {{ports: []}}\n---\n{POD}", id="beside-other-kinds"),
        pytest.param(json.dumps(BODY, indent="\t"), id="json"),
        pytest.param(json.dumps({"kind": "List", "items": [BODY]}), id="list"),
        pytest.param(POD.replace('"2"', "2.0").replace("1Gi", "1073741824"), id="numbers"),
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(content):
    ((title, counted),) = read(content).items()
    assert (title, counted.requests, counted.pod.guaranteed) == ("Pod web", REQUESTS, True)


@pytest.mark.parametrize(
    ("kind", "spec", "titles"),
    [
        ("Deployment", {"template": TEMPLATE}, ["Deployment web"]),
        ("CronJob", {"jobTemplate": {"spec": {"template": TEMPLATE}}}, ["CronJob web"]),
        (
            "Experiment",
            {"launcher": TEMPLATE, "workers": [TEMPLATE]},
            ["Experiment web (spec.launcher.spec)", "Experiment web (spec.workers[0].spec)"],
        ),
    ],
)
def test_every_pod_template_is_found(kind, spec, titles):
    found = read(json.dumps(BODY | {"kind": kind, "spec": spec}))
    assert {title: each.requests for title, each in found.items()} == dict.fromkeys(titles, REQUESTS)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (POD, "", "holds no Pod"),
        ("containers", "container", "has no `spec.containers`"),
        ("resources", "resource", "did you mean `resources`"),
        ("limits", "limit", "it takes `requests` and `limits`"),
        ("1Gi", "1GB", r"limits.memory: '1GB' is not a quantity"),
        ('"2"', "-2", "limits.cpu can't be -2"),
        ("cpu", "cpus", "'cpus', which is no resource"),
        ("cpu", "example.com/gpu: 500m, cpu", "gpu can't be '500m'"),
        ("limits:", "requests: {cpu: 3}\n        limits:", "requests more cpu than its limit"),
        ("limits:", "requests: {example.com/gpu: 1}\n        limits:", "needs a limit on example.com/gpu"),
        ("  containers", "\tcontainers", "line 4"),
    ],
)
def test_a_mistake_is_named_rather_than_answered(old, new, message):
    with pytest.raises(ParseError, match=f"^pod.yaml.*{message}"):
        read(POD.replace(old, new))


def test_a_file_over_the_limit_is_refused_before_any_cluster_is_asked(tmp_path):
    path = tmp_path / "huge.yaml"
    path.write_text(POD + "#" * MAX_MANIFEST_BYTES)

    result = CliRunner().invoke(main, ["explain", "-f", str(path), "--kubeconfig", str(tmp_path / "absent")])

    assert (result.exit_code, result.stderr) == (2, f"Error: {path} is larger than the limit of 16MiB\n")


def asking_for(resources):
    return {"resources": {"limits": {f"example.com/device-{index}": 1 for index in range(resources)}}}


def pod_with(*containers):
    return {"kind": "Pod", "spec": {"containers": list(containers)}}


@pytest.mark.parametrize(
    ("what", "limit", "build"),
    [
        ("pods and pod templates", 5_000, lambda n: {"items": [pod_with({})] * n}),
        ("containers", 10_000, lambda n: pod_with(*[{}] * n)),
        ("requests and", 40_000, lambda n: pod_with(*[asking_for(100)] * (n // 100), asking_for(n % 100))),
        ("different names", 1_000, lambda n: pod_with(asking_for(n - 2))),
        ("different names", 1_000, lambda n: pod_with({f"field-{i}": 1 for i in range(n - 1)})),
    ],
)
def test_a_small_file_that_asks_too_much_is_refused(what, limit, build):
    assert Manifests(json.dumps(build(limit)))
    with pytest.raises(ParseError, match=f"has {limit + 1:,} {what}.*, more than the limit of {limit:,}; split it"):
        Manifests(json.dumps(build(limit + 1)))


BUNDLE = """\
kind: RuntimeClass
metadata: {name: kata}
overhead: {podFixed: {cpu: 50m}}
scheduling: {nodeSelector: {a: b}, tolerations: [{key: a, operator: Exists}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: job, namespace: ns}
status: {succeeded: 1}
spec:
  parallelism: 2
  completions: 4
  template:
    spec:
      runtimeClassName: kata
      resources: {limits: {cpu: 4, memory: 4Gi}}
      tolerations: [{key: a, value: b, effect: NoSchedule}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: a, operator: In, values: [b]}]}]
      initContainers: [{name: log, restartPolicy: Always, resources: {requests: {cpu: 100m}}}]
      containers: [{name: app, resources: {limits: {cpu: 2, memory: 1Gi, example.com/gpu: 1}}}]
---
kind: List
items:
  - {kind: DaemonSet, spec: {template: *own}}
  - {kind: RayCluster, spec: {workerGroupSpecs: [{replicas: 2, numOfHosts: 2, template: *own}]}}
  - {kind: LeaderWorkerSet, spec: {leaderWorkerTemplate: {size: 2, workerTemplate: *own}}}
  - {kind: TFJob, spec: {tfReplicaSpecs: {Worker: {template: *own}}}}
  - {kind: Sweep, spec: {trials: [*own]}}
""".replace("*own", "&own {spec: {containers: [{name: a}]}}", 1)


@given(garbled(BUNDLE) | damaged(list(yaml.safe_load_all(BUNDLE))).map(json.dumps))
def test_a_damaged_manifest_gives_pods_or_our_error(text):
    with contextlib.suppress(ParseError):
        bundle = bundle_of(text)
        for template in bundle.templates:
            for added in bundle.runtime_classes.values():
                parse_selection(with_runtime_class(template.body["spec"], added))
            assert min(template.counted((1, 37)).requests.values()) >= 0
            assert template.replicas is None or template.replicas >= 0
