import pytest
from hypothesis import settings

# Seeded, so that a failure shows on every run or on none.
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=200)
settings.register_profile("fuzz", derandomize=False, database=None, deadline=None, max_examples=2000)
settings.load_profile("seeded")


class Clock:
    """A clock that moves only when a test moves it."""

    now = 1000.0

    def __call__(self):
        return self.now

    async def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def clock():
    return Clock()
