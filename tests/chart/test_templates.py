"""What Helm renders from the values that the cluster tests don't install."""

import shutil
import tarfile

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
EVERYTHING["scheduler"]["adopt"] = {"enabled": True}
SCHEDULER = {"enabled": True}


def containers(objects):
    spec = agent_pod(objects)["spec"]
    return {container["name"]: container for container in spec["containers"] + spec.get("initContainers", [])}


def mounts(objects, container):
    """The volumes of a container of the agent's pod, by where they are mounted."""
    volumes = {volume["name"]: volume for volume in agent_pod(objects)["spec"]["volumes"]}
    return {mount["mountPath"]: volumes[mount["name"]] for mount in containers(objects)[container]["volumeMounts"]}


def host_paths(objects, container):
    sources = [volume["hostPath"] for volume in mounts(objects, container).values() if "hostPath" in volume]
    return {source["path"]: source["type"] for source in sources}


def on_the_host(objects, path):
    """The node's path that the agent reaches at `path`, by itself or through the reader."""
    seen = {at: volume for container in containers(objects) for at, volume in mounts(objects, container).items()}
    (at,) = [at for at in seen if path.is_relative_to(at)]
    return str(seen[at]["hostPath"]["path"] / path.relative_to(at))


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
        ({"scheduler": {"adopt": {"enabled": True}}}, "needs scheduler.enabled"),
        ({"scheduler": {"adopt": {"podSelector": {"app": "a"}}}}, "podSelector"),
        ({"scheduler": {"name": "default-scheduler"}}, "name"),
        ({"scheduler": {"extender": {"config": {"listen": "0.0.0.0:8888"}}}}, "listen"),
        ({"scheduler": SCHEDULER, "agent": {"config": {"trial": True}}}, "agent.config.trial"),
        ({"scheduler": SCHEDULER | {"kind": "plugin"}, "agent": {"config": {"podsFingerprint": False}}}, "podsFinger"),
        ({"controller": {"config": {"scaleUp": "karpenter"}}, "admissionPolicy": {"enabled": False}}, "could run any"),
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
    ("path", "mounted", "flag"),
    [
        ("/var/lib/kubelet/other.yaml", {}, "--file"),
        ("/etc/kubernetes/kubelet.conf", {"/etc/kubernetes": "Directory"}, "--file"),
        ("/etc/kubelet.conf.d/", {"/etc/kubelet.conf.d": "Directory"}, "--drop-ins"),
        # Their folders would show the pods' data without its cover.
        ("/var/lib/kubelet-config.yaml", {"/var/lib/kubelet-config.yaml": "File"}, "--file"),
        ("/home/kubernetes/kubelet-config.yaml", {"/home/kubernetes/kubelet-config.yaml": "File"}, "--file"),
        ("/kubelet.yaml", {"/kubelet.yaml": "File"}, "--file"),
    ],
)
def test_the_kubelets_config_is_handed_over_by_the_reader(path, mounted, flag, settings_in):
    objects = render({"kubelet": {"configPath": path}})
    file = settings_in(objects).kubelet_config_file
    assert on_the_host(objects, file) == path.rstrip("/")
    assert f"{flag}={file}" in containers(objects)["reader"]["args"]
    assert host_paths(objects, "reader") == host_paths(render({}), "reader") | mounted
    assert list(host_paths(objects, "agent")) == ["/var/lib/kubelet/pod-resources"]


def test_socket_only_mode_has_no_reader_and_mounts_the_config_file_alone(settings_in):
    objects = render({"kubelet": {"configPath": "/etc/kubernetes/kubelet.yaml", "socketOnly": True}})
    assert (list(containers(objects)), settings_in(objects).reader_socket) == (["agent"], None)
    expected = {"/var/lib/kubelet/pod-resources": "Directory", "/etc/kubernetes/kubelet.yaml": "File"}
    assert host_paths(objects, "agent") == expected


