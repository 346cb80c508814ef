"""Which parts of an object are the agent's, and how to take them from another writer."""

from nrt_operator.core.topology.schema import Document, OwnedPart
from nrt_operator.core.values import names

_FIELDS = ("zones", "attributes", "topologyPolicies")
# Ours, and those that the updaters before us leave behind
_ANNOTATIONS = (
    names.FREE_CPUS_ANNOTATION,
    names.HOLDERS_ANNOTATION,
    names.LEGACY_FINGERPRINT_ANNOTATION,
    "k8stopoawareschedwg/rte-update",
    "k8stopoawareschedwg/sleep-duration",
    "k8stopoawareschedwg/update-interval",
)


def owned_part(document: Document) -> OwnedPart:
    """Users' labels and annotations are not in it."""
    metadata = document["metadata"]
    labels, annotations = metadata.get("labels") or {}, metadata.get("annotations") or {}
    return {
        "metadata": {
            "labels": {names.MANAGED_BY_LABEL: labels.get(names.MANAGED_BY_LABEL)},
            "annotations": {name: annotations.get(name) for name in _ANNOTATIONS},
            "ownerReferences": metadata.get("ownerReferences"),
        },
        "zones": document.get("zones"),
        "attributes": document.get("attributes"),
        "topologyPolicies": document.get("topologyPolicies"),
    }


def takeover_patch(current: Document, desired: Document) -> OwnedPart | None:
    """A merge patch, if the object has something to remove. An apply removes only what its own manager set."""
    have, want = owned_part(current), owned_part(desired)
    have_meta, want_meta = have["metadata"], want["metadata"]
    if (
        any(have.get(name) is not None and want.get(name) is None for name in _FIELDS)
        or any(
            have_meta["annotations"][name] is not None and not want_meta["annotations"][name] for name in _ANNOTATIONS
        )
        or have_meta["ownerReferences"] not in (None, want_meta["ownerReferences"])
    ):
        want_meta["resourceVersion"] = current["metadata"]["resourceVersion"]
        return want
    return None


def last_other_manager(document: Document) -> str | None:
    """The other program that most likely wrote the object last. One that only removes fields leaves no name."""
    ours = (names.AGENT_FIELD_MANAGER, names.CONTROLLER_FIELD_MANAGER)
    others = [entry for entry in document["metadata"].get("managedFields") or () if entry.get("manager") not in ours]
    fields = {f"f:{name}" for name in _FIELDS}
    ranked = sorted(others, key=lambda entry: (bool(fields & set(entry.get("fieldsV1", ()))), entry.get("time", "")))
    return ranked[-1].get("manager") if ranked else None
