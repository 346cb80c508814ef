"""Finds the workloads in manifests."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from nrt_operator.core.cluster.manifest_limits import require_within_limits
from nrt_operator.core.cluster.pod_specs import (
    PriorityClass,
    checked_mapping,
    checked_quantities,
    complete_pod,
    parse_priority_class,
    parse_runtime_class,
)
from nrt_operator.core.cluster.requests import CountedPod, Version, count_pod
from nrt_operator.core.cluster.rollouts import NO_ROLLOUT, Rollout, plan_rollout
from nrt_operator.core.cluster.schedulers import Schedulers
from nrt_operator.core.cluster.workload_kinds import (
    KUBEVIRT_KINDS,
    PodGroup,
    api_group,
    find_pod_specs,
    known_pod_groups,
    may_run_pods,
    own_pods_selector,
)
from nrt_operator.core.topology.refusal_record import RefusalRecord
from nrt_operator.core.values.errors import ParseError
from nrt_operator.core.values.names import CPU, MEMORY, is_memory

_Document = Mapping[str, Any]

_DEFAULTS_POD_LIMITS_FROM = (1, 37)
_LONGEST_NAME = 253
# A pod is pinned only if it has both. These are too small to change a count.
_TOKEN_AMOUNTS: dict[str, object] = {CPU: "1m", MEMORY: "1Mi"}
# AddOrUpdateDaemonPodTolerations in pkg/controller/daemon/util/daemonset_util.go
_DAEMONS_TOLERATE = [
    {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": effect}
    for effect, keys in (
        ("NoExecute", ("not-ready", "unreachable")),
        ("NoSchedule", ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")),
    )
    for key in keys
]


class Troubles(NamedTuple):
    """The signs that a workload's new pods don't start."""

    waiting: Sequence[_Document] = ()  # Its pods that have no node
    failed: Sequence[CountedPod] = ()
    reported: str | None = None  # What its controller says


class Template(NamedTuple):
    """A pod to explain, or the pattern of a workload's pods."""

    title: str  # Such as `Deployment web`
    body: dict[str, Any]  # A Pod. From a manifest, it has only what bears on where it runs.
    replicas: int | None = None  # None for a single pod, for a DaemonSet, and if the number isn't known
    per_node: bool = False  # It is a DaemonSet's.
    guaranteed_by_newer_defaults: bool = False
    replicas_known: bool = True  # False for a kind whose controller we don't know
    workload: _Document | None = None  # The object that it was found in
    own_pods: str | None = None  # A selector of its pods, for a custom kind that tells one
    # The rest is for what is in the cluster.
    running: Sequence[CountedPod] = ()  # The workload's pods that have a node, and are of this template
    old: Sequence[CountedPod] = ()  # Those of earlier templates
    troubles: Troubles = Troubles()
    queued: bool = False  # It stands for pods that wait for a node.
    refusal_record: RefusalRecord | None = None  # For a pod that a kubelet refused, if its agent left one

    @property
    def spec(self) -> _Document:
        spec: _Document = self.body["spec"]
        return spec

    def counted(self, version: Version = ()) -> CountedPod:
        """The pod as that version of Kubernetes defaults and counts it."""
        counted = count_pod(self.body, version)
        if self.guaranteed_by_newer_defaults and version >= _DEFAULTS_POD_LIMITS_FROM:
            return replace(counted, pod=replace(counted.pod, guaranteed=True))
        return counted

    def rollout(self, missing: int) -> Rollout:
        """How its old pods are replaced, if that many new ones are still to start."""
        if not (self.old and self.workload):
            return NO_ROLLOUT
        replicas = missing if self.replicas is None else self.replicas
        return plan_rollout(self.workload["kind"], self.workload["spec"], self.old, replicas, missing)

    def adopted(self, schedulers: Schedulers) -> "Template":
        """The template with the scheduler that the chart's webhook would give its new pods."""
        if self.per_node or self.queued or "uid" in self.body["metadata"]:
            return self
        metadata = (self.workload or self.body).get("metadata") or {}
        return self.with_spec(schedulers.adopt(self.spec, metadata.get("namespace")))

    def tolerating(self, tolerations: Sequence[_Document]) -> "Template":
        return self.with_spec({**self.spec, "tolerations": [*(self.spec.get("tolerations") or ()), *tolerations]})

    def with_spec(self, spec: _Document) -> "Template":
        return self._replace(body=self.body | {"spec": spec})


@dataclass
class Bundle:
    """What some manifests hold that bears on where pods run."""

    templates: list[Template] = field(default_factory=list)
    runtime_classes: dict[str, _Document] = field(default_factory=dict)  # What each adds to a pod's spec, by name
    priority_classes: list[PriorityClass] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # Each workload that can't be judged, and why


class _Workload(NamedTuple):
    kind: str
    name: str
    document: _Document
    groups: Sequence[PodGroup]
    known: bool  # Its kind is one whose controller we know.

    @property
    def title(self) -> str:
        return f"{self.kind} {self.name}"


