"""Notices what no file and no watch tells in time: the end of the kubelet, and the end of a device plugin."""

import asyncio
from contextlib import suppress

from nrt_operator.agent.triggers import Triggers
from nrt_operator.core.values.errors import KubeletError
from nrt_operator.sources.podresources import PodResources

RECONNECT_SECONDS = 0.25
PLUGIN_POLL_SECONDS = 0.5
POLLED_BYTES_PER_SECOND = 2 * 2**20  # Large replies are work for the kubelet, and are asked for less often.


async def follow_kubelet(kubelet: PodResources, triggers: Triggers) -> None:
    """Fires when the kubelet ends. The kernel closes its connections at that moment."""
    while True:
        with suppress(OSError):  # The scans tell why it can't be reached.
            await kubelet.wait_until_closed()
            triggers.fire(ask_kubelet=True)
        await asyncio.sleep(RECONNECT_SECONDS)


async def follow_plugins(kubelet: PodResources, triggers: Triggers) -> None:
    """Fires when a plugin has gone. The kubelet writes no file then, so a node with devices is polled."""
    while True:
        await asyncio.sleep(max(PLUGIN_POLL_SECONDS, (kubelet.totals_bytes or 0) / POLLED_BYTES_PER_SECOND))
        try:
            changed = bool(kubelet.totals_bytes) and await kubelet.have_devices_changed()
        except KubeletError:
            changed = True  # The scan tells what is wrong.
        if changed:
            triggers.fire(ask_kubelet=True)
