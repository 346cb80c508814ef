"""The shapes that an administrator names in the controller's config."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from nrt_operator.core.cluster.manifests import template_of_limits
from nrt_operator.core.cluster.requests import CountedPod
from nrt_operator.core.cluster.selection import Selection, parse_selection
from nrt_operator.core.values import shape
from nrt_operator.core.values.errors import ParseError, quote

MAX_SHAPES = 32
_KEYS = ("resources", "nodeSelector", "tolerations")


class NamedShape(NamedTuple):
    """A pod of one container, as `nrt capacity` makes it from its flags."""

    pod: CountedPod
    selection: Selection
    resources: tuple[str, ...]  # Those that the administrator named


def parse_shapes(value: object) -> Mapping[str, NamedShape]:
    if len(given := shape.mapping(value)) > MAX_SHAPES:
        raise ParseError(f"expected at most {MAX_SHAPES} shapes, found {len(given)}")
    shapes = {}
    for name, fields in given.items():
        try:
            shapes[shape.text(str(name))] = _parse_shape(shape.mapping(fields))
        except ParseError as error:
            raise ParseError(f"{quote(name)}: {error}") from error
    return shapes


def _parse_shape(fields: Mapping[str, Any]) -> NamedShape:
    if unknown := [key for key in fields if key not in _KEYS]:
        raise ParseError(f"unknown key {quote(unknown[0])}; a shape takes {', '.join(_KEYS)}")
    resources = shape.mapping(fields.get("resources"))
    return NamedShape(template_of_limits(resources).counted(), parse_selection(fields), tuple(resources))
