"""What Helm renders from the values that the cluster tests don't install."""

import shutil

import pytest
import yaml

from chart.rendering import LINUX_ONLY, agent_pod, helm, refusal, render
from lab import tools
from lab.chart import CHART
from lab.control_plane import CRD_FILE
from nrt_operator.agent.settings import AgentSettings
from nrt_operator.core.values import names
from nrt_operator.service.settings import load_settings

pytestmark = LINUX_ONLY

PARTS = ("scheduler", "networkPolicy", "podMonitor", "prometheusRule", "dashboard")
EVERYTHING = {part: {"enabled": True} for part in PARTS} | {"nodePoolLabel": "pool", "nodePools": {"a": {}}}
SCHEDULER = {"enabled": True}


def on_the_host(objects, path):
    """The node's path that the agent reaches at `path`."""
    spec = agent_pod(objects)["spec"]
    volumes = {volume["name"]: volume for volume in spec["volumes"]}
    (mount,) = [mount for mount in spec["containers"][0]["volumeMounts"] if path.is_relative_to(mount["mountPath"])]
    return str(volumes[mount["name"]]["hostPath"]["path"] / path.relative_to(mount["mountPath"]))


@pytest.fixture
def settings_in(tmp_path):
    def load(objects):
        (tmp_path / "config.yaml").write_text(objects["ConfigMap", "nrt-operator-agent"]["data"]["config.yaml"])
        return load_settings(AgentSettings, {}, {}, tmp_path / "config.yaml")

    return load


@pytest.mark.parametrize("version", [tools.OLDEST, tools.NEWEST], ids=["helm3", "helm4"])
@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["defaults", "everything"])
def test_strict_lint_passes(values, version):
    result = helm("lint", "--strict", values=values, version=version)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"agent": {"config": {"informerMode": "shared"}}}, "informerMode"),
        ({"agent": {"config": {"podFingerprint": False}}}, "podFingerprint"),
        ({"agent": {"config": {"port": 0}}}, "port"),
        ({"agent": {"config": {"sleepInterval": 60}}}, "sleepInterval"),
        ({"agent": {"serviceAccount": {"create": False}}}, "agent.serviceAccount.name"),
        ({"kubelet": {"rootDir": "var/lib/kubelet"}}, "rootDir"),
        ({"kubelet": {"covers": ["../etc"]}}, "covers"),
        ({"kubelet": {"rootDir": None}}, "rootDir"),
        ({"scheduler": {"name": "default-scheduler"}}, "name"),
        ({"scheduler": {"extender": {"config": {"listen": "0.0.0.0:8888"}}}}, "listen"),
        ({"scheduler": SCHEDULER, "agent": {"config": {"trial": True}}}, "agent.config.trial"),
        ({"scheduler": SCHEDULER | {"kind": "plugin"}, "agent": {"config": {"podsFingerprint": False}}}, "podsFinger"),
    ],
)
def test_a_bad_value_is_refused_by_name(values, named):
    assert named in refusal(values)


def test_another_root_moves_everything_but_the_device_plugins(settings_in):
    root = "/var/snap/microk8s/common/var/lib/kubelet"
    objects = render({"kubelet": {"rootDir": f"{root}/"}})
    settings = settings_in(objects)
    assert on_the_host(objects, settings.kubelet_state_dir) == root
    assert on_the_host(objects, settings.socket) == f"{root}/pod-resources/kubelet.sock"
    assert on_the_host(objects, settings.device_plugin_dir) == "/var/lib/kubelet/device-plugins"


@pytest.mark.parametrize(
    ("kubelet", "mounted"),
    [
        ({"configPath": "/var/lib/kubelet/other.yaml"}, None),
        ({"configPath": "/var/lib/kubelet/config.yaml", "socketOnly": True}, "File"),
        ({"configPath": "/var/lib/kubelet-config.yaml"}, "File"),
        ({"configPath": "/etc/kubernetes/kubelet.conf"}, "File"),
        ({"configPath": "/var/lib/rancher/k3s/agent/etc/kubelet.conf.d/"}, "Directory"),
    ],
)
def test_the_kubelets_config_is_reached_without_its_neighbours(kubelet, mounted, settings_in):
    objects = render({"kubelet": kubelet})
    path = kubelet["configPath"].rstrip("/")
    assert on_the_host(objects, settings_in(objects).kubelet_config_file) == path
    host_paths = [volume["hostPath"] for volume in agent_pod(objects)["spec"]["volumes"] if "hostPath" in volume]
    assert {source["path"]: source["type"] for source in host_paths}.get(path) == mounted


