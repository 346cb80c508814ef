"""What the first release stored opens whole. Both files were written by it, and must never be made again."""

import json

from nrt_operator.core.accounting.capture import encode_capture
from nrt_operator.core.topology.document import published_config, published_resources
from nrt_operator.core.topology.holders import Holder, decode_holders
from nrt_operator.core.values.cpuset import parse_cpu_list as cpus
from nrt_operator.sources.capture_file import read_capture
from unit import DATA

OBJECT = json.loads((DATA / "capture-format-1.object.json").read_text())


def cut_to(value, model):
    """The value without the keys that the model lacks, at any depth."""
    if isinstance(model, dict):
        return {key: cut_to(value[key], part) for key, part in model.items()}
    if isinstance(model, list):
        return [cut_to(*pair) for pair in zip(value, model, strict=True)]
    return value


def test_nothing_in_its_capture_is_lost():
    path = DATA / "capture-format-1.json"
    stored = json.loads(path.read_text())
    assert cut_to(encode_capture(read_capture(path)), stored) == stored


def test_its_object_gives_its_config_resources_and_every_holder():
    config = published_config(OBJECT)
    assert (config.topology_policy, config.topology_scope, config.options_known) == (
        "single-numa-node",
        "container",
        False,
    )
    assert published_resources(OBJECT) == {"cpu", "memory", "hugepages-1Gi", "hugepages-2Mi", "example.com/gpu"}

    decoded = decode_holders(OBJECT["metadata"]["annotations"]["nrt-operator/holders"])
    assert (decoded.zone_cpus, decoded.reserved_cpus, decoded.pods_cut) == (
        (cpus("0-7,16-23"), cpus("8-15,24-31")),
        {0},
        0,
    )
    assert decoded.holders == (
        Holder("default", "router", "dataplane", cpus("1-2,16-18"), (0,), None, {}, ()),
        Holder("default", "router", "logs", cpus(""), (0,), None, {}, ()),
        Holder("default", "trainer", "download", cpus("8-13,24-29"), (), None, {}, ()),
        Holder("default", "trainer", "train", cpus("8-11,24-27"), (1,), None, {"example.com/gpu": {1: ("gpu3",)}}, ()),
    )
