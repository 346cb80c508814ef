"""Builds clusters as the commands see them, and the templates to ask about."""

from dataclasses import replace

from nrt_operator.core.cluster.manifests import find_templates
from nrt_operator.core.cluster.nodes import parse_node
from nrt_operator.core.cluster.origins import parse_origin
from nrt_operator.core.cluster.requests import count_pod
from nrt_operator.core.planning.survey import Survey
from nrt_operator.core.topology.reading import parse_topology
from unit import bodies


def survey(*objects, pods=(), version=(1, 34), agents=None, **changes):
    """A node for each object, with those of the pods that are bound to it. `changes` has further fields of some."""
    topologies = {found.node: replace(found, ours=True) for found in map(parse_topology, objects)}
    counted, nodes = list(map(count_pod, pods)), []
    for name in topologies:
        fields = {"kubelet_version": version, "pods": [pod for pod in counted if pod.node == name]}
        nodes.append(replace(parse_node(bodies.node(name)), **fields | changes.get(name, {})))
    origins = {pod.name: parse_origin(body) for pod, body in zip(counted, pods, strict=True)}
    return Survey(nodes, topologies, agents, origins=origins)


def occupied(**nodes):
    """Nodes by name. Each is a list of zones, which give each pod's CPUs, or its CPUs and its priority."""

    def pod(name, cpus, priority=0):
        return bodies.pod(name, cpus, priority=priority)

    def members(zone):
        return [pod(name, *size) if isinstance(size, tuple) else pod(name, size) for name, size in zone.items()]

    built = [bodies.occupied(name, *map(members, zones)) for name, zones in nodes.items()]
    return survey(*(each[0] for each in built), pods=[pod for each in built for pod in each[1:]])


def template(*cpus, kind="Pod", gpus=0, **fields):
    spec = bodies.pod("new", *cpus, gpus=gpus)["spec"]
    spec = spec | fields if kind == "Pod" else {"template": {"spec": spec}} | fields
    return find_templates([{"kind": kind, "metadata": {"name": "new"}, "spec": spec}], "manifest")[0]
