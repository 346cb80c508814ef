import asyncio
from contextlib import suppress

from nrt_operator.kube.kopf_tasks import task_scope


async def forever():
    await asyncio.Event().wait()


def run(main):
    asyncio.run(asyncio.wait_for(main(), 10))


def test_a_task_that_swallows_cancellations_ends_with_the_tasks_that_it_starts_meanwhile():
    tasks = []

    async def stubborn():
        for _ in range(3):
            tasks.append(asyncio.create_task(forever()))
            with suppress(asyncio.CancelledError):
                await forever()

    async def main():
        async with task_scope():
            tasks.append(asyncio.create_task(stubborn()))
            await asyncio.sleep(0)
        assert [task.done() for task in tasks] == [True] * 4

    run(main)


def test_a_task_that_another_starts_during_the_scope_lives_on():
    async def main():
        entered = asyncio.Event()

        async def bystander():
            await entered.wait()
            return asyncio.create_task(forever())

        starting = asyncio.create_task(bystander())
        async with task_scope():
            entered.set()
            task = await starting
        await asyncio.sleep(0)
        assert not task.done()

    run(main)
