"""Where each kind of workload keeps its pod templates, and how many pods its controller makes of each."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from nrt_operator.core.cluster.pod_specs import checked_mapping
from nrt_operator.core.values.errors import ParseError, quote

KUBEVIRT_KINDS = ("VirtualMachine", "VirtualMachineInstance")

_LABEL_VALUE = re.compile(r"[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?")
_MOST_REPLICAS = 2**31 - 1
_LONGEST_PATH = 200  # Only the end of a longer one is kept, so that the paths cost no more than the file.
# These describe pods, or hold patterns of them, and run none.
_GROUPS_WITHOUT_PODS = (".k8s.io", ".kyverno.io", ".gatekeeper.sh", ".policy.open-cluster-management.io")
_SIGNS_OF_PODS = ("containers", "image", "replicas", "resources", "runtimeRef")


class Section(NamedTuple):
    """A mapping inside a document, with its path for messages."""

    path: str
    fields: Mapping[str, Any]

    def at(self, *keys: str) -> "Section":
        """The section under those keys, which is empty if they are missing."""
        if not keys:
            return self
        path = _join(self.path, keys[0])
        return Section(path, checked_mapping(self.fields.get(keys[0]), path)).at(*keys[1:])

    def each(self, key: str) -> Iterator["Section"]:
        """The sections in the list under that key."""
        path, items = _join(self.path, key), self.fields.get(key)
        if not isinstance(items, list | None):
            raise ParseError(f"{path} must be a list, not {quote(items)}")
        for index, item in enumerate(items or ()):
            yield Section(f"{path}[{index}]", checked_mapping(item, f"{path}[{index}]"))

    def number(self, key: str, default: int) -> int:
        if (value := self.fields.get(key)) is None:
            return default
        if type(value) not in (int, float) or not 0 <= value <= _MOST_REPLICAS or value % 1:
            raise ParseError(f"{key} must be a whole number, not {quote(value)}")
        return int(value)


class PodGroup(NamedTuple):
    """A pod spec, and how many such pods run at once."""

    spec: Section
    replicas: int | None  # None for a single pod, and for a DaemonSet


_Groups = Iterator[PodGroup]


def api_group(document: Mapping[str, Any]) -> str | None:
    """The group in the document's apiVersion: empty for the core group, and None if it has no apiVersion."""
    version = document.get("apiVersion")
    return str(version).rpartition("/")[0] if version else None


def known_pod_groups(kind: str, document: Mapping[str, Any]) -> list[PodGroup] | None:
    """The pods of a workload as its controller counts them. None for any other kind."""
    for (group, known), count in _KINDS.items():
        if kind == known and api_group(document) in (group, None):
            root = Section("", document)
            return list(_job(root.at("spec"), root.at("status")) if count is _job else count(root.at("spec")))
    return None


def own_pods_selector(document: Mapping[str, Any], spec_path: str) -> str | None:
    """Selects the pods that a custom workload's template at that path would replace. None if that isn't known."""
    label = _NAME_LABELS.get((api_group(document), document["kind"]))
    name = (document.get("metadata") or {}).get("name")
    if label is None or not _LABEL_VALUE.fullmatch(str(name or "")):
        return None
    if document["kind"] == "LeaderWorkerSet" and document["spec"]["leaderWorkerTemplate"].get("leaderTemplate"):
        return (
            f"{label}={name},leaderworkerset.sigs.k8s.io/worker-index{'=' if 'leaderTemplate' in spec_path else '!='}0"
        )
    return f"{label}={name}"


def may_run_pods(kind: str, document: Mapping[str, Any]) -> bool:
    """Whether an object of a kind that we don't know looks like a workload."""
    group = api_group(document)
    if f".{group}".endswith(_GROUPS_WITHOUT_PODS):
        return False
    if group is not None and "." not in group:  # Built in. The keys of a ConfigMap are no sign of anything.
        return bool(find_pod_specs(document))
    sections = _walk(document)
    return kind in KUBEVIRT_KINDS or any(each.fields.get(sign) for each in sections for sign in _SIGNS_OF_PODS)


def find_pod_specs(document: Mapping[str, Any]) -> list[Section]:
    """Each `spec` with containers, anywhere in an object of a kind that we don't know."""
    return [
        section.at("spec")
        for section in _walk(document)
        if isinstance(spec := section.fields.get("spec"), dict) and spec.get("containers")
    ]


def _walk(document: object) -> Iterator[Section]:
    """Every mapping in the document, in the order of the file."""
    stack = [("", document)]
    while stack:
        path, value = stack.pop()
        if isinstance(value, dict):
            yield Section(path, value)
            stack += [(_join(path, key), item) for key, item in reversed(value.items()) if _has_parts(item)]
        elif isinstance(value, list):
            parts = [(index, item) for index, item in enumerate(value) if _has_parts(item)]
            stack += [(f"{path}[{index}]"[-_LONGEST_PATH:], item) for index, item in reversed(parts)]


def _has_parts(value: object) -> bool:
    return bool(value) and isinstance(value, dict | list)


def _join(path: str, key: object) -> str:
    return f"{path}.{key}"[-_LONGEST_PATH:].removeprefix(".")


