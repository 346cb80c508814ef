"""What `nrt doctor` looks for among the pods, and how to fix each."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from nrt_operator.core.accounting.pods import Container, Pod, exclusive_requests
from nrt_operator.core.accounting.snapshot import SINGLE_NUMA_NODE
from nrt_operator.core.cluster.occupancy import find_occupancy
from nrt_operator.core.cluster.origins import Origin
from nrt_operator.core.cluster.requests import is_pinned
from nrt_operator.core.cluster.schedulers import NamedScheduler, Schedulers
from nrt_operator.core.planning.model import NodeModel
from nrt_operator.core.planning.survey import Survey
from nrt_operator.core.reports.findings import Finding, is_meant_to_align
from nrt_operator.core.reports.refused_pods import examine, was_refused
from nrt_operator.core.topology.reading import Topology
from nrt_operator.core.values.names import CPU, HUGEPAGES_PREFIX, MEMORY, is_device
from nrt_operator.core.values.wording import count, some

_REFUSING_POLICIES = (SINGLE_NUMA_NODE, "restricted")


def find_stranded_pods(waiting: Iterable[tuple[str, NamedScheduler]]) -> Iterator[Finding]:
    """Finds the pods that wait for our scheduler while it isn't running. Each comes with its scheduler."""
    stranded = defaultdict(list)
    for pod, scheduler in waiting:
        if scheduler.stopped:
            stranded[scheduler.name].append(pod)
    for name, pods in stranded.items():
        message = (
            f"the scheduler {name} isn't running, and is named by {count(len(pods), 'waiting pod')} ({some(pods)})"
        )
        fix = "turn on the chart's scheduler and read its pod's log, or take schedulerName out of the pods"
        yield Finding("", "scheduler", message, fix)


def find_rival_extenders(schedulers: Schedulers) -> Iterator[Finding]:
    """Finds schedulers that each have an extender. Neither knows what the other has just promised."""
    names = [each.name for each in (schedulers.ours or {}).values() if each.kind == "extender" and each.ready]
    if len(names) > 1:
        message = f"the schedulers {some(names)} each have an extender, and can promise one zone to two pods"
        yield Finding("", "scheduler", message, "run one scheduler, with a profile for each name")


def find_unchecked_workloads(survey: Survey, schedulers: Schedulers) -> Iterator[Finding]:
    """Finds the workloads whose next pinned pod may be sent to a kubelet that refuses it."""
    workloads = defaultdict[str, dict[str, None]](dict)
    for node in survey.nodes:
        topology = survey.topologies.get(node.name)
        if not (topology and topology.policy in _REFUSING_POLICIES):
            continue
        for pod in node.live_pods if len(topology.zones) > 1 else ():
            spec, workload = survey.origins[pod.name]
            if workload and not pod.tied_to_node and is_pinned(pod.pod, topology):
                scheduler = schedulers.of_spec(schedulers.adopt(spec, pod.pod.namespace))
                if scheduler.kind == "stock":
                    workloads[scheduler.name][workload] = None
    for name, found in workloads.items():
        names = ", ".join(sorted(found))
        message = f"{name} isn't known to check zones, so a kubelet may refuse the next pinned pod of {names}"
        yield Finding("", "unchecked", message, schedulers.advice)


def find_refusals(model: NodeModel, origins: Mapping[str, Origin], schedulers: Schedulers) -> Iterator[Finding]:
    """Finds the pods that the node's kubelet refused, with one finding for each cause. There can be hundreds."""
    alike = defaultdict(list)
    for pod in filter(was_refused, model.node.pods):
        refusal = examine(pod, origins[pod.name], model, schedulers)
        alike[refusal.reason, refusal.cause, refusal.fix].append(pod.name)
    for (reason, cause, fix), pods in alike.items():
        message = f"the kubelet refused {count(len(pods), 'pod')} with {reason} ({some(pods)}): {cause}"
        yield Finding(model.name, "refused", message, f"{fix}; then delete the Failed pods")


def find_unaligned_pods(model: NodeModel) -> Iterator[Finding]:
    """Finds the running pods with devices or hugepages whose CPUs or memory aren't in the same zone as those."""
    topology = model.topology
    if topology is None or not is_meant_to_align(topology):
        return
    alike = defaultdict(list)
    for counted in model.node.live_pods:
        pod = counted.pod
        wanting = [each for each in pod.containers if each.kind != "init" and _wants_locality(each, topology)]
        if pod.phase != "Running" or not wanting:
            continue
        if diagnosis := _why_unpinned(pod, wanting, model, topology) or _why_split(pod, wanting, model, topology):
            alike[diagnosis].append(counted.name)
    for (cause, fix), pods in alike.items():
        yield Finding(model.name, "unaligned", f"{some(pods)}: {cause}", fix)


def _wants_locality(container: Container, topology: Topology) -> bool:
    asked = (name for name, amount in container.requests.items() if amount)
    return any(name.startswith(HUGEPAGES_PREFIX) or (is_device(name) and topology.lists(name)) for name in asked)


def _why_unpinned(pod: Pod, wanting: list[Container], model: NodeModel, topology: Topology) -> tuple[str, str] | None:
    if model.node.dra and model.node.dra.serves_cpus:  # That driver pins them, and the `dra` check looks at it.
        return None
    if pod.pod_level_resources:
        holds_cpus = any(each.pod == "/".join(pod.key) and each.resource == CPU for each in model.portions)
        cause = "its CPUs and memory are not pinned, because it has pod-level resources"
        return None if holds_cpus else (cause, "set the resources on each container, and none on the pod")
    if not pod.guaranteed:
        culprit = next((each for each in (*wanting, *pod.containers) if not each.guaranteed), wanting[0])
        injected = "" if culprit in wanting else "; for an injected sidecar, do that in the injector's settings"
        cause = f"its CPUs and memory are not pinned, because container {culprit.name} keeps it from being Guaranteed"
        return cause, f"give container {culprit.name} cpu and memory limits that equal its requests{injected}"
    if off := [name for name in (CPU, MEMORY) if not topology.pins(name)]:
        managers = "those managers are" if len(off) > 1 else "that manager is"
        cause = f"the kubelet doesn't pin its {' or '.join(off)}, because {managers} off"
        return (
            cause,
            "turn on the kubelet's CPU and memory managers, as the check `managers` says, and recreate the pod",
        )
    if shared := next((each for each in wanting if not each.whole_cpus), None):
        return f"container {shared.name} runs on the shared CPUs", "request a whole number of CPUs for it"
    return None


def _why_split(pod: Pod, wanting: list[Container], model: NodeModel, topology: Topology) -> tuple[str, str] | None:
    """The cause and the fix, if a container spans zones though one zone could hold it."""
    if (policy := topology.policy) not in ("none", "best-effort"):
        return None
    shares = [share for share in find_occupancy(topology, [pod]).shares if (share.namespace, share.pod) == pod.key]
    for container in wanting:
        zones = sorted({zone for share in shares if share.container == container.name for zone in share.zones})
        needs = {name: size for name, size in exclusive_requests(pod, container).items() if topology.pins(name)}
        if len(zones) > 1 and any(
            all(zone.figures(name).allocatable >= needs[name] for name in needs) for zone in topology.zones
        ):
            cause = f"container {container.name} is split across {some(zones)}, which the policy {policy} allows"
            return cause, f"set topologyManagerPolicy: {SINGLE_NUMA_NODE} in the kubelet's config, and recreate the pod"
    return None
