"""The agent itself is stopped or killed."""

import time
from random import Random

from lab.busy_node import waiting_pod
from lab.kubelet import KUBELET_DIR
from lab.pods import create, delete, settle
from lab.waiting import wait


def test_an_agent_killed_at_any_moment_leaves_nothing_for_the_next_to_trip_on(cluster, agent, topology, node):
    random = Random(0)
    node.start()
    for turn in range(5):
        # In the middle of an admission, and then on its way up
        create(cluster, waiting_pod(f"late-{turn}", 2))
        time.sleep(random.uniform(0, 0.03))
        agent.kill()
        settle(cluster, f"late-{turn}", "Pending")
        node.was_never_overstated()
        agent.start(ready=False)
        wait("the agent's port", lambda: agent.get("/healthz"), every=0.01)
        time.sleep(random.uniform(0, 0.15))
        if turn % 2:
            node.is_right_within(5)
    agent.kill()
    delete(cluster, "leaver", force=True)
    agent.start(ready=False)
    node.is_right_within(5)
    assert topology.deletions == 0


def test_sigterm_ends_the_agent_at_once_while_the_kubelet_hangs(cluster, agent, topology, node):
    node.start("--sleep-interval=100ms")
    cluster.kubelet.pause()
    agent.wait_unready("didn't answer")
    time.sleep(0.2)  # The next call begins within 0.1 s, and hangs for 3 s.
    assert agent.stop(2) == 0
    assert "Traceback" not in agent.log
    assert topology.deletions == 0


def test_sigterm_ends_the_agent_at_once_while_the_api_server_hangs(cluster, agent):
    agent.start()
    cluster.control_plane.apiserver.pause()
    (KUBELET_DIR / "cpu_manager_state").unlink()  # A change that needs no API server, and makes the agent write
    wait("the scan before the write", lambda: agent.metric("nrt_accounting_exact") == 0)
    assert agent.stop(2) == 0

    agent.start(ready=False)
    agent.wait_unready("starting")
    assert agent.stop(2) == 0
    assert "Traceback" not in agent.log