def _pod(spec: Section) -> _Groups:
    yield PodGroup(spec, None)


def _daemon_set(spec: Section) -> _Groups:
    yield PodGroup(spec.at("template", "spec"), None)


def _replicated(spec: Section, default: int = 1) -> _Groups:
    yield PodGroup(spec.at("template", "spec"), spec.number("replicas", default))


def _job(spec: Section, status: Section | None = None, jobs: int = 1) -> _Groups:
    """Counts the pods of that many Jobs. Each runs `parallelism` at once, up to the completions that it has left."""
    parallelism = spec.number("parallelism", 1)
    left = spec.number("completions", parallelism) - (status.number("succeeded", 0) if status else 0)
    yield PodGroup(spec.at("template", "spec"), jobs * max(0, min(parallelism, left)))


def _job_set(spec: Section) -> _Groups:
    for replicated in spec.each("replicatedJobs"):
        yield from _job(replicated.at("template", "spec"), jobs=replicated.number("replicas", 1))


def _leader_worker_set(spec: Section) -> _Groups:
    """Counts groups of `size` pods. One is the leader, made from the workers' template unless it has its own."""
    groups, group = spec.number("replicas", 1), spec.at("leaderWorkerTemplate")
    workers = max(1, group.number("size", 1))
    if group.at("leaderTemplate").fields:
        yield PodGroup(group.at("leaderTemplate", "spec"), groups)
        workers -= 1
    yield PodGroup(group.at("workerTemplate", "spec"), groups * workers)


def _ray_cluster(spec: Section) -> _Groups:
    """Counts the head, and the workers as KubeRay's GetWorkerGroupDesiredReplicas does."""
    if spec.at("headGroupSpec").fields:
        yield PodGroup(spec.at("headGroupSpec", "template", "spec"), 1)
    for workers in spec.each("workerGroupSpecs"):
        wanted = max(workers.number("replicas", 0), workers.number("minReplicas", 0))
        replicas = 0 if workers.fields.get("suspend") else min(wanted, workers.number("maxReplicas", wanted))
        yield PodGroup(workers.at("template", "spec"), replicas * workers.number("numOfHosts", 1))


def _ray_job(spec: Section) -> _Groups:
    yield from _ray_cluster(spec.at("rayClusterSpec"))
    if spec.at("submitterPodTemplate").fields and spec.fields.get("submissionMode") in (None, "K8sJobMode"):
        yield PodGroup(spec.at("submitterPodTemplate", "spec"), 1)


def _training_job(spec: Section) -> _Groups:
    """Counts the roles under a key such as `pytorchReplicaSpecs`. An MPIJob has no worker by default."""
    for key in spec.fields:
        if str(key).endswith("ReplicaSpecs"):
            for role in spec.at(key).fields:
                yield from _replicated(spec.at(key, role), 0 if (key, role) == ("mpiReplicaSpecs", "Worker") else 1)


def _volcano_job(spec: Section) -> _Groups:
    for task in spec.each("tasks"):
        yield from _replicated(task, 0)


_TRAINING_JOBS = ("PyTorchJob", "TFJob", "MPIJob", "XGBoostJob", "PaddleJob", "JAXJob", "MXJob")
_KINDS: dict[tuple[str, str], Callable[[Section], _Groups]] = {
    ("", "Pod"): _pod,
    ("", "ReplicationController"): _replicated,
    ("apps", "Deployment"): _replicated,
    ("apps", "ReplicaSet"): _replicated,
    ("apps", "StatefulSet"): _replicated,
    ("apps", "DaemonSet"): _daemon_set,
    ("batch", "Job"): _job,
    ("batch", "CronJob"): lambda spec: _job(spec.at("jobTemplate", "spec")),
    ("apps.openshift.io", "DeploymentConfig"): _replicated,
    ("apps.kruise.io", "CloneSet"): _replicated,
    ("apps.kruise.io", "StatefulSet"): _replicated,
    ("argoproj.io", "Rollout"): lambda spec: iter(()) if "workloadRef" in spec.fields else _replicated(spec),
    ("batch.volcano.sh", "Job"): _volcano_job,
    ("jobset.x-k8s.io", "JobSet"): _job_set,
    ("leaderworkerset.x-k8s.io", "LeaderWorkerSet"): _leader_worker_set,
    ("ray.io", "RayCluster"): _ray_cluster,
    ("ray.io", "RayJob"): _ray_job,
    ("ray.io", "RayService"): lambda spec: _ray_cluster(spec.at("rayClusterConfig")),
    **{("kubeflow.org", kind): _training_job for kind in _TRAINING_JOBS},
}
# The label in which a controller gives each pod its workload's name
_NAME_LABELS: dict[tuple[str | None, str], str] = {
    ("batch.volcano.sh", "Job"): "volcano.sh/job-name",
    ("jobset.x-k8s.io", "JobSet"): "jobset.sigs.k8s.io/jobset-name",
    ("leaderworkerset.x-k8s.io", "LeaderWorkerSet"): "leaderworkerset.sigs.k8s.io/name",
    ("ray.io", "RayCluster"): "ray.io/cluster",
    **{("kubeflow.org", kind): "training.kubeflow.org/job-name" for kind in _TRAINING_JOBS},
}
