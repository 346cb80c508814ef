"""Measures what `nrt capacity` would say of each named shape, again and again, as metrics."""

from collections import Counter
from collections.abc import Mapping

from prometheus_client import Gauge

from nrt_operator.controller.bad_nodes import skipping_on_error
from nrt_operator.controller.named_shapes import NamedShape
from nrt_operator.core.planning.model import NodeModel
from nrt_operator.core.reports.capacity import find_stranded
from nrt_operator.core.reports.verdict import judge
from nrt_operator.core.values.quantity import scale_of
from nrt_operator.live.cluster_state import ClusterState
from nrt_operator.live.pacing import Pacer, repeat_with_rests
from nrt_operator.service.health import Health

PERIOD_SECONDS = 5.0

_Series = tuple[Gauge, tuple[str, ...]]  # A metric, and the values of its labels


class ShapeMetrics:
    """A loop that keeps the gauges current. It measures only the nodes that have changed."""

    def __init__(self, cluster: ClusterState, shapes: Mapping[str, NamedShape], health: Health) -> None:
        def gauge(name: str, help: str, *labels: str) -> Gauge:
            return Gauge(f"nrt_shape_{name}", help, ["shape", *labels], registry=health.registry)

        self._cluster, self._shapes = cluster, shapes
        self._fit = gauge("pods_that_fit", "How many more pods of the shape are sure to fit.")
        self._node_wide = gauge("pods_node_wide", "How many more the nodes' requests alone leave room for.")
        self._undecided = gauge("undecided_nodes", "Nodes where more may fit. They add nothing to what is stranded.")
        self._stranded = gauge(
            "stranded", "What is still free once no more fit, in CPUs, bytes or devices.", "resource"
        )
        self._by_node: dict[str, Counter[_Series]] = {}
        self._totals: Counter[_Series] = Counter()
        self._changed: set[str] = set()
        cluster.on_node.append(lambda state: self._changed.add(state.name))

    async def run(self) -> None:
        await repeat_with_rests(self.reconcile, PERIOD_SECONDS)

    async def reconcile(self) -> None:
        if not self._cluster.synced:
            return
        self._cluster.expire()
        changed, self._changed, pacer = self._changed, set(), Pacer()
        for name in changed:
            await pacer.pause_if_due()
            self._totals.subtract(self._by_node.pop(name, ()))
            if (state := self._cluster.nodes.get(name)) and state.node:
                now = self._cluster.clock()
                with skipping_on_error(name):
                    self._by_node[name] = self._measure(state.full_model(now))
                    self._totals.update(self._by_node[name])
                if state.is_catching_up(now):  # Time alone can end the trust in its figures.
                    self._changed.add(name)
        for name, named in self._shapes.items():
            for gauge in (self._fit, self._node_wide, self._undecided):
                gauge.labels(name).set(self._totals[gauge, (name,)])
            for resource in named.resources:
                amount = self._totals[self._stranded, (name, resource)]
                self._stranded.labels(name, resource).set(amount / scale_of(resource))

    def _measure(self, model: NodeModel) -> Counter[_Series]:
        figures: Counter[_Series] = Counter()
        for name, (pod, selection, resources) in self._shapes.items():
            if selection.obstacle(model.node):
                continue
            verdict = judge(pod, model, "extender")
            figures[self._fit, (name,)] = verdict.copies
            figures[self._node_wide, (name,)] = verdict.node_wide_copies
            figures[self._undecided, (name,)] = not verdict.copies_exact
            for resource, each in find_stranded(pod, verdict, resources).items() if verdict.copies_exact else ():
                figures[self._stranded, (name, resource)] = each.stranded
        return +figures
