"""The paths of objects in the API."""

from urllib.parse import quote

from nrt_operator.core.values import errors


def segment(name: str) -> str:
    """Quotes a name as one part of a path. An empty one would ask for the whole list, and `..` for what is above it."""
    if name in ("", ".", "..") or "/" in name or "%" in name or not name.isprintable():
        raise errors.ParseError(f"{errors.quote(name)} is not the name of an object")
    return quote(name, safe="")


def pods_path(namespace: str) -> str:
    return f"/api/v1/namespaces/{segment(namespace)}/pods"


def pod_path(namespace: str, name: str) -> str:
    return f"{pods_path(namespace)}/{segment(name)}"
