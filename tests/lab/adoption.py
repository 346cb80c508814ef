"""What the chart's `scheduler.adopt.enabled` runs, for a fleet, whose programs are processes and not pods."""

from concurrent.futures import ThreadPoolExecutor

from . import sandbox
from .chart import CHART
from .fleet import Fleet
from .pods import PODS, container, manifest
from .services import Controller, Scheduler
from .waiting import wait

NAME = "nrt-scheduler"
SLICES = "/apis/discovery.k8s.io/v1/namespaces/kube-system/endpointslices"


class Webhook(Controller):
    command = "webhook"


def start_adopting(fleet: Fleet) -> None:
    """Starts a second scheduler with the extender, and the webhook. Returns once new pods are sent to it."""
    cluster = fleet.cluster
    values = ("--set=scheduler.enabled=true", "--set=scheduler.adopt.enabled=true", "--namespace=kube-system")
    objects = cluster.run(
        "helm",
        "template",
        "nrt-operator",
        CHART,
        *values,
        f"--kube-version={cluster.control_plane.version}",
        "--show-only=templates/adopt.yaml",
    )
    cluster.run("kubectl", "create", "--filename=-", stdin=objects.stdout)
    endpoints = {
        "metadata": {"name": "adopt", "labels": {"kubernetes.io/service-name": "nrt-operator-adopt"}},
        "addressType": "IPv4",
        "endpoints": [{"addresses": [sandbox.NODE_ADDRESS]}],
        "ports": [{"name": "https", "port": 8443}],
    }
    cluster.api.create(SLICES, endpoints)
    Scheduler(cluster).start(extender=True, profiles=[{"schedulerName": NAME}])
    with ThreadPoolExecutor() as pool:  # Each waits until it is ready.
        list(pool.map(Controller.start, (Webhook(cluster, 8083), fleet.extender)))
    probe = manifest("probe", container("app", 1), nodeName=None)
    wait("adoption", lambda: cluster.api.create(f"{PODS}?dryRun=All", probe)["spec"]["schedulerName"] == NAME)


def stop_adopting(fleet: Fleet) -> None:
    fleet.cluster.run(
        "kubectl", "delete", "--namespace=kube-system", "mutatingwebhookconfigurations,services,endpointslices", "--all"
    )
