"""Finds workloads in the cluster, by a name such as `deploy/web` or from a manifest, with their pods."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from nrt_operator.core.cluster.manifests import Bundle, Template, Troubles, read_bundle
from nrt_operator.core.cluster.origins import parse_origin
from nrt_operator.core.cluster.pod_specs import parse_runtime_class, with_priority, with_runtime_class
from nrt_operator.core.cluster.requests import CountedPod, count_pod
from nrt_operator.core.cluster.rollouts import is_kept_by_partition, is_same_template
from nrt_operator.core.cluster.selection import parse_label_selector
from nrt_operator.core.cluster.workload_kinds import api_group
from nrt_operator.core.values.errors import ApiError, ParseError, quote
from nrt_operator.kube.client import Body
from nrt_operator.kube.inventory import PODS, UNFINISHED, Inventory, not_found
from nrt_operator.kube.paths import pods_path, segment


class _Kind(NamedTuple):
    """A kind of object that `explain` takes by name."""

    name: str
    group: str
    short: str

    def path(self, namespace: str) -> str:
        root = f"/apis/{self.group}/v1" if self.group else "/api/v1"
        return f"{root}/namespaces/{segment(namespace)}/{self.name.lower()}s"


_POD, _REPLICA_SET = _Kind("Pod", "", "po"), _Kind("ReplicaSet", "apps", "rs")
_VIRTUAL_MACHINES = (
    _Kind("VirtualMachine", "kubevirt.io", "vm"),
    _Kind("VirtualMachineInstance", "kubevirt.io", "vmi"),
)
# A manifest for one of these that is in the cluster takes the place of what runs.
_UPDATABLE = (
    _Kind("Deployment", "apps", "deploy"),
    _Kind("StatefulSet", "apps", "sts"),
    _Kind("DaemonSet", "apps", "ds"),
    _REPLICA_SET,
    _Kind("ReplicationController", "", "rc"),
    _Kind("Job", "batch", "job"),
)
_KINDS = (_POD, *_UPDATABLE, _Kind("CronJob", "batch", "cj"), *_VIRTUAL_MACHINES)
_TAKEN_FOR_NEW = "workloads that run already are taken for new ones"
_DEPLOYMENT_REVISION = "deployment.kubernetes.io/revision"


def find_named(inventory: Inventory, reference: str) -> Template:
    """The pod of that name, or the workload `KIND/NAME`, with the kind spelt in any way that kubectl takes."""
    namespace = inventory.namespace
    spelling, slash, name = reference.partition("/")
    kind, name = (_kind(spelling), name) if slash else (_POD, reference)
    if kind is _POD:
        pod = inventory.pod(namespace, name)
        return Template(f"Pod {namespace}/{name}", pod, refusal_record=inventory.refusal_record(pod))
    if kind in _VIRTUAL_MACHINES:
        launcher = _launcher(inventory, namespace, name)
        return Template(f"Pod {namespace}/{launcher['metadata']['name']}, the launcher of {kind.name} {name}", launcher)
    body = inventory.rest.get(f"{kind.path(namespace)}/{segment(name)}")
    if body is None:
        raise not_found(kind.name, name, namespace)
    title = f"{kind.name} {namespace}/{name}"
    (template,) = complete_templates(inventory, read_bundle([(title, [body])]))
    return _with_own_pods(inventory, template._replace(title=title), body, changed=False)


def with_live_pods(inventory: Inventory, templates: Sequence[Template]) -> list[Template]:
    """The templates of a manifest. One whose workload is in the cluster gets its pods, as if it had been applied."""
    present: dict[str, set[str]] = {}  # The names in each list

    def applied(template: Template) -> Template:
        written = template.workload or {}
        metadata, group = written.get("metadata") or {}, api_group(written)
        namespace = str(metadata.get("namespace") or inventory.namespace)
        if template.own_pods:
            return template._replace(old=_bound_pods(inventory, namespace, template.own_pods))
        kinds = (kind for kind in _UPDATABLE if kind.name == written["kind"] and group in (kind.group, None))
        if not (kind := next(kinds, None)) or not isinstance(name := metadata.get("name"), str):
            return template
        path = kind.path(namespace)
        if path not in present:
            present[path] = inventory.names(path, _TAKEN_FOR_NEW)
        if not (name in present[path] and (stored := inventory.rest.get(f"{path}/{segment(name)}"))):
            return template
        spec = stored["spec"] | {key: value for key, value in written["spec"].items() if value}
        if written["spec"].get("replicas") is None and "replicas" in spec:  # An autoscaler may have set it.
            template = template._replace(replicas=spec["replicas"])
        replaces_pods = kind.name not in ("ReplicaSet", "ReplicationController")
        changed = replaces_pods and not is_same_template(spec["template"], stored["spec"]["template"])
        return _with_own_pods(inventory, template._replace(workload=stored | {"spec": spec}), stored, changed=changed)

    return list(map(applied, templates))


def evicted_pods(inventory: Inventory, nodes: Sequence[str]) -> Iterator[Body]:
    """The pods that a drain of the nodes would evict. It takes the right to list all pods."""
    for node in dict.fromkeys(nodes):
        inventory.node(node)
        for body in inventory.rest.items(PODS, {"fieldSelector": f"spec.nodeName={node},{UNFINISHED}"}):
            if not (counted := count_pod(body)).tied_to_node and "deletionTimestamp" not in body["metadata"]:
                if not parse_origin(body).workload:
                    inventory.warn(f"{counted.name} has no controller, so nothing would create it again")
                yield body


def complete_templates(inventory: Inventory, bundle: Bundle) -> list[Template]:
    """The bundle's templates, each with what its classes add. A class in the bundle replaces the cluster's."""
    classes, templates = dict(bundle.runtime_classes), []
    for template in bundle.templates:
        spec = template.spec
        if name := spec["runtimeClassName"]:
            if name not in classes:
                classes[name] = parse_runtime_class(inventory.runtime_class(name))
            spec = with_runtime_class(spec, classes[name])
        templates.append(template.with_spec(with_priority(spec, bundle.priority_classes)))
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


def _bound_pods(inventory: Inventory, namespace: str, selector: str) -> list[CountedPod]:
    query = {"labelSelector": selector, "fieldSelector": f"spec.nodeName!=,{UNFINISHED}"}
    return inventory.optional(count_pod, pods_path(namespace), _TAKEN_FOR_NEW, query) or []


def _with_own_pods(inventory: Inventory, template: Template, workload: Body, *, changed: bool) -> Template:
    """Sorts the workload's pods into the template's own and the old ones. If it has `changed`, they are all old."""
    if not (selector := workload["spec"].get("selector")):  # A CronJob is explained for its next run.
        return template
    labels = {"matchLabels": selector} if workload["kind"] == "ReplicationController" else selector
    query = {"labelSelector": ",".join(map(str, parse_label_selector(labels)))}
    revision = None if changed else _revision(inventory, workload, query)
    running, old, failed, waiting = list[CountedPod](), list[CountedPod](), [], []
    for body in inventory.rest.items(pods_path(workload["metadata"]["namespace"]), query):
        labels = body["metadata"].get("labels") or {}
        current = not changed and (revision is None or labels.get(revision[0], revision[1]) == revision[1])
        if workload["kind"] == "StatefulSet" and template.workload:
            current |= is_kept_by_partition(template.workload["spec"], body["metadata"]["name"])
        for pod in () if "deletionTimestamp" in body["metadata"] else inventory.parsed(count_pod, [body]):
            if pod.node and not pod.pod.finished:
                (running if current else old).append(pod)
            elif current and pod.failure:
                failed.append(pod)
            elif current and not pod.pod.finished:
                waiting.append(body)
    troubles = Troubles(waiting, failed, None if changed else _reported_trouble(workload))
    return template._replace(running=running, old=old, troubles=troubles)


def _revision(inventory: Inventory, workload: Body, query: Mapping[str, str]) -> tuple[str, str] | None:
    """The label and the value that the pods of the workload's present template have, if its kind has revisions."""
    metadata = workload["metadata"]
    annotations, label, value = metadata.get("annotations") or {}, "", None
    if workload["kind"] == "StatefulSet":
        label, value = "controller-revision-hash", (workload.get("status") or {}).get("updateRevision")
    elif workload["kind"] == "DaemonSet":
        label, value = "pod-template-generation", annotations.get("deprecated.daemonset.template.generation")
    elif workload["kind"] == "Deployment" and _DEPLOYMENT_REVISION in annotations:
        path, lack = _REPLICA_SET.path(metadata["namespace"]), "a rollout that is under way isn't seen"
        for each in inventory.optional(lambda body: body["metadata"], path, lack, query) or ():
            if (each.get("annotations") or {}).get(_DEPLOYMENT_REVISION) == annotations[_DEPLOYMENT_REVISION]:
                label, value = "pod-template-hash", each["labels"].get("pod-template-hash")
    return (label, value) if value else None


def _reported_trouble(workload: Mapping[str, Any]) -> str | None:
    for condition in (workload.get("status") or {}).get("conditions") or ():
        if (condition["type"], condition["status"]) in (("ReplicaFailure", "True"), ("Progressing", "False")):
            return f"its controller reports {condition.get('reason')}: {condition.get('message')}"
    return None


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
