"""A node as kubeadm leaves it: a self-signed kubelet that checks each caller's rights, with flags in a file."""

import pytest

from lab import tools
from lab.kubelet import KUBELET_DIR
from lab.machine import GI
from lab.pods import container, finish, manifest, run

FLAG = "--topology-manager-scope=pod"
WEBHOOK = {
    "authentication": {"anonymous": {"enabled": False}, "webhook": {"enabled": True}},
    "authorization": {"mode": "Webhook"},
}


@pytest.mark.cluster(controllers=True, version=tools.OLDEST, kubelet=WEBHOOK)
def test_an_old_one_needs_no_values_though_its_configz_is_closed(cluster, release, topology):
    (KUBELET_DIR / "kubeadm-flags.env").write_text(f'KUBELET_KUBEADM_ARGS="{FLAG}"\n')
    cluster.kubelet.restart(FLAG)
    release.apply({"controller": {"enabled": False}})
    release.ready("agent")
    topology.expect_attribute("topologyManagerScope", "pod")
    assert topology.latest.attribute("policyOptions") == "known"

    # Memory is purged only by the next admission, so it is the kubelet's metrics that free it.
    run(cluster, manifest("job", container("app", "100m", "20Gi"), restartPolicy="Never"))
    topology.expect("memory", [6 * GI, 27 * GI])
    finish(cluster, "job")
    topology.expect("memory", [26 * GI, 27 * GI])
