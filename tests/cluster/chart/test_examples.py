"""A real kubelet starts with each example of its config, and admits each example of a pod, as `nrt explain` says."""

import pytest
import yaml

from lab.kubelet import KUBELET_DIR, NODE
from lab.pods import delete, run
from lab.tools import REPOSITORY

PODS = sorted(REPOSITORY.glob("examples/pods/*"))


@pytest.mark.parametrize("file", sorted(REPOSITORY.glob("examples/kubelet/*")), ids=lambda file: file.stem)
def test_the_pods_are_pinned_under_the_kubelet_config(file, cluster, agent, topology):
    """As in the quickstart: stop the kubelet, remove its two state files, and start it with the new config."""
    config = yaml.safe_load(file.read_text())
    # The lab's disk is this machine's, which may be nearly full.
    config["evictionHard"] = {"memory.available": config["evictionHard"]["memory.available"]}
    cluster.kubelet.kill()
    for name in ("cpu_manager_state", "memory_manager_state"):
        (KUBELET_DIR / name).unlink()
    cluster.kubelet.configure(config)
    cluster.kubelet.start()
    cluster.plugin("nvidia.com/gpu", {"gpu0": [1]})
    agent.start()
    topology.expect_attribute("topologyManagerPolicy", config["topologyManagerPolicy"])
    topology.expect("nvidia.com/gpu", [0, 1])

    assert PODS
    for path in PODS:
        topology.expect("cpu", [14, 16])
        cluster.run("nrt", "explain", "-f", path)
        pod = yaml.safe_load(path.read_text())
        pod["spec"]["nodeName"] = NODE
        run(cluster, pod)
        pinned = pod["spec"]["containers"][0]["resources"]["limits"]["cpu"]
        topology.until("free CPUs", lambda version: sum(version.per_zone("cpu")), 30 - pinned)
        delete(cluster, pod["metadata"]["name"], force=True)
