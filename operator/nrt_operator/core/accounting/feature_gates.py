"""The kubelet's feature gates that admission depends on."""

from collections.abc import Mapping

POD_LEVEL_RESOURCES = "PodLevelResources"
POD_LEVEL_MANAGERS = "PodLevelResourceManagers"
NEWEST_KNOWN = (1, 37)  # A later kubelet may have other defaults.

_WHOLESALE = ("AllAlpha", "AllBeta")
RELEVANT_GATES = (POD_LEVEL_RESOURCES, POD_LEVEL_MANAGERS, *_WHOLESALE)


def confirmed_gates(configured: Mapping[str, bool], version: tuple[int, int] | None) -> dict[str, bool]:
    """Completes the gates that the kubelet's config sets with its version's defaults, where those are sure to apply."""
    gates = {}
    if version and version < (1, 36):
        gates[POD_LEVEL_MANAGERS] = False  # It has no such gate.
    if version and version <= NEWEST_KNOWN and configured.keys().isdisjoint(_WHOLESALE):
        gates = {POD_LEVEL_RESOURCES: version >= (1, 34), POD_LEVEL_MANAGERS: False}
    return gates | {name: on for name, on in configured.items() if name not in _WHOLESALE}
