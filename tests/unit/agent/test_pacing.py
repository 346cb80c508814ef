"""Timing rules that take minutes on a real clock."""

import asyncio

import pytest

from nrt_operator.agent.rate_limiter import RateLimiter
from nrt_operator.agent.rivalry import Rivalry


@pytest.mark.parametrize("per_second", [1, 2, 10])
def test_a_rate_limiter_lets_the_first_through_at_once_and_no_second_have_more(clock, per_second, monkeypatch):
    monkeypatch.setattr(asyncio, "sleep", clock.sleep)

    async def spend_freely():
        budget, times = RateLimiter(per_second, clock), []
        for _ in range(50):
            await budget.wait()
            budget.spend()
            times.append(clock.now)
        return times

    times = asyncio.run(spend_freely())
    assert times[0] == 1000
    assert all(later - earlier > 0.999 for earlier, later in zip(times, times[per_second:], strict=False))


def test_after_three_edits_in_ten_minutes_repairs_come_once_a_minute(clock):
    rivalry = Rivalry(clock)
    for _ in range(3):
        assert rivalry.error is None
        assert rivalry.may_repair
        rivalry.note_edit("nfd")
        rivalry.note_repair()
    assert "'nfd'" in str(rivalry.error)
    assert (rivalry.may_repair, rivalry.seconds_to_next_look) == (False, 60)
    clock.now += 60
    assert (rivalry.may_repair, rivalry.seconds_to_next_look) == (True, 540)
    clock.now += 541
    assert (rivalry.error, rivalry.seconds_to_next_look) == (None, None)


def test_edits_that_are_far_apart_make_no_rival(clock):
    rivalry = Rivalry(clock)
    for _ in range(5):
        clock.now += 301
        rivalry.note_edit("kubectl")
        assert rivalry.error is None
