"""Timing rules that take minutes on a real clock."""

import asyncio
import time

import pytest

from nrt_operator.agent.rate_limiter import RateLimiter
from nrt_operator.agent.rivalry import Rivalry
from nrt_operator.controller.schedule import Schedule
from nrt_operator.kube.kopf_runner import STUCK_SECONDS, Watches
from nrt_operator.kube.login import Login
from nrt_operator.kube.watch_cache import WatchCache
from nrt_operator.service.health import Health


@pytest.fixture
def clock(monkeypatch):
    class Clock:
        now = 1000.0

    async def sleep(seconds):
        Clock.now += seconds

    monkeypatch.setattr(time, "monotonic", lambda: Clock.now)
    monkeypatch.setattr(asyncio, "sleep", sleep)
    return Clock


@pytest.mark.parametrize("per_second", [1, 2, 10])
def test_a_budget_lets_the_first_through_at_once_and_no_second_have_more(clock, per_second):
    async def spend_freely():
        budget, times = RateLimiter(per_second), []
        for _ in range(50):
            await budget.wait()
            budget.spend()
            times.append(clock.now)
        return times

    times = asyncio.run(spend_freely())
    assert times[0] == 1000
    assert all(later - earlier > 0.999 for earlier, later in zip(times, times[per_second:], strict=False))


def test_after_three_edits_in_ten_minutes_repairs_come_once_a_minute(clock):
    rivalry = Rivalry()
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
    rivalry = Rivalry()
    for _ in range(5):
        clock.now += 301
        rivalry.note_edit("kubectl")
        assert rivalry.error is None


def test_wake_ups_double_up_to_a_minute_and_start_over_with_a_new_pod():
    schedule, times = Schedule(5), []
    schedule.start_over(0)
    for _ in range(6):
        times.append(schedule.due)
        schedule.woken(schedule.due)
    assert times == [5, 15, 35, 75, 135, 195]
    schedule.start_over(196)
    schedule.start_over(200)  # A stream of new pods doesn't put it off.
    assert schedule.due == 201


def test_a_watch_that_is_not_renewed_counts_as_stuck(clock):
    watches = Watches(
        Login("https://localhost", None, None), [WatchCache("v1", "pods", "", dict, print)], Health().report
    )
    clock.now += STUCK_SECONDS
    assert watches.why_stuck() is None
    clock.now += 1
    assert watches.why_stuck() == "the watch on pods is stuck"
