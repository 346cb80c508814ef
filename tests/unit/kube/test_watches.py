"""kopf with our workarounds, against an API server that fails on cue."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from nrt_operator.controller.handlers import registry
from nrt_operator.kube import kopf_runner
from nrt_operator.kube.kopf_runner import STUCK_SECONDS, WATCH_SECONDS, Watches
from nrt_operator.kube.kopf_session import OVERDUE_SECONDS
from nrt_operator.kube.login import Login
from nrt_operator.kube.watch_cache import WatchCache
from nrt_operator.service.health import Health

from .scripted_api import ScriptedApi, pod, until


def version_of(body):
    return int(body["metadata"]["resourceVersion"])


@asynccontextmanager
async def watching(api, parse=version_of, **options):
    """Yields the cache of pods and the errors that were reported."""
    cache, errors = WatchCache("v1", "pods", "", parse, lambda *_: None), []
    async with api.serving() as login:
        task = asyncio.create_task(Watches(login, registry, [cache], errors.append, **options).run(lambda: None))
        await until(lambda: api.watch)
        yield cache, errors
        task.cancel()
        await asyncio.wait([task])


def test_a_broken_watch_is_followed_by_a_list_that_may_go_back_in_time():
    async def main():
        api = ScriptedApi(pod("gone", 90), pod("older", 95, finalizers=["kopf.zalando.org/KopfFinalizerMarker"]))
        async with watching(api) as (cache, _):
            api.pods = [pod("older", 7)]
            await api.end_watch()
            await until(lambda: cache.items == {"older": 7})
        assert api.asked("list") == [{"resourceVersion": "0"}, {}]
        assert not api.asked("PATCH")

    asyncio.run(main())


def test_a_watch_that_ran_its_time_is_resumed_without_a_list(clock):
    async def main():
        api = ScriptedApi()
        async with watching(api, clock=clock) as (cache, errors):
            await api.send("ADDED", pod("a", 101))
            await until(lambda: cache.items)
            clock.now += int(api.asked("watch")[0]["timeoutSeconds"])
            await api.end_watch()
            await api.send("MODIFIED", pod("a", 102))
            await until(lambda: cache.items == {"a": 102})
        assert (len(api.asked("list")), api.asked("watch")[1]["resourceVersion"], errors) == (1, "101", [])

    asyncio.run(main())


def test_a_silent_connection_is_reported_and_replaced(monkeypatch):
    async def main():
        api = ScriptedApi()  # Its watches never end.
        async with watching(api) as (cache, errors):
            api.pods = [pod("missed")]
            await until(lambda: cache.items and errors[-1] is None)
        assert "went silent" in str(errors[0])

    assert WATCH_SECONDS[1] + OVERDUE_SECONDS < 45
    monkeypatch.setattr(kopf_runner, "WATCH_SECONDS", (1, 1))
    asyncio.run(main())


def test_an_event_that_a_handler_fails_on_comes_again_in_a_list():
    failures = [KeyError("once")]

    def parse(body):
        if failures:
            raise failures.pop()
        return version_of(body)

    async def main():
        api = ScriptedApi()
        async with watching(api, parse) as (cache, errors):
            api.pods = [pod("a")]
            await api.send("ADDED", pod("a"))
            await until(lambda: cache.items == {"a": 1} and errors[-1] is None)
        assert "once" in str(errors[0])

    asyncio.run(main())


def test_a_list_that_cannot_be_parsed_leaves_the_cache_as_it_was():
    async def main():
        api = ScriptedApi(pod("a"))
        async with watching(api) as (cache, errors):
            api.pods = [pod("b"), pod("c", "no number")]
            await api.end_watch(410)
            await until(lambda: errors)
            assert "can't read the list of pods" in str(errors[0])
            assert cache.items == {"a": 1}

    asyncio.run(main())


@pytest.mark.parametrize("status", [410, 429, 503])
def test_a_paged_list_that_fails_halfway_is_whole_in_the_end(status):
    async def main():
        api, refusals = ScriptedApi(*(pod(name) for name in "abcde")), [web.Response(status=status)]
        api.refuse = lambda request: refusals.pop() if refusals and "continue" in request.query else None
        async with watching(api, page_size=2) as (cache, _):
            assert (list(cache.items), refusals) == (list("abcde"), [])

    asyncio.run(main())


def test_a_watch_that_is_not_renewed_counts_as_stuck(clock):
    caches = [WatchCache("v1", "pods", "", dict, print)]
    watches = Watches(Login("https://localhost", None, None), registry, caches, Health().report, clock=clock)
    clock.now += STUCK_SECONDS
    assert watches.why_stuck() is None
    clock.now += 1
    assert watches.why_stuck() == "the watch on pods is stuck"
