"""The shape of a capture as this release writes it. A key under "Added later" is missing from the first captures."""

from typing import NotRequired, TypedDict


class NodeJson(TypedDict):
    name: str
    uid: str | None
    resources: list[str]
    # Added later
    deviceCapacity: dict[str, int]
    exhaustedDevices: list[str]
    kubeletVersion: list[int] | None


class NumaNodeJson(TypedDict):
    id: int
    cpus: str
    memory: dict[str, int]
    distances: dict[str, int]
    # Added later
    socket: int | None


class CoreJson(TypedDict):
    cpus: str


class MachineJson(TypedDict):
    threadsPerCore: int
    nodes: list[NumaNodeJson]
    # Added later
    siblings: list[CoreJson] | None


class ConfigJson(TypedDict):
    policy: str
    scope: str
    maxNumaNodes: int
    cpuOptions: dict[str, str]
    pinsCpus: bool
    pinsMemory: bool
    # Added later
    topologyOptions: dict[str, str]
    optionsKnown: bool
    scopeKnown: bool
    featureGates: dict[str, bool]


class BlockJson(TypedDict):
    resource: str
    size: int
    nodes: list[int]


class DeviceJson(TypedDict):
    resource: str
    id: str
    node: int | None


class GrantJson(TypedDict, total=False):
    cpus: str
    memory: list[BlockJson]
    devices: list[DeviceJson]
    claims: list[str]


class ListedJson(TypedDict):
    namespace: str
    name: str
    containers: dict[str, GrantJson]


class ReservedJson(TypedDict):
    node: int
    resource: str
    size: int


class LedgerJson(TypedDict):
    enabled: bool
    pods: dict[str, dict[str, GrantJson]]
    # Only in the memory manager's
    reserved: NotRequired[list[ReservedJson]]
    balanced: NotRequired[bool]
    # Added later
    cells: NotRequired[dict[str, list[int]]]


class StateJson(TypedDict):
    cpu: LedgerJson | None
    memory: LedgerJson | None
    devices: LedgerJson | None


class ContainerJson(TypedDict):
    name: str
    kind: str
    requests: dict[str, int]
    guaranteed: bool


class PodJson(TypedDict):
    namespace: str
    name: str
    uid: str
    phase: str
    guaranteed: bool
    admitted: bool
    podLevelResources: bool
    containers: list[ContainerJson]
    # Added later
    podLevelRequests: dict[str, int]
    static: bool
    terminating: bool


class Capture(TypedDict):
    kind: str
    format: int
    node: NodeJson
    machine: MachineJson
    kubeletConfig: ConfigJson | None
    kubeletJustStarted: bool
    allocatable: GrantJson
    listed: list[ListedJson]
    state: StateJson
    pods: list[PodJson]
    lastResources: list[str]
    # Added later
    lastDevices: GrantJson
    draResources: list[str]
    changingUids: list[str]
    kubeletPurges: bool | None
    pluginResources: list[str]
