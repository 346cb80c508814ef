import pytest

from nrt_operator.agent.own_node import parse_node
from nrt_operator.core.accounting.snapshot import KubeletConfig
from nrt_operator.core.values.errors import KubeletConfigError
from nrt_operator.sources.kubelet_config import find_config_files, read_config_files

HEAD = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"


@pytest.fixture
def read(tmp_path):
    def read(files, path="config.yaml"):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        return read_config_files(find_config_files(tmp_path / path, None))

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


def test_the_kubelet_is_asked_at_its_internal_address():
    status = {
        "addresses": [{"type": "Hostname", "address": "worker"}, {"type": "InternalIP", "address": "2001:db8::1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": 1234}},
    }
    node = parse_node({"metadata": {"name": "worker", "uid": "u"}, "status": status})
    assert node.kubelet_url == "https://[2001:db8::1]:1234"
