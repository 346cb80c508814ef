"""What plain kopf does, for each workaround in `kube/`. If a test here fails, its workaround can go, or is stale."""

import asyncio
import signal
import subprocess
import sys
from contextlib import asynccontextmanager
from itertools import islice

import kopf
import pytest
from kopf._core.reactor.inventory import ResourceMemories

from nrt_operator.kube.kopf_tasks import task_scope

from .scripted_api import ScriptedApi, pod, until


@asynccontextmanager
async def plain_kopf(api, *, resource=("v1", "pods"), on_event=lambda _: None, storage=None, **options):
    """Yields the events that its one handler has had, and kopf's root tasks."""
    registry, settings, events = kopf.OperatorRegistry(), kopf.OperatorSettings(), []
    settings.scanning.disabled, settings.posting.enabled, settings.queueing.exit_timeout = True, False, 0.01
    settings.process.ultimate_exiting_timeout = None
    settings.persistence.diffbase_storage = storage or settings.persistence.diffbase_storage
    async with api.serving() as login, task_scope():

        @kopf.on.login(registry=registry)
        async def log_in(**_):
            return kopf.ConnectionInfo(server=login.server)

        @kopf.on.event(*resource, registry=registry)
        async def handler(event, **_):
            events.append((event["type"], event["object"]["metadata"]["name"]))
            on_event(event)

        run = {"registry": registry, "settings": settings, "identity": "it", "clusterwide": True, "standalone": True}
        yield events, await kopf.spawn_tasks(**run, **options)


def test_an_event_handler_is_enough_for_it_to_strip_another_operators_finalizer():
    async def main():
        api = ScriptedApi(pod("a", finalizers=["kopf.zalando.org/KopfFinalizerMarker"]))
        async with plain_kopf(api):
            await until(lambda: api.asked("PATCH"))

    asyncio.run(main())


def test_it_never_tells_of_a_deletion_that_it_missed_and_remembers_that_object():
    async def main():
        api, memories = ScriptedApi(pod("gone"), pod("stays")), ResourceMemories()
        async with plain_kopf(api, memories=memories) as (events, _):
            await until(lambda: len(events) == 2)
            del api.pods[0]
            await api.end_watch(410)
            await until(lambda: len(api.asked("watch")) == 2 and len(events) > 2)
            assert events[2:] == [(None, "stays")]
            assert len(list(memories.iter_all_memories())) == 2

    asyncio.run(main())


def test_it_lists_from_etcd_and_resumes_a_broken_watch_without_a_list():
    async def main():
        api = ScriptedApi()
        async with plain_kopf(api):
            await api.end_watch()
            await until(lambda: len(api.asked("watch")) == 2)
        assert api.asked("list") == [{}]
        assert api.asked("watch")[1]["resourceVersion"] == "100"

    asyncio.run(main())


def test_it_goes_on_after_a_handler_has_failed():
    async def main():
        api = ScriptedApi()
        async with plain_kopf(api, on_event=lambda _: 1 / 0) as (events, tasks):
            await api.send("ADDED", pod("a"))
            await api.send("MODIFIED", pod("a", 2))
            await until(lambda: len(events) == 2)
            assert len(api.asked("list")) == 1
            assert not any(task.done() for task in tasks)

    asyncio.run(main())


def test_it_gives_up_on_an_error_event_and_then_cancels_tasks_that_are_not_its_own():
    async def main():
        api = ScriptedApi()
        async with plain_kopf(api) as (_, tasks):
            before = asyncio.all_tasks()
            bystander = asyncio.create_task(asyncio.Event().wait())
            await api.end_watch(500)
            with pytest.raises(Exception, match="watch"):
                await kopf.run_tasks(tasks, ignored=before - set(tasks))
            assert bystander.cancelled()

    asyncio.run(main())


def test_it_does_not_look_again_for_a_missing_crd():
    async def main():
        api = ScriptedApi()
        async with plain_kopf(api, resource=("example.com/v1", "things")) as (_, tasks):
            await until(lambda: any(path == "/apis" for _, path, _ in api.requests))
            await asyncio.sleep(1.5)
            assert [path for _, path, _ in api.requests].count("/apis") == 1
            assert not any(task.done() for task in tasks)

    asyncio.run(main())


def test_it_copies_each_object_for_a_diff_that_no_event_handler_gets():
    copied = []

    class Storage(kopf.AnnotationsDiffBaseStorage):
        def build(self, **arguments):
            copied.append(super().build(**arguments))
            return copied[-1]

    async def main():
        async with plain_kopf(ScriptedApi(pod("a") | {"spec": {"n": 1}}), storage=Storage()) as (events, _):
            await until(lambda: events)

    asyncio.run(main())
    assert copied == [{"spec": {"n": 1}}]


def test_it_takes_sigterm_from_the_program():
    async def main():
        ours = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, ours.set)
        async with plain_kopf(ScriptedApi()) as (_, tasks):
            signal.raise_signal(signal.SIGTERM)
            await until(lambda: any(task.done() for task in tasks))
        assert not ours.is_set()

    asyncio.run(main())


def test_its_retries_end_and_have_no_jitter():
    first, second = (list(islice(kopf.OperatorSettings().networking.error_backoffs, 100)) for _ in range(2))
    assert first == second
    assert len(first) < 100


@pytest.mark.parametrize(("context", "loaded"), [("contextlib.nullcontext", True), ("lean_imports", False)])
def test_it_imports_the_kubernetes_package_unless_that_is_hidden(context, loaded):
    code = "import contextlib, sys; from nrt_operator.kube.lean_imports import lean_imports\n"
    code += f"with {context}(): import kopf\nprint('kubernetes' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == str(loaded)
