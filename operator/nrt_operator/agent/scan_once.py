"""One scan of the live node, with plain requests in place of watches."""

import asyncio
import time
from contextlib import aclosing
from http import HTTPStatus
from typing import cast

from nrt_operator.agent.own_node import missing_node, parse_own_node
from nrt_operator.agent.scanner import Scan, Scanner
from nrt_operator.agent.settings import AgentSettings
from nrt_operator.core.accounting.pods import parse_pod
from nrt_operator.core.topology.schema import Document
from nrt_operator.core.values.names import TOPOLOGIES_PATH
from nrt_operator.kube.client import ApiServer, Body, ignoring
from nrt_operator.kube.login import log_in
from nrt_operator.sources.podresources import kubelet_start_time

STARTING_SECONDS = 5.0


async def scan_once(settings: AgentSettings) -> Scan:
    """Gives a kubelet that has just started a few seconds to finish."""
    kubelet_start_time(settings.socket)  # Away from a node, this is the error that helps most.
    name, login = settings.require_node_name(), log_in(settings.kubeconfig)
    async with aclosing(ApiServer(login)) as api:
        node = await _get_if_there(api, f"/api/v1/nodes/{name}")
        if node is None:
            raise missing_node(name)
        published = cast(Document | None, await _get_if_there(api, f"{TOPOLOGIES_PATH}/{name}"))
        pods = await api.request("GET", f"/api/v1/pods?fieldSelector=spec.nodeName={name}&resourceVersion=0")
    scanner, deadline = Scanner(settings, login), time.monotonic() + STARTING_SECONDS
    own_node, own_pods = parse_own_node(node, settings.node_address), [parse_pod(pod) for pod in pods["items"] or ()]
    while True:
        scan = await scanner.scan(own_node, own_pods, published)
        if not scan.starting or time.monotonic() > deadline:
            return scan
        await asyncio.sleep(0.25)


async def _get_if_there(api: ApiServer, path: str) -> Body | None:
    with ignoring(HTTPStatus.NOT_FOUND):
        return await api.request("GET", path)
    return None
