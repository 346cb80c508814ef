"""The agent's metrics."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from nrt_operator.core.accounting.figures import Account, Figures
from nrt_operator.core.admission.refusals import REFUSAL_REASONS
from nrt_operator.core.values.names import zone_name

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics(Collector):
    """The agent's counters and timings, and the figures of its last scan."""

    def __init__(self, registry: CollectorRegistry, node_name: str = "") -> None:
        self.account: Account | None = None
        self.scan_duration = Histogram(
            "nrt_scan_duration_seconds",
            "Time to read the node and account for it.",
            buckets=_BUCKETS,
            registry=registry,
        )
        self.publish_duration = Histogram(
            "nrt_publish_duration_seconds", "Time for one write to the API server.", buckets=_BUCKETS, registry=registry
        )
        self.writes = Counter("nrt_writes", "Writes of the node's object.", registry=registry)
        self.last_success = Gauge(
            "nrt_last_success_timestamp_seconds", "When the object was last known to be current.", registry=registry
        )
        self.refused_pods = Counter(
            "nrt_refused_pods", "Pods that this node's kubelet refused to admit.", ["reason"], registry=registry
        )
        for reason in REFUSAL_REASONS:  # A series that begins at 1 shows no increase.
            self.refused_pods.labels(reason)
        Gauge("nrt_agent_info", "1, labelled with the node.", ["node_name"], registry=registry).labels(node_name).set(1)
        registry.register(self)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """The figures are worked out when they are scraped, so that a scan doesn't pay for them."""
        if self.account is None:
            return
        yield GaugeMetricFamily("nrt_accounting_exact", "1 if figures are exact, 0 if estimated.", self.account.exact)
        for position, figure in enumerate(Figures._fields):
            family = GaugeMetricFamily(
                f"nrt_zone_{figure}", f"A zone's {figure}, in CPUs, bytes or devices.", labels=["zone", "resource"]
            )
            for index, zone in enumerate(self.account.zones):
                for resource, figures in zone.resources.items():
                    family.add_metric([zone_name(index), resource], figures[position])
            yield family
