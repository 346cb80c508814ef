"""The agent ends when a covered folder shows anything."""

import asyncio

import pytest

from nrt_operator.agent import covers


def test_only_a_folder_that_shows_something_ends_the_agent(tmp_path, monkeypatch):
    monkeypatch.setattr(covers, "CHECK_SECONDS", 0)
    empty, remade = tmp_path / "pods", tmp_path / "pki"
    empty.mkdir()

    async def scenario():
        guard = asyncio.create_task(covers.guard_covers([empty, remade]))
        await asyncio.sleep(0.01)
        assert not guard.done(), "an empty folder and a missing one expose nothing"
        remade.mkdir()
        (remade / "kubelet.key").touch()
        await asyncio.wait_for(guard, 30)

    with pytest.raises(covers.CoverError, match=f"the cover over {remade} is gone"):
        asyncio.run(scenario())
