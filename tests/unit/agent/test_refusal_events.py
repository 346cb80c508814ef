"""The Events on refused pods: how many there are, what they say, and how long they last."""

import asyncio

from nrt_operator.agent.refusal_events import BURST, KEEP_SECONDS, MAX_TRIED, RENEW_SECONDS, RefusalEvents
from nrt_operator.agent.refusals import Refusal
from nrt_operator.core.accounting.pods import parse_pod
from nrt_operator.core.topology.refusal_record import read_record
from nrt_operator.core.values.errors import ApiError
from unit.bodies import pod, topology

LIFETIME = 3600  # The API server's default


class Rig:
    """An agent's loop, and an API server whose Events expire."""

    def __init__(self, clock):
        self.clock, self.refusals, self.failure, self._stored = clock, [], None, {}
        self.requests = 0
        self.restart()

    def restart(self):
        self.loop = RefusalEvents(self, "worker", lambda: self.refusals, self.clock, self.clock)

    def refuse(self, name, seconds_ago=0, **attributes):
        refusal = Refusal(parse_pod(pod(name, 10)), "TopologyAffinityError", self.clock() - seconds_ago)
        self.refusals.append(refusal)
        self.loop.note_refusal(refusal)
        self.loop.note_figures(topology("worker", [0, 0]), self.clock() - 0.01)  # A scan that was under way
        self.loop.note_figures(topology("worker", [5, 6], **attributes), self.clock())
        self.run_for(0)

    def run_for(self, seconds):
        end = self.clock() + seconds
        while (due := self.clock() + asyncio.run(self.loop.reconcile())) <= end:
            self.clock.now = due
        self.clock.now = end

    @property
    def events(self):
        return {name: event for name, (event, written) in self._stored.items() if self.clock() - written < LIFETIME}

    async def request(self, method, path, body, kind):
        self.requests += 1
        name = body["metadata"]["name"] if method == "POST" else path.rpartition("/")[2]
        if self.failure or (method == "PATCH" and name not in self.events):
            raise self.failure or ApiError("not found", 404)
        self._stored[name] = self.events.get(name, {}) | body, self.clock()


def test_the_event_has_the_figures_of_what_the_pod_requests_unless_they_were_not_trusted(clock):
    rig = Rig(clock)
    rig.refuse("a")
    rig.refuse("b", untrusted="kubeletStarting")
    known, unknown = rig.events.values()
    assert known["message"].endswith("(TopologyAffinityError). Free then: cpu 5 in node-0, 6 in node-1.")
    assert read_record(known) == {"cpu": {"node-0": 5000, "node-1": 6000}}
    assert (read_record(unknown), "not known (kubeletStarting)" in unknown["message"]) == ({}, True)


def test_a_refusal_that_is_seen_late_gets_no_figures_of_another_time(clock):
    rig = Rig(clock)
    rig.refuse("a", seconds_ago=120)
    assert not rig.events


def test_a_storm_makes_a_burst_and_then_one_in_five_minutes(clock):
    rig = Rig(clock)
    for number in range(601):
        rig.refuse(f"p{number}")
        clock.now += 1
    assert len(rig.events) == BURST + 2


def test_a_restart_after_a_storm_makes_a_bounded_number_of_requests(clock):
    rig = Rig(clock)
    for number in range(1000):
        rig.refuse(f"p{number}")
    rig.restart()
    rig.requests = 0
    rig.run_for(60)
    assert 0 < rig.requests <= MAX_TRIED


def test_an_event_is_sent_once_the_api_server_is_back(clock):
    rig = Rig(clock)
    rig.failure = ApiError("unavailable", 503)
    rig.refuse("a")
    rig.failure = None
    rig.run_for(10)
    assert rig.events.keys() == {"refused-a"}


def test_an_event_lasts_three_days_across_a_restart_unless_its_pod_goes(clock):
    rig = Rig(clock)
    rig.refuse("deleted")
    rig.refuse("kept")
    del rig.refusals[0]
    rig.run_for(LIFETIME + RENEW_SECONDS - 1)
    rig.restart()
    rig.run_for(KEEP_SECONDS - 2 * LIFETIME)
    assert rig.events.keys() == {"refused-kept"}
    rig.run_for(2 * LIFETIME)
    assert not rig.events
