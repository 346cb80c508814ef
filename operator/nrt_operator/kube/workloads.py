"""Finds the pod or the workload that a user names, as in `deploy/web`."""

from typing import NamedTuple

from nrt_operator.core.cluster.manifests import Bundle, Template, read_bundle
from nrt_operator.core.cluster.pod_specs import parse_runtime_class, with_runtime_class
from nrt_operator.core.cluster.requests import count_pod
from nrt_operator.core.cluster.selection import parse_label_selector
from nrt_operator.core.values.errors import ApiError, ParseError, quote
from nrt_operator.kube.client import Body
from nrt_operator.kube.inventory import UNFINISHED, Inventory, not_found
from nrt_operator.kube.paths import pods_path, segment


class _Kind(NamedTuple):
    """A kind of object that `explain` takes by name."""

    name: str
    root: str
    short: str


_POD = _Kind("Pod", "/api/v1", "po")
_VIRTUAL_MACHINES = (_Kind("VirtualMachine", "", "vm"), _Kind("VirtualMachineInstance", "", "vmi"))
_KINDS = (
    _POD,
    _Kind("Deployment", "/apis/apps/v1", "deploy"),
    _Kind("StatefulSet", "/apis/apps/v1", "sts"),
    _Kind("DaemonSet", "/apis/apps/v1", "ds"),
    _Kind("ReplicaSet", "/apis/apps/v1", "rs"),
    _Kind("ReplicationController", "/api/v1", "rc"),
    _Kind("Job", "/apis/batch/v1", "job"),
    _Kind("CronJob", "/apis/batch/v1", "cj"),
    *_VIRTUAL_MACHINES,
)


def find_named(inventory: Inventory, reference: str) -> Template:
    """The pod of that name, or the workload `KIND/NAME`, with the kind spelt in any way that kubectl takes."""
    namespace = inventory.namespace
    spelling, slash, name = reference.partition("/")
    kind, name = (_kind(spelling), name) if slash else (_POD, reference)
    if kind is _POD:
        return Template(f"Pod {namespace}/{name}", inventory.pod(namespace, name))
    if kind in _VIRTUAL_MACHINES:
        launcher = _launcher(inventory, namespace, name)
        return Template(f"Pod {namespace}/{launcher['metadata']['name']}, the launcher of {kind.name} {name}", launcher)
    body = inventory.rest.get(f"{kind.root}/namespaces/{segment(namespace)}/{kind.name.lower()}s/{segment(name)}")
    if body is None:
        raise not_found(kind.name, name, namespace)
    title = f"{kind.name} {namespace}/{name}"
    (template,) = complete_templates(inventory, read_bundle([(title, [body])]))
    placed = [pod for pod in _own_pods(inventory, body) if "deletionTimestamp" not in pod["metadata"]]
    return template._replace(title=title, running=list(inventory.parsed(count_pod, placed)))


def complete_templates(inventory: Inventory, bundle: Bundle) -> list[Template]:
    """The bundle's templates, each with what its RuntimeClass adds. A class in the bundle replaces the cluster's."""
    classes, templates = dict(bundle.runtime_classes), []
    for template in bundle.templates:
        spec = template.body["spec"]
        if name := spec["runtimeClassName"]:
            if name not in classes:
                classes[name] = parse_runtime_class(inventory.runtime_class(name))
            spec = with_runtime_class(spec, classes[name])
        templates.append(template._replace(body=template.body | {"spec": spec}))
    for workload in bundle.skipped:
        inventory.warn(f"skipped {workload}")
    return templates


def _kind(spelling: str) -> _Kind:
    word = spelling.lower().partition(".")[0]  # As in `deployment.apps`
    for kind in _KINDS:
        if word.removesuffix("s") in (kind.name.lower(), kind.short.removesuffix("s")):
            return kind
    known = ", ".join(kind.short for kind in _KINDS)
    advice = "for others, pipe `kubectl get -o yaml` into -f -"
    raise ParseError(f"the kind {quote(spelling)} is none of {known}", flag_advice=advice)


def _own_pods(inventory: Inventory, workload: Body) -> list[Body]:
    """Those that have a node. A CronJob has no selector, and is explained for its next run."""
    if not (selector := workload["spec"].get("selector")):
        return []
    requirements = parse_label_selector(
        {"matchLabels": selector} if workload["kind"] == "ReplicationController" else selector
    )
    query = {"labelSelector": ",".join(map(str, requirements)), "fieldSelector": f"spec.nodeName!=,{UNFINISHED}"}
    return list(inventory.rest.items(pods_path(workload["metadata"]["namespace"]), query))


def _launcher(inventory: Inventory, namespace: str, name: str) -> Body:
    """The VM's newest launcher pod. Only it has the real requests, with KubeVirt's overhead and helpers."""
    launchers = [
        pod
        for pod in inventory.rest.items(pods_path(namespace), {"labelSelector": "kubevirt.io=virt-launcher"})
        if any(
            (owner["kind"], owner["name"]) == ("VirtualMachineInstance", name)
            for owner in pod["metadata"].get("ownerReferences") or ()
        )
    ]
    if not launchers:
        raise ApiError(
            f"the VM {name} has no virt-launcher pod in the namespace {namespace}; start it",
            404,
            flag_advice="or pass -n",
        )
    return max(launchers, key=lambda pod: pod["metadata"]["creationTimestamp"])
