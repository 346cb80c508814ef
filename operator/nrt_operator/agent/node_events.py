"""Reports what an administrator must fix as Events on the Node."""

import asyncio
import logging
import time

from nrt_operator.core.values.errors import ApiError, NrtError
from nrt_operator.core.values.names import AGENT_FIELD_MANAGER
from nrt_operator.kube.client import ApiServer
from nrt_operator.kube.events import events_path, warning
from nrt_operator.service.health import Health

REPEAT_SECONDS = 1800.0  # Events last an hour by default.
RETRY_SECONDS = 60.0

# By cause: the Event's reason, and how long the problem must last. A kubelet that restarts is back sooner than that.
_EVENTS = {
    "kubelet": ("KubeletUnavailable", 60),
    "kubelet_starting": ("KubeletUnavailable", 60),
    "kubelet_config": ("TopologyPolicyUnknown", 4),
    "state_file": ("TopologyEstimated", 4),
    "sysfs": ("TopologyUnreadable", 0),
    "inotify": ("TopologyPolled", 0),
    "rival": ("TopologyContested", 0),
}

logger = logging.getLogger(__name__)


class NodeEvents:
    """A loop that turns each lasting problem into an Event, and repeats it before that expires."""

    def __init__(self, api: ApiServer, health: Health, node_name: str) -> None:
        self._api, self._health, self._node_name = api, health, node_name
        self._quiet_until: dict[str, float] = {}

    async def run(self) -> None:
        while True:
            await self._health.wait_for_problem()
            for error, since, _ in list(self._health.problems.values()):
                reason, patience = _EVENTS.get(error.cause, (None, 0))
                if reason and time.monotonic() >= max(since + patience, self._quiet_until.get(reason, 0)):
                    sent = await self._send(reason, error)
                    self._quiet_until[reason] = time.monotonic() + (REPEAT_SECONDS if sent else RETRY_SECONDS)
            await asyncio.sleep(1)

    async def _send(self, reason: str, error: NrtError) -> bool:
        name = self._node_name
        # As with the kubelet's own Events, `kubectl describe node` finds it by the name in place of a UID.
        about, source = {"kind": "Node", "name": name, "uid": name}, {"component": AGENT_FIELD_MANAGER, "host": name}
        event = warning(about, reason, str(error), source, time.time())
        event["metadata"] = {"generateName": f"{name[:200].rstrip('.-')}-"}
        try:
            await self._api.request("POST", events_path("default"), event)
        except ApiError as failure:
            logger.warning("can't create an Event", extra={"error": str(failure)})
            return False
        return True
