"""Runs Helm on the chart, without a cluster."""

import json
import subprocess
import sys

import pytest
import yaml

from lab import tools
from lab.chart import CHART

LINUX_ONLY = pytest.mark.skipif(sys.platform != "linux", reason="the lab installs Helm only on Linux")


def helm(*words, values, version=tools.NEWEST, kubernetes=None, chart=CHART):
    """`version` chooses Helm. The chart is told that the cluster has that version too, or `kubernetes`."""
    command = [tools.install(version) / "helm", *words, chart, "--values=-", "--kube-version", kubernetes or version]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True, check=False)


def render(values, **options):
    """The objects, by kind and name."""
    result = helm("template", "nrt-operator", "--namespace=topology", values=values, **options)
    assert result.returncode == 0, result.stderr
    return {(body["kind"], body["metadata"]["name"]): body for body in yaml.safe_load_all(result.stdout) if body}


def refusal(values, **options):
    """Helm's error."""
    result = helm("template", values=values, **options)
    assert result.returncode != 0
    return result.stderr


def agent_pod(objects, name="nrt-operator-agent"):
    return objects["DaemonSet", name]["spec"]["template"]


def file_in(objects, config_map, name="config.yaml"):
    return yaml.safe_load(objects["ConfigMap", config_map]["data"][name])
