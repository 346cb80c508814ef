"""Spares the work on device ids that a report repeats from the one before."""

from collections.abc import Callable, Collection, Hashable

from nrt_operator.core.accounting.device_set import DeviceSet


class DeviceMemo:
    """The sets that were made for the last report. The kubelet lists ids in random order, so order doesn't count."""

    def __init__(self) -> None:
        self._last: dict[Hashable, DeviceSet] = {}
        self._current: dict[Hashable, DeviceSet] = {}

    def begin_report(self) -> None:
        self._last, self._current = self._current, {}

    def get(self, entries: Collection[str | bytes], make: Callable[[], DeviceSet], place: Hashable = None) -> DeviceSet:
        """What `make` gave for the same entries in the same place last time, or else what it gives now."""
        key = place, len(entries), sum(map(hash, entries))  # 64 bits, under a key that is random for each process
        devices = self._current[key] = self._last.get(key) or make()
        return devices
