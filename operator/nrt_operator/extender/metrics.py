"""The extender's metrics."""

from itertools import product

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    """Its timings, counters and gauges."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self.duration = Histogram(
            "nrt_extender_request_duration_seconds",
            "Time to answer the scheduler, waiting included.",
            ["verb"],
            buckets=_BUCKETS,
            registry=registry,
        )
        self.failures = Counter(
            "nrt_extender_failed_requests", "Requests that were answered with an error.", ["verb"], registry=registry
        )
        self.wakeups = Counter("nrt_extender_wakeups", "Waiting pods that were woken.", registry=registry)
        by = ["by"]  # `extender` where it freed a zone itself, and `scheduler` where it chose that one's victims
        self.preemptions = Counter("nrt_extender_preemptions", "Preemptions for pinned pods.", by, registry=registry)
        self.victims = Counter("nrt_extender_victims", "Pods that those preempted.", by, registry=registry)
        for counter, label in product((self.preemptions, self.victims), ("extender", "scheduler")):
            counter.labels(label)
        self.waiting_pods = Gauge("nrt_extender_waiting_pods", "Pods that no node has room for.", registry=registry)
        self.arriving_pods = Gauge(
            "nrt_extender_arriving_pods", "Bound pods that their nodes' objects don't cover yet.", registry=registry
        )
        self.held_back_nodes = Gauge(
            "nrt_extender_held_back_nodes", "Nodes whose figures are missing or not current.", registry=registry
        )
