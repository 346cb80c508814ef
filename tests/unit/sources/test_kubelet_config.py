import pytest

from nrt_operator.agent.own_node import parse_own_node
from nrt_operator.core.accounting.feature_gates import confirmed_gates
from nrt_operator.core.accounting.snapshot import KubeletConfig
from nrt_operator.core.values.errors import KubeletConfigError
from nrt_operator.sources.kubelet_config import FLAGS_FILE, find_config_files, read_config_files, read_flags
from nrt_operator.sources.node_files import LOCAL_FILES

HEAD = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"


@pytest.fixture
def read(tmp_path):
    def read(files, path="config.yaml", flags=b'KUBELET_KUBEADM_ARGS=""'):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        (tmp_path / FLAGS_FILE).write_bytes(flags or b"")
        seen = read_flags(tmp_path / FLAGS_FILE, LOCAL_FILES) if flags else None
        return read_config_files(find_config_files(tmp_path / path, None), LOCAL_FILES, seen)

    return read


def test_absent_fields_have_the_kubelets_defaults(read):
    assert read({"config.yaml": HEAD}) == KubeletConfig("none", "container", 8, {}, False, False)


def test_drop_ins_override_the_file_in_the_order_of_their_names(read):
    files = {
        "config.yaml": HEAD + "topologyManagerPolicy: none\ncpuManagerPolicy: static\ncpuManagerPolicyOptions: {a: x}",
        "config.yaml.d/20.conf": HEAD + "topologyManagerPolicy: restricted\ncpuManagerPolicyOptions: {b: true}",
        "config.yaml.d/10.conf": HEAD + "topologyManagerPolicy: best-effort\ntopologyManagerScope: pod",
        "config.yaml.d/30.conf.bak": HEAD + "topologyManagerPolicy: none",
    }
    assert read(files) == KubeletConfig("restricted", "pod", 8, {"a": "x", "b": "true"}, pins_cpus=True)


def test_files_are_read_as_leniently_as_the_kubelet_reads_them(read):
    files = {
        "config.yaml": HEAD
        + "topologyManagerPolicy: none\ntopologyManagerPolicy:\trestricted\t\ntopologyManagerScope: pod\n"
        "cpuManagerPolicyOptions: {a: x, b: y}\n---\ntopologyManagerPolicy: [never read",
        "config.yaml.d/10.conf": HEAD + "topologyManagerScope: null\ncpuManagerPolicyOptions: {a: null}",
    }
    assert read(files) == KubeletConfig("restricted", "container", 8, {"b": "y"})


def test_a_folder_of_drop_ins_is_enough(read):
    assert read({"conf.d/00.conf": HEAD + "memoryManagerPolicy: Static"}, "conf.d").pins_memory


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "lacks `kind"),
        ("kind: Config\nclusters: []", "lacks `kind"),  # A kubeconfig, which kubeadm names kubelet.conf
        (HEAD + "topologyManagerPolicy: strict", "not one of none"),
        (HEAD + "topologyManagerPolicyOptions: {max-allowable-numa-nodes: many}", "whole number"),
    ],
)
def test_a_file_that_is_no_kubelet_config_is_not_taken_for_the_defaults(read, text, message):
    with pytest.raises(KubeletConfigError, match=rf"config\.yaml.*{message}"):
        read({"config.yaml": text})


FLAGS = (
    '# By kubeadm\nKUBELET_KUBEADM_ARGS="--node-ip=::1 --topology-manager-policy=none --topology_manager_scope pod '
    "--topology-manager-policy=restricted --cpu-manager-policy-options=b=1 --cpu-manager-policy-options c=2,d=3 "
    '--feature-gates=PodLevelResourceManagers=True,Other=true"\n'
)


@pytest.mark.parametrize("saved", [FLAGS.encode(), FLAGS.replace("\n", "\r\n").encode("utf-8-sig")])
def test_flags_replace_fields_and_add_to_gates(read, saved):
    file = HEAD + "cpuManagerPolicyOptions: {a: x}\nfeatureGates: {PodLevelResources: false}"
    gates = {"PodLevelResources": False, "PodLevelResourceManagers": True}
    wanted = KubeletConfig("restricted", "pod", 8, {"b": "1", "c": "2", "d": "3"}, feature_gates=gates)
    assert read({"config.yaml": file}, flags=saved) == wanted


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (None, "doesn't name topologyManagerPolicy"),
        (b"OTHER=1", "doesn't set KUBELET_KUBEADM_ARGS"),
        (FLAGS.encode("utf-16"), "can't read .*utf-8"),
        (FLAGS.encode()[:-2], "No closing quotation"),
        (FLAGS.replace('"', "").encode(), "outside the quotes"),
        (FLAGS.replace("restricted", "strict").encode(), "kubeadm-flags.env: .*not one of"),
    ],
)
def test_flags_that_are_not_known_are_not_taken_for_none(read, flags, message):
    with pytest.raises(KubeletConfigError, match=message):
        read({"config.yaml": HEAD}, flags=flags)


@pytest.mark.parametrize(
    ("configured", "version", "pod_level", "managers"),
    [
        ({}, (1, 33), False, False),
        ({}, (1, 37), True, False),
        ({"PodLevelResourceManagers": True}, (1, 36), True, True),
        ({"AllAlpha": True}, (1, 35), None, False),
        ({"AllAlpha": True}, (1, 36), None, None),
        ({"PodLevelResourceManagers": False}, (1, 38), None, False),
        ({}, None, None, None),
    ],
)
def test_a_gate_has_its_default_only_where_that_is_known(configured, version, pod_level, managers):
    gates = confirmed_gates(configured, version)
    assert (gates.get("PodLevelResources"), gates.get("PodLevelResourceManagers")) == (pod_level, managers)


def test_the_kubelet_is_asked_at_its_internal_address():
    status = {
        "addresses": [{"type": "Hostname", "address": "worker"}, {"type": "InternalIP", "address": "2001:db8::1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": 1234}},
    }
    node = parse_own_node({"metadata": {"name": "worker", "uid": "u"}, "status": status})
    assert node.kubelet_url == "https://[2001:db8::1]:1234"
