"""Asks the API server which extended resources DRA serves."""

import asyncio
from contextlib import aclosing

from nrt_operator.core.values.errors import ApiError
from nrt_operator.kube.client import ApiServer
from nrt_operator.kube.login import Login

TIMEOUT = 1.0  # A scan waits for the answer.

_PATH = "/apis/resource.k8s.io/v1/deviceclasses?resourceVersion=0"


async def read_dra_resources(login: Login) -> frozenset[str] | None:
    """None if the server doesn't say: it is away, is older than 1.34, or refuses."""
    try:
        async with asyncio.timeout(TIMEOUT), aclosing(ApiServer(login)) as api:
            classes = (await api.request("GET", _PATH))["items"] or ()
    except (ApiError, TimeoutError):
        return None
    return frozenset(filter(None, (entry["spec"].get("extendedResourceName") for entry in classes)))
