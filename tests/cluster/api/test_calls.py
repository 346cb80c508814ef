"""The Python interface as an operator uses it: inside a coroutine, from threads, and once it has closed."""

import asyncio
import dataclasses
import re
from collections.abc import Collection, Mapping

import pytest

from lab.kubelet import NODE
from lab.pods import container, create, manifest, run, settle
from lab.waiting import wait
from nrt_operator import api

BIG = manifest("big", container("app", 14), nodeName=None)
CALLS = [
    lambda cluster: cluster.zones(),
    lambda cluster: cluster.holders(),
    lambda cluster: cluster.allocations(["node", "pod"]),
    lambda cluster: cluster.explain(BIG, make_room=True),
    lambda cluster: cluster.explain_named("refused"),
    lambda cluster: cluster.explain_named("a"),
    lambda cluster: cluster.explain_pending(add_nodes={NODE: 1}),
    lambda cluster: cluster.explain_drain(NODE),
    lambda cluster: cluster.capacity(name="a"),
    lambda cluster: cluster.doctor(),
]


def types_in(value):
    yield type(value)
    if dataclasses.is_dataclass(value):
        value = [getattr(value, field.name) for field in dataclasses.fields(value)]
    if isinstance(value, Collection) and not isinstance(value, str):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from types_in(part)


def test_calls_from_a_coroutine_and_from_threads_give_whole_values_of_the_interfaces_own(cluster, agent, topology):
    agent.start()
    for name in "ab":
        run(cluster, manifest(name, container("app", 9)))
    create(cluster, manifest("refused", container("app", 8)))
    settle(cluster, "refused", "Failed")
    create(cluster, BIG)
    topology.expect("cpu", [6, 7])

    async def main():
        with api.connect(cluster.control_plane.kubeconfig) as connected:
            wait("current figures", lambda: not connected.zones()[0].topology.untrusted)
            in_threads = await asyncio.gather(*(asyncio.to_thread(call, connected) for call in CALLS))
            with pytest.raises(api.ApiError) as absent:
                connected.explain_named("deploy/absent")
            return connected, in_threads, [call(connected) for call in CALLS], absent.value

    closed, in_threads, in_the_loop, absent = asyncio.run(main())

    assert in_threads == in_the_loop
    assert all(in_threads)
    modules = {kind.__module__ for kind in types_in(in_threads)}
    assert {module for module in modules if not module.startswith("nrt_operator.api.")} == {"builtins"}
    assert not re.search(r" --?[a-z]", str(absent))
    with pytest.raises(api.ApiError, match="has been closed"):
        closed.zones()
