"""How a workload's controller replaces its old pods with new ones."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from nrt_operator.core.cluster.pod_specs import checked_mapping
from nrt_operator.core.cluster.requests import CountedPod
from nrt_operator.core.values.errors import ParseError, quote
from nrt_operator.core.values.quantity import parse_quantity

_Body = Mapping[str, Any]

_COUNT_OR_PERCENT = re.compile(r"(\d{1,9})(%?)", re.ASCII)
# The API server, kubectl or a controller fills these into a pod template.
_FILLED_IN = frozenset(
    {
        *("dnsPolicy", "restartPolicy", "schedulerName", "serviceAccount", "terminationGracePeriodSeconds"),
        *("imagePullPolicy", "terminationMessagePath", "terminationMessagePolicy", "protocol", "scheme", "divisor"),
        *("timeoutSeconds", "periodSeconds", "successThreshold", "failureThreshold", "defaultMode", "apiVersion"),
        "kubectl.kubernetes.io/restartedAt",
    }
)


class Rollout(NamedTuple):
    """The old pods that a workload's new ones replace."""

    old: Sequence[CountedPod] = ()  # In the order in which they go
    head_start: int = 0  # How many may go before any new one runs. Negative if new ones must run first.
    step: int = 1  # Further ones go in groups of this size.

    def may_leave(self, started: int) -> int:
        """How many old pods may have gone once that many new ones run."""
        return max(0, min(len(self.old), self.head_start + started - started % self.step))


NO_ROLLOUT = Rollout()


def plan_rollout(kind: str, spec: _Body, old: Sequence[CountedPod], replicas: int, missing: int) -> Rollout:
    """Works out the rollout from the strategy in the workload's spec. `missing` pods of `replicas` are still to start.

    maxSurge matters only where it is zero or not: a new pod that waits for room holds up no other.
    """
    if kind == "LeaderWorkerSet":
        return _by_groups(spec, old, replicas)
    strategy, limits = _strategy(spec, "strategy" if kind == "Deployment" else "updateStrategy")
    surge = _number(limits, "maxSurge", "25%" if kind == "Deployment" else 0, replicas, round_up=True)
    unavailable = _number(limits, "maxUnavailable", "25%" if kind == "Deployment" else 1, replicas, round_up=False)
    if kind == "DaemonSet":  # Its nodes don't depend on each other, so they might as well all go at once.
        return Rollout(old, 1 - missing if surge else len(old))
    if (
        kind not in ("Deployment", "StatefulSet", "ReplicaSet", "ReplicationController")
        or strategy.get("type") == "Recreate"
    ):
        return Rollout(old, len(old))
    if kind == "StatefulSet":  # From the highest ordinal down
        order = sorted(old, key=lambda pod: (len(pod.name), pod.name), reverse=True)
    else:  # ActivePodsWithRanks in pkg/controller: first where most of them share a node, and there the newest
        crowd = Counter(pod.node for pod in old)
        order = sorted(old, key=lambda pod: (crowd[pod.node], pod.started), reverse=True)
    return Rollout(order, len(old) - missing + (unavailable if surge else max(1, unavailable)))


def is_kept_by_partition(spec: _Body, pod: str) -> bool:
    """Whether a StatefulSet's rollout leaves the pod of that name as it is."""
    _, limits = _strategy(spec, "updateStrategy")
    first, ordinal = checked_mapping(spec.get("ordinals"), "ordinals").get("start"), pod.rpartition("-")[2]
    below = _number(limits, "partition", 0, 0, round_up=False) + (first if isinstance(first, int) else 0)
    return ordinal.isdecimal() and int(ordinal) < below


def is_same_template(written: object, stored: object) -> bool:
    """Whether applying a manifest's pod template would leave the stored one as it is. In doubt it says no."""
    if isinstance(stored, dict) and isinstance(written, dict | None):
        given = written or {}
        keys = (key for key in stored.keys() | given.keys() if given.get(key) is not None or key not in _FILLED_IN)
        return all(is_same_template(given.get(key), stored.get(key)) for key in keys)
    if isinstance(written, list) and isinstance(stored, list):
        return len(written) == len(stored) and all(map(is_same_template, written, stored))
    with suppress(ParseError):  # The API server stores 0.5 as 500m.
        return parse_quantity(written) == parse_quantity(stored)
    return written == stored or not (written or stored)


def _by_groups(spec: _Body, old: Sequence[CountedPod], replicas: int) -> Rollout:
    """Works out a LeaderWorkerSet's rollout, for its leaders or its workers. Its limits count whole groups."""
    _, limits = _strategy(spec, "rolloutStrategy", "rollingUpdateConfiguration")
    groups = int(spec.get("replicas") or 1)
    size, unavailable = max(1, replicas // groups), _number(limits, "maxUnavailable", 1, groups, round_up=False)
    order = sorted(old, key=lambda pod: list(map(int, re.findall(r"\d+", pod.pod.name))), reverse=True)
    return Rollout(order, len(old) - replicas + unavailable * size, size)


def _strategy(spec: _Body, key: str, limits_key: str = "rollingUpdate") -> tuple[_Body, _Body]:
    """Gives the strategy under that key, and its limits."""
    strategy = checked_mapping(spec.get(key), "the strategy")
    return strategy, checked_mapping(strategy.get(limits_key), limits_key)


def _number(limits: _Body, key: str, default: int | str, replicas: int, *, round_up: bool) -> int:
    given = default if limits.get(key) is None else limits[key]
    if not (match := _COUNT_OR_PERCENT.fullmatch(str(given))):
        raise ParseError(f"{key} must be a whole number or a percentage, not {quote(given)}")
    return (int(match[1]) * replicas + (99 if round_up else 0)) // 100 if match[2] else int(match[1])