def read_bundle(manifests: Sequence[tuple[str, Sequence[object]]]) -> Bundle:
    """Reads each manifest's documents, which come with its name. Raises ParseError if there is no pod to judge."""
    bundle = Bundle()
    for source, documents in manifests:
        try:
            workloads = list(_workloads(documents, bundle))
            require_within_limits([group.spec.fields for workload in workloads for group in workload.groups])
            for workload in workloads:
                _add(workload, bundle)
        except RecursionError as error:
            raise ParseError(f"{source} is nested too deeply") from error
        except ParseError as error:
            raise ParseError(f"{source}: {error}") from error
    if not bundle.templates:
        sources = " and ".join(source for source, _ in manifests) or "the manifest"
        lack = f"nothing that can be judged: {bundle.skipped[0]}" if bundle.skipped else "no Pod and no workload"
        raise ParseError(f"{sources} holds {lack}")
    return bundle


def find_templates(documents: Sequence[object], source: str) -> list[Template]:
    return read_bundle([(source, documents)]).templates


def template_of_limits(resources: Mapping[str, object]) -> Template:
    """A pod of one container with these limits. It is Guaranteed unless it asks only for devices."""
    if not (resources := checked_quantities(dict(resources), "shape")):
        raise ParseError("the shape names no resource")
    pinned = any(name == CPU or is_memory(name) for name in resources)
    limits = (_TOKEN_AMOUNTS if pinned else {}) | resources
    (template,) = find_templates(
        [{"spec": {"containers": [{"name": "app", "resources": {"limits": limits}}]}}], "shape"
    )
    return template._replace(title="Shape")


def _objects(documents: Iterable[object], kind_of_list: str = "") -> Iterator[tuple[str, _Document]]:
    """Each object with its kind, with lists taken apart. The items of a `DeploymentList` need not name theirs."""
    for document in documents:
        if isinstance(document, list):
            yield from _objects(document)
        elif isinstance(document, dict) and document:
            kind = str(document.get("kind") or kind_of_list)[:_LONGEST_NAME]
            if isinstance(document.get("items"), list):
                yield from _objects(document["items"], kind.removesuffix("List"))
            else:
                yield kind, document


def _workloads(documents: Iterable[object], bundle: Bundle) -> Iterator[_Workload]:
    """The objects that may run pods. RuntimeClasses and PriorityClasses go into the bundle."""
    for kind, document in _objects(documents):
        metadata = checked_mapping(document.get("metadata"), "metadata")
        name = str(metadata.get("name") or metadata.get("generateName") or "unnamed")[:_LONGEST_NAME]
        if not kind and isinstance(spec := document.get("spec"), dict) and "containers" in spec:
            kind = "Pod"
        try:
            if kind == "RuntimeClass" and api_group(document) in ("node.k8s.io", None):
                bundle.runtime_classes[name] = parse_runtime_class(document)
            elif kind == "PriorityClass" and api_group(document) in ("scheduling.k8s.io", None):
                bundle.priority_classes.append(parse_priority_class(document))
            elif (groups := known_pod_groups(kind, document)) is not None:
                yield _Workload(kind, name, document, groups, known=True)
            elif may_run_pods(kind, document):
                groups = [PodGroup(spec, None) for spec in find_pod_specs(document)]
                yield _Workload(kind or "Object", name, document, groups, known=False)
        except ParseError as error:
            raise ParseError(f"{kind} {name}: {error}") from error


def _add(workload: _Workload, bundle: Bundle) -> None:
    """Adds the workload's templates. What only looks like a pod, in a kind that we don't know, is no error."""
    try:
        bundle.templates += [_template(workload, group) for group in workload.groups]
    except ParseError as error:
        if workload.known:
            raise ParseError(f"{workload.title}: {error}") from error
        bundle.skipped.append(f"{workload.title}: {error}")
    if workload.kind in KUBEVIRT_KINDS and not workload.groups:
        advice = f"start it, and explain vm/{workload.name}"
        bundle.skipped.append(f"{workload.title}: KubeVirt works out its requests when it starts; {advice}")
    elif not workload.groups:
        bundle.skipped.append(f"{workload.title}: it has no pod template (`spec.containers`)")


def _template(workload: _Workload, group: PodGroup) -> Template:
    body, by_newer_defaults = complete_pod(workload.name, group.spec.fields, group.spec.path)
    per_node = workload.known and workload.kind == "DaemonSet"
    document = {**workload.document, "kind": workload.kind}
    template = Template(
        title=workload.title if len(workload.groups) == 1 else f"{workload.title} ({group.spec.path})",
        body=body,
        replicas=group.replicas,
        per_node=per_node,
        guaranteed_by_newer_defaults=by_newer_defaults,
        replicas_known=workload.known,
        workload=document,
        own_pods=own_pods_selector(document, group.spec.path),
    )
    return template.tolerating(_DAEMONS_TOLERATE) if per_node else template
