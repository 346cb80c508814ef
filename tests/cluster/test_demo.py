"""`make demo` is the first thing that a newcomer runs."""

from lab.demo import demonstrate


def test_the_demo_ends_with_every_pod_admitted(fleet):
    demonstrate(fleet)
    assert fleet.outcomes() == {"admitted": 6}
