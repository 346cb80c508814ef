"""The controller's settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from nrt_operator.service.settings import TEXT, Kind, ServiceSettings, choice, duration, number, setting

if TYPE_CHECKING:
    from nrt_operator.controller.named_shapes import NamedShape


def _shapes(value: object) -> Mapping[str, "NamedShape"]:
    from nrt_operator.controller.named_shapes import parse_shapes  # It loads the node model, which most don't need.

    return parse_shapes(value)


@dataclass(frozen=True)
class ControllerSettings(ServiceSettings):
    """How often the controller may wake the scheduler, whether it asks for nodes, and what room it measures."""

    wake_period: float = setting(
        duration(at_least=0.1), "5s", "The least time between wake-ups. Match the scheduler's cacheResyncPeriodSeconds."
    )
    scale_up: str = setting(
        choice("none", "cluster-autoscaler", "karpenter"), "none", "Ask this autoscaler for a node that a pod needs."
    )
    scale_up_after: float = setting(
        duration(at_least=1), "10s", "How long a pod waits for a zone before a node is asked for."
    )
    max_stand_ins: int = setting(number(1, 1000), 16, "The most pods for which nodes are asked at one time.")
    stand_in_owner: str | None = setting(
        TEXT, None, "A ConfigMap in the controller's namespace. Stand-ins are deleted with it. The chart sets this."
    )
    shapes: Mapping[str, "NamedShape"] | None = setting(
        Kind(None, _shapes), None, "Pods by name, for metrics of how many more fit and how much is stranded."
    )
