"""The extender without its watches: a test feeds its caches, and sees what it sends to the API server."""

import json

from nrt_operator.extender.metrics import Metrics
from nrt_operator.extender.run import assemble
from nrt_operator.extender.settings import ExtenderSettings
from nrt_operator.live.cluster_state import ClusterState
from nrt_operator.service.health import Health
from unit.bodies import node


class Rig:
    def __init__(self, clock, **settings):
        self.cluster, self.health = ClusterState(clock, clock), Health(clock)
        self.metrics, self.sent, self.failure = Metrics(self.health.registry), [], None
        self.objects = {}  # What a GET finds, by the end of its path
        self.verbs, self.waker = assemble(self, self.cluster, ExtenderSettings(**settings), self.health, self.metrics)

    def sync(self, *bodies):
        """With a Node for each object that has none."""
        nodes = {body["metadata"]["name"]: node(body["metadata"]["name"]) for body in bodies if "zones" in body}
        nodes |= {body["metadata"]["name"]: body for body in bodies if self._cache(body).plural == "nodes"}
        for cache in self.cluster.caches:
            items = [*nodes.values()] if cache.plural == "nodes" else [b for b in bodies if self._cache(b) is cache]
            cache.read_page(json.dumps({"items": items}).encode(), first=True)
        self.cluster.set_agent_pools([])
        return self

    def see(self, body, kind="MODIFIED"):
        self._cache(body).apply(kind, body)

    async def filter(self, body, *nodes):
        """Each node's rejection, or None."""
        reply = await self.verbs.filter({"Pod": body, "NodeNames": list(nodes)})
        return dict.fromkeys(reply["NodeNames"]) | reply["FailedNodes"] | reply["FailedAndUnresolvableNodes"]

    async def bind(self, body, node):
        self.see(body)
        name = body["metadata"]["name"]
        await self.verbs.bind({"PodName": name, "PodNamespace": "ns", "PodUID": name, "Node": node})

    async def request(self, method, path, body=None, kind=None):
        if method == "GET":
            return self.objects.get(path.partition("?")[0].rpartition("/")[2], {})
        if self.failure:
            raise self.failure
        self.sent.append((method, path.partition("/ns/")[2].removeprefix("pods/").removesuffix("/binding")))
        return {}

    def _cache(self, body):
        return self.cluster.caches[2 if "zones" in body else 0 if "spec" in body else 1]
