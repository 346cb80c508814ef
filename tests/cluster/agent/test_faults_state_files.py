"""The kubelet's state files can't be used, so what init containers keep must be estimated."""

import json

import pytest

from lab.kubelet import KUBELET_DIR, POD_RESOURCES
from lab.pods import container, manifest, run
from lab.services import SOCKET_ONLY
from lab.waiting import wait

GPU = "example.com/gpu"
FILES = ("cpu_manager_state", "memory_manager_state", "device-plugins/kubelet_internal_checkpoint")
DAMAGE = {
    "removed": lambda path: path.unlink(),
    "empty": lambda path: path.write_text(""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-20]),
    "binary": lambda path: path.write_bytes(bytes(range(256))),
    "wrapped": lambda path: path.write_text(json.dumps({"data": path.read_text(), "checksum": 1})),
    "a list": lambda path: path.write_text(f"[{path.read_text()}]"),
}


@pytest.fixture
def plugin(cluster, node):
    """The kubelet's list understates what the pod `trainer` holds, by 8 CPUs and 2 GPUs."""
    plugin = node.plugin(GPU, {f"g{index}": [index % 2] for index in range(8)})
    download = container("download", 10, "8Gi", {GPU: 3}, image="done")
    run(cluster, manifest("trainer", container("app", 2, more={GPU: 1}), initContainers=[download]))
    return plugin


def expect_accounting(agent, topology, word):
    topology.expect_attribute("accounting", word, within=5)
    assert agent.metric("nrt_accounting_exact") == (word == "exact")
    assert agent.get("/readyz")[0] == 200


def test_a_damaged_state_file_gives_estimates_until_it_is_whole_again(cluster, agent, topology, node, plugin):
    node.start()
    for name in FILES:
        path = KUBELET_DIR / name
        content = path.read_bytes()
        for kind, damage in DAMAGE.items():
            damage(path)
            wait(f"estimates with {name} {kind}", lambda: topology.latest.attribute("accounting") == "estimated", 5)
            assert agent.metric("nrt_accounting_exact") == 0
            path.write_bytes(content)
            wait(
                f"exact figures after {name} was {kind}", lambda: topology.latest.attribute("accounting") == "exact", 5
            )
        assert str(path) in agent.log
        node.is_right_within(5)
    expect_accounting(agent, topology, "exact")


def test_the_kubelets_next_admission_repairs_all_three(cluster, agent, topology, node, plugin):
    node.start()
    for name in FILES:
        DAMAGE["binary"](KUBELET_DIR / name)
    expect_accounting(agent, topology, "estimated")
    run(cluster, manifest("late", container("app", 1, more={GPU: 1}, image="missing")), "Pending")
    node.is_right_within(5)
    expect_accounting(agent, topology, "exact")


@pytest.mark.accounting
def test_with_no_state_files_mounted_estimates_hold_across_restarts(cluster, agent, topology, node, plugin):
    empty = (f"--kubelet-state-dir={cluster.dir}", f"--device-plugin-dir={cluster.dir}")
    node.was_never_overstated()
    agent.start(*empty, f"--podresources-socket={POD_RESOURCES}", "--kubelet-insecure-tls")
    expect_accounting(agent, topology, "estimated")
    assert "check --kubelet-state-dir" in agent.log
    before = {resource: topology.latest.per_zone(resource) for resource in ("cpu", "memory", GPU)}
    assert sum(before["cpu"]) == 31 - 10 - 2
    assert sum(before[GPU]) == 8 - 3

    for new_agent in (False, True):
        cluster.kubelet.kill()
        if new_agent:
            agent.kill()
            agent.start(*SOCKET_ONLY, ready=False)
        cluster.kubelet.start(plugin=plugin)
        node.outlast_the_kubelets_start()
        topology.until("available", lambda version: {name: version.per_zone(name) for name in before}, before, 5)
        expect_accounting(agent, topology, "estimated")
        node.was_never_overstated()

    agent.kill()
    agent.start()
    node.is_right_within(5)
    expect_accounting(agent, topology, "exact")
