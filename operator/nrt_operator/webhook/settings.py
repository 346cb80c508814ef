"""The webhook's settings."""

from dataclasses import dataclass

from nrt_operator.core.cluster.schedulers import OUR_DEFAULT_NAME
from nrt_operator.core.values import shape
from nrt_operator.service.settings import TEXT, Kind, ServiceSettings, number, setting


def _urls(value: object) -> tuple[str, ...]:
    return tuple(map(shape.text, shape.sequence(value)))


@dataclass(frozen=True)
class WebhookSettings(ServiceSettings):
    """Where the API server calls, and which scheduler gets the pods."""

    webhook_port: int = setting(number(1, 65535), 8443, "Serve the API server on this port, with TLS.")
    configuration: str = setting(
        TEXT, "zzzz-nrt-operator-adopt", "The MutatingWebhookConfiguration to put the certificate into."
    )
    scheduler_name: str = setting(TEXT, OUR_DEFAULT_NAME, "The scheduler that adopts the pods.")
    scheduler_probes: tuple[str, ...] = setting(
        Kind(None, _urls), [], "URLs that answer 200 while that scheduler works. While one doesn't, no pod is adopted."
    )
