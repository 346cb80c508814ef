"""The fingerprint and the container placement, as the scheduler computes them from the API's pods."""

import struct

import pytest
import xxhash

from lab.pods import container, delete, manifest, run

FINGERPRINT = "nodeTopologyPodsFingerprint"
KVM = "example.com/kvm"


def fingerprint(*names):
    hashes = sorted(xxhash.xxh64_intdigest(name.encode(), xxhash.xxh64_intdigest(b"default")) for name in names)
    return "pfp0v001" + xxhash.xxh64_hexdigest(struct.pack(f"<{len(hashes)}Q", *hashes))


def test_the_fingerprint_follows_the_informer_mode_and_the_method(cluster, agent, topology):
    cluster.plugin(KVM, {"k0": []})
    run(cluster, manifest("pinned", container("a", 2)))
    run(cluster, manifest("plain", {"name": "a", "image": "app"}))
    run(cluster, manifest("vm", {"name": "a", "image": "app", "resources": {"limits": {KVM: "1"}}}))
    run(cluster, manifest("job", container("a", 2, image="done"), restartPolicy="Never"), "Succeeded")
    run(cluster, manifest("stuck", container("a", 2, image="missing")), "Pending")
    exclusive = "--pods-fingerprint-method=with-exclusive-resources"
    for flags, method, pods in [
        (["--informer-mode=Shared"], "all", ["pinned", "plain", "vm"]),
        ([exclusive], "with-exclusive-resources", ["pinned", "vm", "job"]),
        ([exclusive, "--exclusive-resources-rule=head"], "with-exclusive-resources", ["pinned", "job"]),
        ([], "all", ["pinned", "plain", "vm", "job"]),
    ]:
        agent.kill()
        agent.start(*flags)
        topology.expect_attribute(FINGERPRINT, fingerprint(*pods))
        assert topology.latest.attribute("nodeTopologyPodsFingerprintMethod") == method
    delete(cluster, "pinned", "plain", "vm", "job", "stuck")
    topology.expect_attribute(FINGERPRINT, "pfp0v001ef46db3751d8e999")


def test_figures_and_placement_cover_every_pod_in_the_fingerprint(cluster, agent, topology):
    agent.start()
    names = [f"p{number}" for number in range(5)]
    for name in names:
        run(cluster, manifest(name, container("a", 5)))
    topology.expect_attribute(FINGERPRINT, fingerprint(*names))
    counts = {fingerprint(*names[:count]): count for count in range(len(names) + 1)}
    for version in topology.versions:
        count = counts[version.attribute(FINGERPRINT)]
        assert sum(version.per_zone("cpu")) <= 31 - 5 * count
        metadata = version.attribute("topology.node.k8s.io/numaplacement-metadata")
        assert metadata == f"npv0v001::ve=leb89::cc={count}::nn=2::bn=0"
    vectors = [topology.latest.attribute("topology.node.k8s.io/numaplacement-vector", zone) for zone in (0, 1)]
    assert vectors[0] is None
    assert len(vectors[1]) == 2


@pytest.mark.cluster(kubelet={"topologyManagerPolicyOptions": {"max-allowable-numa-nodes": "12"}})
def test_the_kubelets_limit_on_numa_nodes_is_stated(agent, topology):
    agent.start()
    topology.expect_attribute("topologyManagerMaxNUMANodes", "12")
