"""Asks the API server what a pod's token may do."""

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
