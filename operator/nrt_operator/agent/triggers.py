"""Collects the reasons to look again. An event carries no data, so any number of them make one scan."""

import asyncio

from nrt_operator.service.loops import wait_for


class Triggers:
    """The work queue of the one object that an agent reconciles."""

    def __init__(self) -> None:
        self._fired = asyncio.Event()
        self._ask_kubelet = True

    def fire(self, *, ask_kubelet: bool) -> None:
        """`ask_kubelet` is for changes that neither the pods nor the state files show."""
        self._ask_kubelet |= ask_kubelet
        self._fired.set()

    async def wait(self, seconds: float | None) -> bool:
        """Waits for an event, for at most that long. Returns whether one came."""
        return await wait_for(self._fired, seconds)

    def take(self) -> bool:
        """Clears the events, and returns whether one of them needs the kubelet."""
        self._fired.clear()
        ask_kubelet, self._ask_kubelet = self._ask_kubelet, False
        return ask_kubelet
