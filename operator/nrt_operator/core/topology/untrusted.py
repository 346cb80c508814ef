"""The object of a node whose figures can't be used for now."""

from nrt_operator.core.accounting.snapshot import Node
from nrt_operator.core.topology.devices import decode_devices, encode_devices
from nrt_operator.core.topology.document import attribute_pairs, own_metadata, published_attributes
from nrt_operator.core.topology.schema import Document, ZoneInfo
from nrt_operator.core.values import names


def mark_untrusted(last: Document, node: Node, reason: str) -> Document:
    """Our last object with the mark, and with nothing available. Raises ParseError if someone has damaged it.

    Readers that don't know the mark, such as the scheduler plugin and the extender of 0.2.0, then send no pinned pod.
    They evict none either: the plugin would need the placement attributes, and that extender heeds `endedPods`.
    """
    attributes = published_attributes(last) | {names.ENDED_PODS: names.HELD, names.UNTRUSTED: reason}
    attributes.pop(names.PLACEMENT_METADATA, None)
    for name, value in attributes.items():
        if name.startswith(names.DEVICES_PREFIX):
            attributes[name] = encode_devices(group._replace(free=0) for group in decode_devices(value))
        elif name == names.RESERVED_SIBLINGS:
            attributes[name] = f"{value.partition('/')[0]}/0"
    zones = list(map(_with_nothing_available, last.get("zones") or ()))
    annotations = {names.FREE_CPUS_ANNOTATION: ",".join("0" * len(zones))}
    if holders := (last["metadata"].get("annotations") or {}).get(names.HOLDERS_ANNOTATION):
        annotations[names.HOLDERS_ANNOTATION] = holders
    metadata = own_metadata(node, annotations)
    return {**last, "metadata": metadata, "attributes": attribute_pairs(attributes), "zones": zones}


def _with_nothing_available(zone: ZoneInfo) -> ZoneInfo:
    emptied = zone.copy()
    emptied["resources"] = [{**entry, "available": "0"} for entry in zone.get("resources") or ()]
    emptied["attributes"] = [pair for pair in zone.get("attributes") or () if pair["name"] != names.PLACEMENT_VECTOR]
    return emptied
