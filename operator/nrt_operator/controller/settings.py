"""The controller's settings."""

from dataclasses import dataclass

from nrt_operator.service.settings import ServiceSettings, duration, setting


@dataclass(frozen=True)
class ControllerSettings(ServiceSettings):
    """How often the controller may wake the scheduler."""

    wake_period: float = setting(
        duration(at_least=0.1), "5s", "The least time between wake-ups. Match the scheduler's cacheResyncPeriodSeconds."
    )