@pytest.mark.parametrize("covers", [None, [], ["vendor"], ["pki", "pods", "vendor"]])
def test_covers_only_add_to_those_over_the_pods_data(covers):
    folders = {at.removeprefix("/host/kubelet/") for at in mounts(render({"kubelet": {"covers": covers}}), "reader")}
    built_in = {"checkpoints", "image_manager", "plugins", "plugins_registry", "pods", "pods-api"}
    assert {name for name in folders if "/" not in name} == built_in | {"vendor"} & set(covers or ())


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


def test_the_last_releases_values_take_the_place_of_the_defaults_as_with_reuse_values(tmp_path):
    chart = shutil.copytree(CHART, tmp_path / "chart")
    with tarfile.open(tools.REPOSITORY / "tests/cluster/chart/data/nrt-operator-0.2.0.tgz") as old:
        (chart / "values.yaml").write_bytes(old.extractfile("nrt-operator/values.yaml").read())
    without_adoption = EVERYTHING | {"scheduler": SCHEDULER}
    reused, fresh = render(without_adoption, chart=chart), render(without_adoption)
    assert reused.keys() == fresh.keys()
    probe = agent_pod(reused)["spec"]["containers"][0]["readinessProbe"]
    assert probe["periodSeconds"] == 10, "the old default is kept, as any value is"
    probe |= agent_pod(fresh)["spec"]["containers"][0]["readinessProbe"]
    assert agent_pod(reused) == agent_pod(fresh)
    assert "--reset-then-reuse-values" in refusal(EVERYTHING, chart=chart)


def test_a_network_policy_lets_the_api_server_reach_the_webhook_and_no_other_port():
    scrapers = [{"podSelector": {"matchLabels": {"app": "prometheus"}}}]
    objects = render(EVERYTHING | {"networkPolicy": {"enabled": True, "metricsFrom": scrapers}})
    rules = objects["NetworkPolicy", "nrt-operator"]["spec"]["ingress"]
    assert [rule["ports"] for rule in rules if "from" not in rule] == [[{"port": "webhook"}]]


def test_only_folders_that_can_hold_mounts_ask_for_propagation():
    def propagated(kubelet):
        pod = containers(render({"kubelet": kubelet | {"configPath": "/etc/k.conf"}})).values()
        return [mount["mountPath"] for each in pod for mount in each["volumeMounts"] if "mountPropagation" in mount]

    assert propagated({}) == ["/host/kubelet", "/host/kubelet-config"]
    assert propagated({"socketOnly": True}) == []


def test_every_container_with_a_port_has_five_minutes_to_start():
    pods = [
        body["spec"]["template"]["spec"] for body in render(EVERYTHING).values() if "template" in body.get("spec", {})
    ]
    probes = {
        container["name"]: container["startupProbe"]
        for pod in pods
        for container in pod["containers"] + pod.get("initContainers", [])
        if "ports" in container
    }
    assert probes.keys() == {"agent", "controller", "kube-scheduler", "extender", "webhook"}
    assert {probe["periodSeconds"] * probe["failureThreshold"] for probe in probes.values()} == {300}


def test_a_trial_has_no_right_to_write():
    objects = render({"agent": {"config": {"trial": True}}, "admissionPolicy": {"enabled": False}})
    verbs = {verb for body in objects.values() for rule in body.get("rules", []) for verb in rule["verbs"]}
    assert verbs == {"get", "list", "watch"}


def test_the_controller_gets_more_rights_only_with_the_settings_that_need_them():
    def rights(**config):
        objects = render({"controller": {"config": config}})
        roles = [
            each
            for each in objects.values()
            if each["kind"].endswith("Role") and each["metadata"]["name"] == "nrt-operator-controller"
        ]
        rules = (rule for role in roles for rule in role["rules"])
        return {f"{verb} {name}" for rule in rules for name in rule["resources"] for verb in rule["verbs"]}

    objects = {"list noderesourcetopologies", "patch noderesourcetopologies"}
    assert rights() == {"list pods", "watch pods", "obey policies"} | objects
    watching = {"list nodes", "watch nodes", "watch noderesourcetopologies"}
    assert rights(shapes={"a": {"resources": {"cpu": 1}}}) - rights() == watching
    assert rights(scaleUp="karpenter") - rights(scaleUp="cluster-autoscaler") == {"patch nodes"}
