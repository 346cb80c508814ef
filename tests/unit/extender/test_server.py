"""The protocol over HTTP, and requests that break it."""

import asyncio
import io
import json
import socket

import aiohttp
import pytest

from nrt_operator.core.values.errors import SettingError
from nrt_operator.extender.server import MAX_REQUEST_BYTES, serve
from nrt_operator.extender.settings import Address, ExtenderSettings
from nrt_operator.service.settings import load_settings
from unit.bodies import node, pod, topology

from .rig import Rig

POD = pod("new", 10)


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


def test_it_listens_on_loopback_unless_a_host_is_named():
    assert ExtenderSettings().listen == ("127.0.0.1", 8888)
    assert load_settings(ExtenderSettings, {"listen": "[::1]:80"}, {}, None).listen == ("::1", 80)
    with pytest.raises(SettingError, match="expected a host and a port"):
        load_settings(ExtenderSettings, {"listen": ":8888"}, {}, None)
