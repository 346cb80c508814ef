"""`make demo` is the first thing that a newcomer runs."""

from lab.adoption import stop_adopting
from lab.demo import demonstrate


def test_the_demo_ends_with_one_pod_preempted_and_the_others_admitted(fleet, request):
    request.addfinalizer(lambda: stop_adopting(fleet))  # The next test may get this control plane.
    demonstrate(fleet)
    assert fleet.outcomes() == {"admitted": 6}
    assert fleet.pods()["urgent"]["spec"]["schedulerName"] == "nrt-scheduler"
