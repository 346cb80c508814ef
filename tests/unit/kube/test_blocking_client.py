"""The commands' lists, against an API server that fails on cue."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest
from aiohttp import web

from nrt_operator.core.values.errors import ApiError
from nrt_operator.kube.blocking_client import PAGE_SIZE, BlockingClient

from .scripted_api import ScriptedApi, pod

NAMES = [f"pod-{number}" for number in range(PAGE_SIZE + 1)]


def list_pods(refuse, **login_fields):
    def names(login):
        with closing(BlockingClient(replace(login, **login_fields))) as client:
            return [body["metadata"]["name"] for body in client.items("/api/v1/pods")]

    async def main():
        api = ScriptedApi(*map(pod, NAMES))
        api.refuse = refuse
        async with api.serving() as login:
            return await asyncio.to_thread(names, login)

    return asyncio.run(main())


def once_on_the_second_page(reply):
    replies = [reply]
    return lambda request: replies.pop() if replies and "continue" in request.query else None


def test_a_list_whose_continue_token_expires_gives_each_object_once():
    assert list_pods(once_on_the_second_page(web.Response(status=410))) == NAMES


@pytest.mark.parametrize("status", [429, 503])
def test_a_list_waits_as_long_as_the_server_asks(status):
    start = time.monotonic()
    assert list_pods(once_on_the_second_page(web.Response(status=status, headers={"Retry-After": "2"}))) == NAMES
    assert time.monotonic() - start >= 2


@pytest.mark.parametrize("status", [410, 503])
def test_a_list_that_never_works_ends_in_an_error(status):
    with pytest.raises(ApiError, match=f"answered {status}"):
        list_pods(lambda request: web.Response(status=status) if "continue" in request.query else None)


def test_a_request_timeout_ends_a_slow_request():
    with pytest.raises(ApiError, match="no answer"):
        list_pods(lambda _: time.sleep(1), request_timeout=0.2)


def test_closing_ends_a_call_in_another_thread_and_refuses_later_ones():
    async def main():
        api, asked = ScriptedApi(), asyncio.Event()
        api.refuse = lambda _: asked.set() or web.Response(status=429, headers={"Retry-After": "60"})
        async with api.serving() as login:
            client = BlockingClient(login)  # Inside a running loop
            with ThreadPoolExecutor(1) as threads:
                waiting = threads.submit(list, client.items("/api/v1/pods"))
                await asked.wait()
                client.close()
            return waiting, client

    waiting, client = asyncio.run(main())

    for call in (waiting.result, lambda: client.get("/api/v1/pods")):
        with pytest.raises(ApiError, match="has been closed"):
            call()
