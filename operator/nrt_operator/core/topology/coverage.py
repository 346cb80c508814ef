"""The `coveredPods` attribute: the pods whose every grant is already subtracted from the object's figures."""

import re
from collections.abc import Iterable

from xxhash import xxh64_hexdigest

from nrt_operator.core.values.errors import ParseError, quote

_PREFIX = "v1:"
TOKEN_DIGITS = 10
_TOKEN = re.compile(f"[0-9a-f]{{{TOKEN_DIGITS}}}")


def pod_token(uid: str) -> str:
    """Gives what stands for a pod in the object, from the UID as the kubelet knows it, which is `Pod.uid`."""
    return xxh64_hexdigest(uid.encode())[:TOKEN_DIGITS]


def encode_coverage(uids: Iterable[str]) -> str:
    return _PREFIX + "".join(sorted(map(pod_token, uids)))


def decode_coverage(text: str) -> frozenset[str]:
    tokens = _TOKEN.findall(text, len(_PREFIX))
    if text != _PREFIX + "".join(tokens):
        raise ParseError(f"coveredPods is {quote(text)}, which is damaged or of a later format; upgrade nrt")
    return frozenset(tokens)
