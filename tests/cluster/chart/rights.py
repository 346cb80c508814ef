"""Asks the API server what a pod's token may do."""

import re
import urllib.error

WOKEN = {"metadata": {"annotations": {"nrt-operator/woken-at": "2026-01-01T00:00:00Z"}}}


def token(process):
    return (process.root / "var/run/secrets/kubernetes.io/serviceaccount/token").read_text()


def refusal(method, path, *body):
    """Why the request is forbidden, or "" if it is not. Nothing is stored either way."""
    try:
        method(f"{path}?dryRun=All", *body)
    except urllib.error.HTTPError as error:
        if error.code != 403:
            raise
        return error.msg
    return ""


def unused_rights(cluster, namespace, name):
    """Each resource and verb that the roles of that name grant, and that the account of that name has not asked for."""
    group = "/apis/rbac.authorization.k8s.io/v1"
    roles = map(cluster.api.get, (f"{group}/clusterroles/{name}", f"{group}/namespaces/{namespace}/roles/{name}"))
    rules = [rule for role in roles for rule in role["rules"]]
    unused = {(resource, verb) for rule in rules for resource in rule["resources"] for verb in rule["verbs"]}
    for request in cluster.control_plane.requests(f"system:serviceaccount:{namespace}:{name}"):
        if "dryRun" in request.uri:  # From `refusal`
            continue
        path = re.sub(r"^/(api|apis/[^/]+)/[^/]+/(namespaces/[^/]+/)?|\?.*", "", request.uri)
        resource = "/".join(path.split("/")[::2])  # Without the object's name
        # Whoever may list and watch can read all that a get would show.
        verbs = ("get", "list", "watch") if request.verb == "watch" else (request.verb,)
        unused -= {(resource, verb) for verb in verbs}
    return unused


def empty_object(name):
    return {
        "apiVersion": "topology.node.k8s.io/v1alpha2",
        "kind": "NodeResourceTopology",
        "metadata": {"name": name, "labels": {"rack": "a"}, "annotations": {"note": "a"}},
        "attributes": [{"name": "topologyManagerPolicy", "value": "none"}],
        "topologyPolicies": ["None"],
        "zones": [],
    }


def event_about(kind, name):
    return {"metadata": {"generateName": "test-"}, "involvedObject": {"apiVersion": "v1", "kind": kind, "name": name}}
