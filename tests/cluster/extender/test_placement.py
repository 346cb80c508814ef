"""What users see in the end: with the real scheduler and several real kubelets, no pod is refused."""

import os
import time

import pytest

from lab import tools
from lab.fleet import complaint
from lab.fleet_workloads import MIXED_KUBELETS, run_jobs, run_mixed_pods, submit_burst
from lab.pods import delete, manifest
from lab.waiting import wait

PLAIN, RESTRICTED = {}, {"topologyManagerPolicy": "restricted"}
MIXED_PODS, SOAK_SEED = int(os.environ.get("MIXED_PODS", 40)), int(os.environ.get("SOAK_SEED", 0))


def clear(fleet):
    delete(fleet.cluster, *sorted(fleet.pods(), key=lambda name: not complaint(fleet.pods()[name])))


def test_a_burst_and_a_queue_of_jobs_that_the_plain_scheduler_gets_refused(fleet):
    fleet.start(PLAIN, PLAIN, PLAIN, extender=False)
    submit_burst(fleet)
    fleet.expect(admitted=6, refused=6)
    assert sum(
        agent.metric("nrt_refused_pods_total", reason="TopologyAffinityError") for agent in fleet.agents.values()
    )
    clear(fleet)

    fleet.start_scheduler(extender=True)
    submit_burst(fleet)
    fleet.expect(admitted=6, unschedulable=6)
    wait("one reason for all nodes", lambda: "3 NUMA: no aligned room" in complaint(fleet.pods()["burst-11"]))
    clear(fleet)
    assert run_jobs(fleet, 24, seconds_each=0.5) == {"ran": 24}


@pytest.mark.parametrize("version", [tools.OLDEST, tools.NEWEST], indirect=True)
def test_a_burst_under_restricted_and_a_node_that_joins_before_its_agent(fleet):
    fleet.start(RESTRICTED)
    submit_burst(fleet, 8)
    fleet.expect(admitted=2, unschedulable=6)

    (name,) = fleet.join(RESTRICTED, agents=False)
    wait("the new reason", lambda: "waiting for the node's first figures" in complaint(fleet.pods()["burst-7"]))
    fleet.submit(manifest("unpinned", {"name": "app", "image": "app"}, nodeSelector={"kubernetes.io/hostname": name}))
    fleet.expect(admitted=3, unschedulable=6)
    time.sleep(3)  # The scheduler has now seen every event that it watches, and would wait for five minutes.
    fleet.agents[name].start()
    fleet.expect(15, admitted=5, unschedulable=4)
    assert fleet.extender.metric("nrt_extender_wakeups_total") > 0


def test_mixed_pods_on_mixed_kubelets(fleet):
    """`make soak` runs it at length."""
    fleet.start(*MIXED_KUBELETS[: 3 if MIXED_PODS < 100 else None])
    tally = run_mixed_pods(fleet, SOAK_SEED, MIXED_PODS)
    print(dict(tally))
    assert tally["admitted"] >= MIXED_PODS / 3
