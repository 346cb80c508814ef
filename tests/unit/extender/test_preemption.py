"""Preemption on a node whose figures don't cover its newest pod yet."""

import asyncio

import pytest

from unit.bodies import pod, topology

from .rig import Rig

VICTIMS = {"a": {"Pods": [{"UID": "burstable"}], "NumPDBViolations": 0}}


@pytest.mark.parametrize(
    ("free_then", "kept"),
    [((8, 9), {}), ((1, 16), VICTIMS), (None, {})],
    ids=["it took the roomy zone", "it took the other", "the figures never come"],
)
def test_the_victims_are_judged_by_figures_that_cover_it(clock, free_then, kept):
    async def main():
        newest = pod("newest", 7, node="a")
        rig = Rig(clock).sync(topology("a", (8, 16)), newest)
        reply = asyncio.create_task(rig.verbs.preempt({"Pod": pod("wide", 14), "NodeNameToMetaVictims": VICTIMS}))
        await asyncio.sleep(0)
        if free_then:
            rig.see(topology("a", free_then, covers=["newest"]))
        return await reply

    assert asyncio.run(main()) == {"NodeNameToMetaVictims": kept}
