"""The Events that the operators write."""

from collections.abc import Mapping
from datetime import UTC, datetime

from nrt_operator.kube.client import Body
from nrt_operator.kube.paths import segment

MAX_MESSAGE = 1024


def events_path(namespace: str) -> str:
    return f"/api/v1/namespaces/{segment(namespace)}/events"


def event_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def warning(about: Mapping[str, str], reason: str, message: str, source: Mapping[str, str], when: float) -> Body:
    """Builds an Event of the type Warning, without its metadata. `about` has the object's kind, name and UID."""
    return {
        "involvedObject": {"apiVersion": "v1", **about},
        "type": "Warning",
        "reason": reason,
        "message": message[:MAX_MESSAGE],
        "source": source,
        "firstTimestamp": event_time(when),
        "lastTimestamp": event_time(when),
        "count": 1,
    }
