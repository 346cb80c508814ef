"""A memo gives what its function gives, whatever it was asked before."""

import weakref

from hypothesis import given
from hypothesis import strategies as st

from nrt_operator.core.accounting.pod_cache import PodCaches

CALLS = st.lists(st.tuples(st.sampled_from("abc"), st.lists(st.integers(0, 2), max_size=2)))


@given(st.lists(CALLS))
def test_results_do_not_depend_on_history_or_on_repeated_keys(rounds):
    memo = PodCaches()
    for calls in rounds:
        assert memo.map(sum, ((key, (numbers,)) for key, numbers in calls)) == [sum(numbers) for _, numbers in calls]


def test_a_result_is_reused_until_its_key_is_left_out():
    memo = PodCaches()
    first = weakref.ref(memo.map(set, [("pod", ([1],))])[0])
    assert memo.map(set, [("pod", ([1],))])[0] is first()
    memo.map(set, [])
    assert first() is None
