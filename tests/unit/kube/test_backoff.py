from collections import Counter

import pytest

from nrt_operator.core.values.errors import ApiError
from nrt_operator.kube.client import ApiBackoff


@pytest.mark.parametrize("retry_after", [0, 20, 3600])
def test_5000_agents_that_fail_together_return_spread_out_and_within_30_s(retry_after):
    outage, returns = 120, []
    for _ in range(5000):
        backoff, now = ApiBackoff(), 0.0
        while now < outage:
            now += backoff.next_delay(ApiError("busy", 429, retry_after))
        returns.append(now - outage)
    assert max(returns) < 30
    assert max(Counter(map(int, returns)).values()) < 500
