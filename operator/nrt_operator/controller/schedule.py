"""When to wake the scheduler. Each wake-up makes it retry every rejected pod, so they thin out."""

LONGEST_PERIOD = 60.0


class Schedule:
    """The time of the next wake-up. The interval doubles after each."""

    def __init__(self, period: float) -> None:
        self.due: float | None = None
        self.interval = period  # Between the last wake-up and the next
        self._period = period

    def start_over(self, now: float) -> None:
        """A pod began to wait, or one was placed. The scheduler's cache needs one period to catch up with either."""
        self.interval = self._period
        self.due = min(now + self._period, self.due or now + self._period)

    def woken(self, when: float) -> None:
        self.interval = min(2 * self.interval, max(LONGEST_PERIOD, self._period))
        self.due = when + self.interval

    def stop(self) -> None:
        self.due = None
