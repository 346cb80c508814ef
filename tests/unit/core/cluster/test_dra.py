"""How many of a DRA driver's devices are free, and when that can't be counted."""

import pytest

from nrt_operator.core.cluster.dra import devices_by_node, parse_claim, parse_device_class, parse_slice

DRIVER, RESOURCE = "gpu.example.com", "example.com/gpu"
BY_DRIVER = f'device.driver == "{DRIVER}"'


def gpu(name, kind="whole", **fields):
    return {"name": name, "attributes": {"type": {"string": kind}}} | fields


def pool(*devices, generation=1, node="n"):
    spec = {"driver": DRIVER, "nodeName": node, "pool": {"name": "p", "generation": generation}, "devices": devices}
    return parse_slice({"spec": spec})


def claim(device, **fields):
    results = [{"driver": DRIVER, "pool": "p", "device": device} | fields]
    status = {"allocation": {"devices": {"results": results}}}
    return parse_claim({"metadata": {"namespace": "ns", "name": "claim"}, "status": status})


def room(*slices, uses=(), expression=BY_DRIVER, resource=RESOURCE, claims_known=True):
    spec = {"extendedResourceName": RESOURCE, "selectors": [{"cel": {"expression": expression}}]}
    classes = [parse_device_class({"metadata": {"name": "gpus"}, "spec": spec})]
    return devices_by_node(slices, uses, classes, claims_known)["n"].room_for(resource)


TWO = pool(gpu("a"), gpu("b", "part"))


@pytest.mark.parametrize(
    ("found", "least_and_most"),
    [
        pytest.param(room(TWO), (2, 2), id="free"),
        pytest.param(room(TWO, resource="deviceclass.resource.kubernetes.io/gpus"), (2, 2), id="by-the-class's-name"),
        pytest.param(room(TWO, resource="example.com/nic"), None, id="not-served"),
        pytest.param(room(TWO, uses=claim("a")), (1, 1), id="claimed"),
        pytest.param(room(TWO, uses=claim("a", adminAccess=True)), (2, 2), id="admin-access"),
        pytest.param(room(TWO, pool(gpu("c"), generation=2)), (1, 1), id="newer-generation"),
        pytest.param(
            room(TWO, expression=f"{BY_DRIVER} && device.attributes['{DRIVER}'].type == 'part'"), (1, 1), id="selected"
        ),
        pytest.param(room(TWO, expression=f"{BY_DRIVER} || true"), (0, 2), id="selector-not-read"),
        pytest.param(room(TWO, claims_known=False), (0, 2), id="claims-not-read"),
        pytest.param(room(pool(gpu("a"), gpu("b", taints=[{"key": "hot"}]))), (1, 2), id="tainted"),
        pytest.param(room(pool(gpu("a"), node=None)), (0, 1), id="on-the-network"),
    ],
)
def test_room_for_an_extended_resource(found, least_and_most):
    assert found == least_and_most
