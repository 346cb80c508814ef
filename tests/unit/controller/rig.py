"""The controller's loops without their watches, on an API server that only stores pods, labels and Events."""

import asyncio
import json

from nrt_operator.controller.scale_up import ScaleUp
from nrt_operator.controller.settings import ControllerSettings
from nrt_operator.controller.stand_ins import StandIns
from nrt_operator.core.values.errors import ApiError
from nrt_operator.kube.client import format_timestamp
from nrt_operator.live.cluster_state import ClusterState
from nrt_operator.service.health import Health
from unit.bodies import node, occupied, pod

NO_ZONE = "0/1 nodes are available: 1 NUMA: no aligned room in the zones."


def waiting(name, cpus, complaint=NO_ZONE, priority=0, **spec):
    body = pod(name, cpus, priority=priority)
    body["spec"] |= spec
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": complaint}
    body["status"]["conditions"] = [condition]
    return body


def machine(name, left=(), right=(), created=0, labels=None, **attributes):
    """A Node, its object and its pods, which are given for each zone as bodies or as numbers of CPUs."""
    zones = [
        [pod(f"{name}-{index}-{place}", each) if isinstance(each, int) else each for place, each in enumerate(members)]
        for index, members in enumerate((left, right))
    ]
    body = node(name, created)
    body["metadata"]["labels"] = {"kubernetes.io/hostname": name} | (labels or {})
    return [body, *occupied(name, *zones, **attributes)]


def cache_for(cluster, body):
    return cluster.caches[2 if "zones" in body else 0 if "containers" in body.get("spec", ()) else 1]


def synced_cluster(cluster, bodies):
    for cache in cluster.caches:
        items = [body for body in bodies if cache_for(cluster, body) is cache]
        cache.read_page(json.dumps({"items": items}).encode(), first=True)
    return cluster


class Rig:
    def __init__(self, clock, *bodies, scale_up="cluster-autoscaler", **settings):
        self.clock, self.settings = clock, ControllerSettings(scale_up=scale_up, **settings)
        self.stored = {(body["metadata"]["name"], "zones" in body): body for body in bodies}
        self.events, self.patched, self.created, self.volumes = [], [], 0, {}
        self.restart()

    def restart(self):
        self.cluster, self.health = ClusterState(self.clock, self.clock), Health(self.clock)
        stand_ins = StandIns(self, self.cluster, "ours", self.settings)
        self._loop = ScaleUp(self, self.cluster, stand_ins, self.settings, self.health, self.clock)
        synced_cluster(self.cluster, list(self.stored.values()))

    def see(self, *bodies):
        for body in bodies:
            self.stored[body["metadata"]["name"], "zones" in body] = body
            cache_for(self.cluster, body).apply("MODIFIED", body)

    def remove(self, *bodies):
        for body in bodies:
            del self.stored[body["metadata"]["name"], "zones" in body]
            cache_for(self.cluster, body).apply("DELETED", body)

    def after(self, seconds):
        """Lets that time pass, with enough rounds on either side. Returns each stand-in's reason, by its pod."""
        for step in (0, 0, seconds, 0, 0):
            self.clock.now += step
            asyncio.run(self._loop.reconcile())
        return {name: body["status"]["conditions"][0]["reason"] for name, body in self.stand_ins.items()}

    @property
    def stand_ins(self):
        found = self.stored.items()
        return {name.removeprefix("stand-in-"): body for (name, _), body in found if name.startswith("stand-in-")}

    def requirements(self, name):
        """Of each term of the stand-in's node affinity."""
        required = self.stand_ins[name]["spec"]["affinity"]["nodeAffinity"]
        terms = required["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
        return [
            {each["key"]: (each["operator"], each["values"]) for each in term["matchExpressions"]} for term in terms
        ]

    async def request(self, method, path, body=None, kind=None):
        name, body = path.removesuffix("/status").rpartition("/")[2], json.loads(json.dumps(body))
        if method == "GET":
            if name not in self.volumes:
                raise ApiError("not found", 404)
            return self.volumes[name]
        if name == "events":
            self.events.append(body)
        elif method == "POST":
            self.created += 1
            made = {"namespace": "ours", "uid": f"s{self.created}", "creationTimestamp": format_timestamp(self.clock())}
            self.see(body | {"metadata": body["metadata"] | made, "status": {"phase": "Pending"}})
        elif method == "DELETE":
            self.remove(self.stored[name, False])
        else:
            self.patched.append(path)
            stored = self.stored[name, False]
            stored["metadata"]["labels"] |= body.get("metadata", {}).get("labels", {})
            stored["status"] |= body.get("status", {})
            self.see(stored)
        return {}
