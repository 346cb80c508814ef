"""The extender, or an agent, fails while pods are being placed."""

from datetime import datetime

from lab.fleet import complaint
from lab.fleet_workloads import submit_burst
from lab.pods import container, create, delete, manifest
from lab.waiting import wait


def test_an_extender_that_is_killed_in_a_burst_rebuilds_what_is_on_its_way(fleet):
    fleet.start({}, {})
    for agent in fleet.agents.values():  # So that only the API knows of the first pods.
        agent.pause()
    submit_burst(fleet, 3, "before")
    fleet.expect(admitted=3)
    submit_burst(fleet, 3, "during")
    fleet.extender.kill()
    submit_burst(fleet, 3, "after")
    fleet.extender.start()
    assert fleet.extender.metric("nrt_extender_arriving_pods") >= 3
    for agent in fleet.agents.values():
        agent.resume()
    fleet.expect(45, admitted=4, unschedulable=5)


def test_a_node_whose_agent_is_down_is_held_back_until_its_object_is_current(fleet):
    fleet.start({})
    fleet.agents["n0"].kill()
    create(fleet.cluster, manifest("by-another-scheduler", container("app", 12), nodeName="n0"))
    wait("the node to be held back", lambda: fleet.extender.metric("nrt_extender_held_back_nodes") == 1)
    fleet.submit(manifest("small", container("app", 2)))
    fleet.expect(admitted=1, unschedulable=1)
    assert "figures are not current" in complaint(fleet.pods()["small"])

    fleet.extender.kill()  # The new one has never heard of the pod that waits.
    fleet.extender.start()
    fleet.agents["n0"].start("--publish-holders=false", "--pods-fingerprint=false")
    fleet.expect(15, admitted=2)
    delete(fleet.cluster, "small")
    submit_burst(fleet, 2)
    fleet.expect(admitted=2, unschedulable=1)


def test_a_node_with_no_agent_takes_pods_after_the_grace_period(fleet):
    fleet.join({}, agents=False)
    fleet.start_scheduler(extender=True, flags=("--agent-grace=15s",))
    fleet.submit(manifest("pinned", container("app", 2)))
    fleet.expect(admitted=1)
    ready = next(each for each in fleet.api.get("/api/v1/nodes/n0")["status"]["conditions"] if each["type"] == "Ready")
    bound = next(each for each in fleet.pods()["pinned"]["status"]["conditions"] if each["type"] == "PodScheduled")
    waited = datetime.fromisoformat(bound["lastTransitionTime"]) - datetime.fromisoformat(ready["lastTransitionTime"])
    assert waited.total_seconds() >= 15
