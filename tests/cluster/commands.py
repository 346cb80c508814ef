"""Runs `nrt` in the test's own process, which spares each call a second of imports."""

import json

from click.testing import CliRunner

from lab.pods import manifest
from nrt_operator.cli.main import main
from nrt_operator.core.values.names import AGENT_POD_SELECTOR


def nrt(cluster, *words, stdin=None, code=0):
    """The result, after checking that the exit code is `code` or one of them."""
    environment = {"KUBECONFIG": str(cluster.control_plane.kubeconfig), "COLUMNS": "80"}
    result = CliRunner().invoke(main, list(map(str, words)), stdin, environment, catch_exceptions=False)
    assert result.exit_code in (code if isinstance(code, tuple) else (code,)), result.output
    return result


def items(cluster, *words, **options):
    return json.loads(nrt(cluster, *words, "-o", "json", **options).stdout)["items"]


def prose(cluster, *words, **options):
    """The output for people, with its line breaks and padding taken out."""
    text = nrt(cluster, *words, **options).stdout
    assert max(map(len, text.splitlines())) <= 80, text
    return " ".join(text.split())


def verdict(cluster, pod, *flags):
    """What `explain` says of the manifest on the cluster's only node."""
    (explanation,) = items(cluster, "explain", "-f", "-", *flags, stdin=json.dumps(pod), code=(0, 1))
    (node,) = explanation["nodes"]
    return node


def agent_pod(node, **spec):
    """A pod with the labels of the chart's agents."""
    pod = manifest(f"agent-{node}", {"name": "agent", "image": "app"}, **{"nodeName": node} | spec)
    pod["metadata"]["labels"] = dict(label.split("=") for label in AGENT_POD_SELECTOR.split(","))
    return pod
