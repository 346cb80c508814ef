"""What `nrt_operator.api` promises. After a deliberate addition, run this file to write the signatures again."""

import dataclasses
import inspect
import re
import typing

import pytest

from nrt_operator import api
from unit import DATA

SIGNATURES = DATA / "api-signatures.txt"
CLASSES = [value for value in map(vars(api).get, api.__all__) if inspect.isclass(value)]
RESULTS = [cls for cls in CLASSES if not issubclass(cls, Exception) and cls not in (api.Cluster, api.Manifests)]


def members(cls):
    """The public methods and properties, as functions by name."""
    found = {name: getattr(value, "fget", value) for name, value in vars(cls).items() if not name.startswith("_")}
    return {name: value for name, value in found.items() if inspect.isfunction(value)}


def signatures():
    for name in sorted(api.__all__):
        if inspect.isfunction(value := getattr(api, name)):
            yield f"{name}{inspect.signature(value)}"
        elif value in CLASSES:
            yield f"{name}{inspect.signature(value) if value in (*RESULTS, api.Manifests) else ''}"
            yield from (f"    .{key}{inspect.signature(member)}" for key, member in members(value).items())


def listing():
    return re.sub(r"\b(?:[a-z_]+\.)+(?=[A-Z])", "", "\n".join(signatures())) + "\n"  # Without the modules' names


def classes_in(annotation):
    if inspect.isclass(annotation) and annotation.__module__.startswith("nrt_operator"):
        yield annotation
    for part in annotation if isinstance(annotation, list) else typing.get_args(annotation):
        yield from classes_in(part)


def test_the_signatures_are_those_that_were_promised():
    assert listing() == SIGNATURES.read_text()


def test_only_the_interfaces_own_classes_can_be_reached():
    typed = [*RESULTS, api.connect, api.scan, *(member for cls in CLASSES for member in members(cls).values())]
    reachable = {cls for each in typed for hint in typing.get_type_hints(each).values() for cls in classes_in(hint)}

    assert reachable == {*RESULTS, api.Cluster, api.Manifests}
    assert all(cls.__module__.startswith("nrt_operator.api.") for cls in reachable)


@pytest.mark.parametrize("cls", RESULTS, ids=lambda cls: cls.__name__)
def test_a_result_is_frozen(cls):
    assert cls.__dataclass_params__.frozen if dataclasses.is_dataclass(cls) else issubclass(cls, tuple)


@pytest.mark.parametrize("manifest", [7, None, "pod.yaml", [], [3], {"kind": "Pod"}])
def test_what_is_no_manifest_gives_our_error(manifest):
    with pytest.raises(api.ParseError):
        api.Manifests(manifest)


if __name__ == "__main__":
    SIGNATURES.write_text(listing())
