"""Trial mode: shows where the object that the agent would write differs from the one that another updater wrote."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from prometheus_client import CollectorRegistry
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from nrt_operator.core.accounting.figures import Figures
from nrt_operator.core.topology.reading import Topology, parse_topology
from nrt_operator.core.values import names
from nrt_operator.core.values.errors import ParseError

Value = float | str | None  # A figure in CPUs, bytes or devices, an attribute, or None where the object has neither

logger = logging.getLogger(__name__)


class Subject(NamedTuple):
    """What is compared: a figure of a resource in a zone, or with neither of those an attribute of the object."""

    field: str
    zone: str = ""
    resource: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, (self.zone, self.resource, self.field)))


class Difference(NamedTuple):
    """The two values of a subject."""

    ours: Value
    theirs: Value


def compare(ours: Topology, theirs: Topology) -> dict[Subject, Difference]:
    """All that a scheduler reads and that differs, however each updater spells it."""
    our_values, their_values = _values(ours), _values(theirs)
    pairs = {
        subject: Difference(our_values.get(subject), their_values.get(subject)) for subject in our_values | their_values
    }
    # Some updaters leave out a resource that a zone has none of, and others list it with zeros.
    return {subject: pair for subject, pair in pairs.items() if (pair.ours or 0) != (pair.theirs or 0)}


def _values(topology: Topology) -> dict[Subject, Value]:
    values: dict[Subject, Value] = {
        Subject(names.TOPOLOGY_POLICY): topology.policy,
        Subject(names.TOPOLOGY_SCOPE): topology.config.topology_scope if topology.config else None,
        Subject(names.FINGERPRINT): topology.fingerprint,
    }
    for zone in topology.zones:
        for resource, figures in zone.resources.items():
            for field, amount in zip(Figures._fields, figures, strict=True):
                values[Subject(field, zone.name, resource)] = _in_cpus(amount) if resource == names.CPU else amount
    return values


def _in_cpus(millicores: int) -> float:
    """Whole CPUs stay an int, so that the log has `5` and not `5.0`."""
    return millicores / 1000 if millicores % 1000 else millicores // 1000


class Trial(Collector):
    """Logs each difference when it begins, changes and ends, and exports those in the figures as metrics."""

    def __init__(self, registry: CollectorRegistry, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._differences: dict[Subject, Difference] | None = None  # None while there is nothing to compare with
        self._since: dict[Subject, float] = {}
        self._obstacle: str | None = None
        registry.register(self)

    def observe(self, ours: Mapping[str, Any], theirs: Mapping[str, Any] | None) -> None:
        """Takes the two objects whenever either has changed. `theirs` is None if the node has no object."""
        if theirs is None:
            self._cannot_compare("the node has no object; is the other updater running?")
            return
        try:
            differences = compare(parse_topology(ours), parse_topology(theirs))
        except ParseError as error:
            self._cannot_compare(f"the other updater's object cannot be read: {error}")
            return
        if differences != self._differences:
            self._log_changes(differences)
        self._differences, self._obstacle = differences, None

    def collect(self) -> Iterator[GaugeMetricFamily]:
        if self._differences is None:
            return
        yield GaugeMetricFamily(
            "nrt_trial_differences", "Figures and attributes that differ from the object's.", len(self._differences)
        )
        family = GaugeMetricFamily(
            "nrt_trial_excess",
            "The object's figure less the agent's, where they differ.",
            labels=["zone", "resource", "figure"],
        )
        for subject, (ours, theirs) in self._differences.items():
            if subject.zone:
                family.add_metric(
                    [subject.zone, subject.resource, subject.field], float(theirs or 0) - float(ours or 0)
                )
        yield family

    def _log_changes(self, differences: Mapping[Subject, Difference]) -> None:
        now, before = self._clock(), self._differences or {}
        for subject in before:
            if subject not in differences:
                seconds = round(now - self._since[subject], 1)
                logger.info("trial: agrees again", extra={"on": str(subject), "after_seconds": seconds})
        for subject, difference in differences.items():
            if before.get(subject) != difference:
                logger.info("trial: differs", extra={"on": str(subject), **difference._asdict()})
        if not differences:
            logger.info("trial: no difference")
        self._since = {subject: self._since[subject] if subject in before else now for subject in differences}

    def _cannot_compare(self, obstacle: str) -> None:
        if obstacle != self._obstacle:
            logger.warning("trial: cannot compare", extra={"reason": obstacle})
        self._differences, self._obstacle = None, obstacle
