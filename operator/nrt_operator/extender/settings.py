"""The extender's settings."""

from dataclasses import dataclass
from typing import NamedTuple

from nrt_operator.core.values.errors import ParseError, quote
from nrt_operator.service.settings import SWITCH, Kind, ServiceSettings, choice, duration, number, setting


class Address(NamedTuple):
    """Where a server listens."""

    host: str
    port: int


def _address(value: object) -> Address:
    """The host can't be left out, as Go programs allow, because that would open the bind verb to the network."""
    host, _, port = str(value).rpartition(":")
    if not host:
        raise ParseError(f"expected a host and a port such as 127.0.0.1:8888, found {quote(value)}")
    return Address(host.strip("[]"), number(1, 65535).parse(port))


@dataclass(frozen=True)
class ExtenderSettings(ServiceSettings):
    """Where the scheduler calls, and how the extender chooses."""

    listen: Address = setting(
        Kind("HOST:PORT", _address),
        "127.0.0.1:8888",
        "Serve the scheduler here. Whoever can reach it can place any pod on any node.",
    )
    strategy: str = setting(
        choice("pack", "spread"), "pack", "Prefer the node where a pod strands the least, or the emptiest zones."
    )
    undecided: str = setting(
        choice("reject", "pass"), "reject", "What to do with a node when its object doesn't tell if the pod would fit."
    )
    preempt: bool = setting(
        SWITCH, True, "Preempt pods of lower priority where only the zones that they hold keep a pod out."
    )
    agent_grace: float = setting(
        duration(), "60s", "How long a ready node that no agent is meant for is held back. Then it takes any pod."
    )
