"""When the agent writes, given what the watch and its own writes have told it."""

import asyncio
import copy

import pytest
from prometheus_client import CollectorRegistry

from nrt_operator.agent.metrics import Metrics
from nrt_operator.agent.publisher import Action, LastWrite, Publisher, decide
from nrt_operator.agent.rate_limiter import RateLimiter
from nrt_operator.core.values.errors import ApiError
from nrt_operator.core.values.names import FREE_CPUS_ANNOTATION

OLD, NEW, EDITED, MUTATED = ({"zones": name} for name in ("old", "new", "edited", "mutated"))


@pytest.mark.parametrize(
    ("have", "want", "last", "may_repair", "action"),
    [
        (None, NEW, None, True, Action.WRITE),
        (NEW, NEW, None, True, Action.KEEP),
        (OLD, NEW, LastWrite(OLD, OLD), False, Action.WRITE),
        (None, OLD, LastWrite(OLD, OLD), False, Action.WRITE),
        (MUTATED, OLD, LastWrite(OLD, MUTATED), True, Action.KEEP),
        (EDITED, OLD, LastWrite(OLD, OLD), True, Action.REPAIR),
        (EDITED, OLD, LastWrite(OLD, OLD), False, Action.POSTPONE_REPAIR),
        (EDITED, NEW, LastWrite(OLD, OLD), False, Action.REPAIR),
    ],
)
def test_the_decision_to_write(have, want, last, may_repair, action):
    assert decide(have, want, last, may_repair=may_repair) is action


def document(free, version=None):
    metadata = {"name": "worker", "uid": "uid", "annotations": {FREE_CPUS_ANNOTATION: str(free)}}
    return {"metadata": metadata | ({"resourceVersion": str(version)} if version else {}), "zones": [free]}


class Server:
    """An API server that stores each write under the next resourceVersion."""

    def __init__(self, clock):
        self.version, self.history, self.during_write = 100, [], lambda: None
        self.publisher = Publisher(self, RateLimiter(10), Metrics(CollectorRegistry()), dry_run=False, clock=clock)

    async def request(self, method, path, body, kind):
        self.version += 1
        self.history.append(document(body["zones"][0], self.version))
        self.during_write()
        return copy.deepcopy(self.history[-1])

    def publish(self, free):
        return asyncio.run(self.publisher.publish(document(free)))


@pytest.fixture
def server(clock):
    return Server(clock)


def test_late_echoes_of_our_own_writes_cause_no_write(server):
    assert [server.publish(free) for free in (8, 4, 2)] == [True] * 3
    for echo in server.history:
        assert not server.publisher.observe(echo)
        assert not server.publish(2)


def test_an_edit_that_arrives_before_the_answer_to_our_write_is_repaired(server):
    server.during_write = lambda: [server.publisher.observe(seen) for seen in (server.history[-1], document(99, 200))]
    server.publish(8)
    server.during_write = lambda: None
    assert server.publish(8)


@pytest.mark.parametrize("echoed", [True, False])
def test_an_object_that_a_restore_of_etcd_put_back_is_written_again(server, echoed):
    server.publish(2)
    if echoed:
        server.publisher.observe(server.history[-1])
    server.version = 7
    server.publisher.stored.listed()
    assert server.publisher.observe(document(16, 7))
    assert server.publish(2)
    assert not server.publisher.observe(server.history[-1])
    assert server.publisher.observe(document(16, 9)), "an edit with a version lower than we once wrote"


def test_a_write_that_failed_but_was_stored_is_undone_and_is_no_rival(server):
    def fail():
        raise ApiError("no answer")

    for _ in range(3):
        server.during_write = lambda: None
        assert server.publish(8)
        server.publisher.observe(server.history[-1])
        server.during_write = fail
        with pytest.raises(ApiError):
            server.publish(16)
        assert server.publisher.observe(server.history[-1])
    assert server.publisher.rivalry.error is None
