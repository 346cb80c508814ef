"""An object's attributes are anyone's to write, so no text in one may crash those who read it."""

import contextlib

from hypothesis import given
from hypothesis import strategies as st

from nrt_operator.core.cluster.requests import count_pod
from nrt_operator.core.values.errors import ParseError
from unit.bodies import GPU, occupied, pod
from unit.damage import garbled
from unit.surveys import survey

ATTRIBUTES = {
    "cpuManagerPolicyOptions": "full-pcpus-only=true,align-by-socket=true",
    "topologyManagerPolicyOptions": "prefer-closest-numa-nodes=true,max-allowable-numa-nodes=16",
    "topologyManagerMaxNUMANodes": "16",
    "policyOptions": "known",
    "featureGates": "PodLevelResourceManagers=false",
    "reservedSiblings": "1/1",
    "excludedResources": "example.com/nic",
    f"devices/{GPU}": "0=2/2/2;1=2/2/2;0+1=0/0/0",
}
ZONE_ATTRIBUTES = {"memoryGroup": "node-0,node-1", "numaNodeId": "0", "socketId": "0"}


@given(st.sampled_from(["single-numa-node", "restricted"]), st.data())
def test_a_damaged_attribute_gives_an_answer_or_our_error(policy, data):
    body, *pods = occupied("n", [pod("a", 4)], [pod("b", 6)], policy=policy, **ATTRIBUTES)
    for zone in body["zones"]:
        zone["attributes"] = [{"name": name, "value": value} for name, value in ZONE_ATTRIBUTES.items()]
    attribute = data.draw(st.sampled_from(body["attributes"] + body["zones"][0]["attributes"]))
    attribute["value"] = data.draw(garbled(attribute["value"]))
    asked = count_pod(pod("new", 12, 2, gpus=1))

    with contextlib.suppress(ParseError):
        model = survey(body, pods=pods).models["n"]
        for each in (model, model.without(["ns/b"]), model.emptied()):
            assert (each.fit(asked).answer == "yes") == bool(each.with_pod(asked))
