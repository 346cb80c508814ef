"""The protocol over HTTP, and requests that break it."""

import asyncio
import copy
import io
import json
import socket
from collections import Counter
from random import Random

import aiohttp
import orjson
import pytest

from nrt_operator.core.values.errors import NrtError, SettingError
from nrt_operator.extender.server import MAX_REQUEST_BYTES, serve
from nrt_operator.extender.settings import Address, ExtenderSettings
from nrt_operator.service.settings import load_settings
from unit.bodies import node, occupied, pod, topology

from .rig import Rig

POD = pod("new", 10)
WRONG_VALUES = [None, True, -1, 1.5, 10**30, "", "high", "\ud800", "../..", [], ["a"], [{}], {}, {"a": 1}]


def call(clock, verb, body):
    async def main():
        rig = Rig(clock).sync(topology("roomy", (16, 16)), topology("full", (0, 0)))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = Address(*probe.getsockname())
        server = asyncio.create_task(serve(address, rig.verbs.by_name(), rig.metrics))
        data = io.BytesIO(body if isinstance(body, bytes) else json.dumps(body).encode())
        async with aiohttp.ClientSession() as session:
            while True:
                try:
                    reply = await session.post(f"http://127.0.0.1:{address.port}/{verb}", data=data)
                    return reply.status, await reply.json()
                except aiohttp.ClientConnectorError:
                    assert not server.done()

    return asyncio.run(main())


def test_a_scheduler_that_sends_whole_nodes_gets_whole_nodes(clock):
    _, reply = call(clock, "filter", {"Pod": POD, "Nodes": {"items": [node("roomy"), node("full")]}, "NodeNames": None})
    assert (reply["Nodes"]["items"], list(reply["FailedAndUnresolvableNodes"])) == ([node("roomy")], ["full"])


def test_the_victims_for_a_pod_that_pins_nothing_are_left_as_they_are(clock):
    victims = {name: {"Pods": [{"UID": "burstable"}], "NumPDBViolations": 1} for name in ("roomy", "unheard-of")}
    request = {"Pod": pod("plain", 0), "NodeNameToMetaVictims": victims}
    assert call(clock, "preempt", request) == (200, {"NodeNameToMetaVictims": victims})


@pytest.mark.parametrize(
    ("verb", "body", "status", "error"),
    [
        ("filter", b"{", 400, "not valid JSON"),
        ("filter", [], 400, "expected a mapping"),
        ("filter", {"NodeNames": []}, 400, "'Pod' is missing"),
        ("filter", {"Pod": {"metadata": 7}, "NodeNames": []}, 400, "Pod is not a pod"),
        ("filter", {"Pod": pod("new", "many"), "NodeNames": []}, 400, "not a quantity"),
        ("filter", {"Pod": POD}, 400, "neither NodeNames nor Nodes"),
        ("prioritize", {"Pod": POD, "NodeNames": [{}]}, 400, "list of names"),
        ("bind", {"PodName": "new", "PodNamespace": "ns", "PodUID": "", "Node": "roomy"}, 400, "must not be empty"),
        ("preempt", {"Pod": POD, "NodeNameToMetaVictims": {"roomy": {"Pods": [{}]}}}, 400, "is missing"),
        pytest.param("filter", b" " * (MAX_REQUEST_BYTES + 1), 413, "over the limit of 16 MiB", id="oversized"),
        ("other", {}, 404, "/filter, /prioritize, /bind, /preempt"),
    ],
)
def test_a_bad_request_gets_a_clear_error(clock, verb, body, status, error):
    found, reply = call(clock, verb, body)
    assert (found, error in reply["Error"]) == (status, True), reply


def test_a_request_with_any_field_spoilt_is_answered_or_refused_and_stops_nothing(clock):
    """Each value of a rich request is replaced in turn, by a seeded choice of values of other types."""

    def paths(value, path=()):
        children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
        return [path, *(inner for key, child in children for inner in paths(child, (*path, key)))]

    def spoilt(request, path, value):
        parent = request = copy.deepcopy(request)
        for key in path[:-1]:
            parent = parent[key]
        parent[path[-1]] = value
        return request

    async def main():
        rig, random, outcomes = Rig(clock).sync(*occupied("a", [pod("x", 9)], [pod("y", 9)])), Random(0), Counter()
        for verb, request in requests.items():
            for path in paths(request)[1:]:
                for value in random.sample(WRONG_VALUES, 6):
                    try:
                        orjson.dumps(await rig.verbs.by_name()[verb](spoilt(request, path, value)))
                        outcomes["answered"] += 1
                    except NrtError as error:
                        outcomes[error.cause] += 1
                    await rig.verbs.preemptor.reconcile()
                    await rig.waker.reconcile()
                    rig.cluster.caches[0].apply("DELETED", body)
        return outcomes

    term = {"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": "zone"}
    owner = {"kind": "ReplicaSet"}
    body = pod(
        "new", 20, init=[1], gpus=1, priority=5, labels={"app": "a"}, annotations={"a": "b"}, ownerReferences=[owner]
    )
    body["spec"] |= {
        "schedulerName": "ours",
        "preemptionPolicy": "PreemptLowerPriority",
        "overhead": {"cpu": "100m"},
        "nodeSelector": {"pool": "a"},
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}},
    }
    body["metadata"]["creationTimestamp"] = body["status"]["startTime"] = "2030-01-01T00:00:00Z"
    body["status"] |= {"nominatedNodeName": "a", "conditions": [{"type": "PodScheduled", "message": "no"}]}
    requests = {
        "filter": {"Pod": body, "NodeNames": ["a"]},
        "preempt": {"Pod": body, "NodeNameToMetaVictims": {"a": {"Pods": [{"UID": "x"}], "NumPDBViolations": 0}}},
    }
    outcomes = asyncio.run(main())
    assert outcomes.keys() == {"answered", "parse"}
    assert min(outcomes.values()) > 100


def test_it_listens_on_loopback_unless_a_host_is_named():
    assert ExtenderSettings().listen == ("127.0.0.1", 8888)
    assert load_settings(ExtenderSettings, {"listen": "[::1]:80"}, {}, None).listen == ("::1", 80)
    with pytest.raises(SettingError, match="expected a host and a port"):
        load_settings(ExtenderSettings, {"listen": ":8888"}, {}, None)
