"""The shape of a NodeResourceTopology as JSON. A key that the CRD or another writer may leave out is not required."""

from collections.abc import Mapping
from typing import NotRequired, TypedDict


class Attribute(TypedDict):
    name: str
    value: str


class Cost(TypedDict):
    name: str
    value: int


class ResourceInfo(TypedDict):
    name: str
    capacity: str
    allocatable: str
    available: str


class ZoneInfo(TypedDict):
    name: str
    type: str
    attributes: NotRequired[list[Attribute]]
    costs: NotRequired[list[Cost]]
    resources: NotRequired[list[ResourceInfo]]


class OwnerReference(TypedDict):
    apiVersion: str
    kind: str
    name: str
    uid: str


class ManagedFields(TypedDict, total=False):
    manager: str
    time: str
    fieldsV1: Mapping[str, object]


class Metadata(TypedDict):
    name: str
    labels: NotRequired[dict[str, str]]
    annotations: NotRequired[dict[str, str]]
    ownerReferences: NotRequired[list[OwnerReference]]
    # The API server adds these.
    uid: NotRequired[str]
    resourceVersion: NotRequired[str]
    generation: NotRequired[int]
    creationTimestamp: NotRequired[str]
    managedFields: NotRequired[list[ManagedFields]]


class Document(TypedDict):
    """A NodeResourceTopology."""

    apiVersion: str
    kind: str
    metadata: Metadata
    attributes: NotRequired[list[Attribute]]
    zones: list[ZoneInfo]
    topologyPolicies: NotRequired[list[str]]


class OwnedMetadata(TypedDict):
    labels: dict[str, str | None]
    annotations: dict[str, str | None]
    ownerReferences: list[OwnerReference] | None
    resourceVersion: NotRequired[str]


class OwnedPart(TypedDict):
    """The parts of an object that are the agent's, with None for what is absent. It is also a merge patch."""

    metadata: OwnedMetadata
    zones: list[ZoneInfo] | None
    attributes: list[Attribute] | None
    topologyPolicies: list[str] | None