def test_drop_ins_can_sit_beside_a_config_file(settings_in):
    objects = render({"kubelet": {"configPath": "/etc/config.json", "configDropInDir": "/etc/config.json.d"}})
    assert on_the_host(objects, settings_in(objects).kubelet_config_dir) == "/etc/config.json.d"


def test_false_and_zero_reach_the_agent(settings_in):
    settings = settings_in(render({"agent": {"config": {"podsFingerprint": False, "sleepInterval": 0}}}))
    assert (settings.pods_fingerprint, settings.sleep_interval) == (False, 0)


def test_no_value_hides_the_agents_from_prune():
    other = {"app.kubernetes.io/name": "other", "app.kubernetes.io/component": "other"}
    objects = render({"agent": {"podLabels": other | {"a": "1"}}, "commonLabels": other | {"b": "2"}})
    selector = dict(term.split("=") for term in names.AGENT_POD_SELECTOR.split(","))
    assert agent_pod(objects)["metadata"]["labels"].items() >= (selector | {"a": "1", "b": "2"}).items()


def test_a_switched_off_controller_leaves_no_trace():
    objects = render(EVERYTHING | {"controller": {"enabled": False}})
    assert not [key for key in objects if "controller" in key[1]]


def test_an_existing_service_account_is_bound_and_confined():
    objects = render({"agent": {"serviceAccount": {"create": False, "name": "mine"}}})
    assert [name for kind, name in objects if kind == "ServiceAccount"] == ["nrt-operator-controller"]
    assert agent_pod(objects)["spec"]["serviceAccountName"] == "mine"
    assert objects["ClusterRoleBinding", "nrt-operator-agent"]["subjects"][0]["name"] == "mine"
    (condition,) = objects["ValidatingAdmissionPolicy", "nrt-operator-agent"]["spec"]["matchConditions"]
    assert '"system:serviceaccount:topology:mine"' in condition["expression"]


def test_the_crd_is_the_projects_own_and_optional():
    key = ("CustomResourceDefinition", f"{names.PLURAL}.{names.GROUP}")
    assert render({})[key]["spec"] == yaml.safe_load(CRD_FILE.read_text())["spec"]
    assert key not in render({"crd": {"install": False}})


def test_a_digest_wins_over_a_tag():
    digest = "sha256:" + "0" * 64
    objects = render({"image": {"repository": "example.com/nrt", "tag": "1", "digest": digest}})
    assert agent_pod(objects)["spec"]["containers"][0]["image"] == f"example.com/nrt@{digest}"


def test_a_copy_of_the_chart_renders_the_same(tmp_path):
    copy = shutil.copytree(CHART, tmp_path / "chart", symlinks=True)
    assert render(EVERYTHING, chart=copy) == render(EVERYTHING)


def test_only_the_kubelets_root_asks_for_mount_propagation():
    def propagated(kubelet):
        (container,) = agent_pod(render({"kubelet": kubelet | {"configPath": "/etc/k.conf"}}))["spec"]["containers"]
        return [mount["mountPath"] for mount in container["volumeMounts"] if "mountPropagation" in mount]

    assert propagated({}) == ["/host/kubelet"]
    assert propagated({"socketOnly": True}) == []


def test_every_container_has_five_minutes_to_start():
    pods = [
        body["spec"]["template"]["spec"] for body in render(EVERYTHING).values() if "template" in body.get("spec", {})
    ]
    probes = {
        container["name"]: container["startupProbe"]
        for pod in pods
        for container in pod["containers"] + pod.get("initContainers", [])
    }
    assert probes.keys() == {"agent", "controller", "kube-scheduler", "extender"}
    assert {probe["periodSeconds"] * probe["failureThreshold"] for probe in probes.values()} == {300}


def test_a_trial_has_no_right_to_write():
    objects = render({"agent": {"config": {"trial": True}}, "admissionPolicy": {"enabled": False}})
    verbs = {verb for body in objects.values() for rule in body.get("rules", []) for verb in rule["verbs"]}
    assert verbs == {"get", "list", "watch"}
