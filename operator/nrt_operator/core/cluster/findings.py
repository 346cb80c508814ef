"""What `nrt doctor` looks for on one node, and how to fix each."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from nrt_operator.core.accounting.pods import Pod
from nrt_operator.core.accounting.snapshot import SINGLE_NUMA_NODE
from nrt_operator.core.cluster.agents import AgentPod
from nrt_operator.core.cluster.nodes import ClusterNode
from nrt_operator.core.cluster.occupancy import RESERVED, find_occupancy
from nrt_operator.core.cluster.requests import exclusive_requests, peak, total
from nrt_operator.core.cluster.topology import Topology, held
from nrt_operator.core.cluster.wording import format_amount, some
from nrt_operator.core.topology.fingerprint import EXCLUSIVE_RULES, INFORMER_MODES, METHODS, fingerprint, hashed_pods
from nrt_operator.core.values import names

CHECKS = ("agent", "object", "rival", "zones", "fingerprint", "estimated", "policy", "managers", "held")
# The object follows the pods by a few milliseconds, so one look can catch these between two writes.
FLEETING = ("fingerprint", "held")

_AGENT_SETTINGS = "the chart's agent.config"
_RESTART = "then drain the node and restart the kubelet"


class Finding(NamedTuple):
    node: str
    check: str
    message: str
    fix: str


class Scheduler(NamedTuple):
    """Its settings that bear on the fingerprint. The API doesn't show them."""

    informer_mode: str
    exclusive_rule: str


_Problems = Iterator[tuple[str, str, str]]  # Check, message and fix


def examine_node(
    node: ClusterNode, topology: Topology | None, agents: Sequence[AgentPod], scheduler: Scheduler
) -> list[Finding]:
    problems = list(_agent(agents))
    if topology is None:
        fix = "read the agent's log, and restart a caching scheduler once the object is there"
        message = "there is no NodeResourceTopology object, so the scheduler knows nothing of the zones"
        problems.append(("object", message, fix if agents else "run the agent on the node"))
    else:
        problems += _writers(topology, bool(agents))
        problems += _fingerprint(node, topology, scheduler)
        problems += _kubelet_settings(topology)
        problems += _disagreements(node, topology)
    return [Finding(node.name, *problem) for problem in problems]


def _agent(agents: Sequence[AgentPod]) -> _Problems:
    if not agents:
        fix = "install the chart, or widen its agent.nodeSelector and agent.tolerations; `nrt prune` clears up after it"
        yield "agent", "there is no agent pod", fix
    elif not any(each.ready for each in agents):
        fix = f"find the reason with `kubectl logs -n {agents[0].namespace} {agents[0].name}`"
        yield "agent", "the agent is not ready, so the figures may be stale", fix


def _writers(topology: Topology, has_agent: bool) -> _Problems:
    rivals = sorted(set(topology.writers) - {names.AGENT_FIELD_MANAGER})
    if rivals and (topology.ours or has_agent):
        yield "rival", f"{some(rivals)} also writes the object", "stop the other updater on this node"
    found = [zone.name for zone in topology.zones]
    if not found or found != [names.zone_name(index) for index in range(len(found))]:
        message = f"the zones are {some(found) or 'missing'}; the scheduler needs node-0 upwards, and a gap crashes it"
        yield "zones", message, "let the agent write the object"
    if topology.estimated:
        fix = "turn off the chart's kubelet.socketOnly, and check kubelet.rootDir and kubelet.devicePluginDir"
        yield "estimated", "the agent can't read a state file of the kubelet, so it estimates what is held", fix


def _fingerprint(node: ClusterNode, topology: Topology, scheduler: Scheduler) -> _Problems:
    published = topology.attributes.get(names.FINGERPRINT) or topology.annotations.get(
        names.LEGACY_FINGERPRINT_ANNOTATION
    )
    if not published:
        fix = f"set podsFingerprint: true in {_AGENT_SETTINGS}"
        yield "fingerprint", "there is no fingerprint, so a caching scheduler never takes fresh figures", fix
        return

    def matches(method: str, mode: str, rule: str) -> bool:
        pods = hashed_pods((each.pod for each in node.pods), mode, method, rule, topology.resources)
        return fingerprint(pod.key for pod in pods) == published

    expected = (topology.attributes.get(names.FINGERPRINT_METHOD, "all"), *scheduler)
    if matches(*expected):
        return
    message = "the fingerprint differs from the scheduler's, so a caching scheduler keeps its old figures"
    settings = ("podsFingerprintMethod", "informerMode", "exclusiveResourcesRule")
    options = product(METHODS, INFORMER_MODES, EXCLUSIVE_RULES)
    differences = [
        [(name, value, wanted) for name, value, wanted in zip(settings, each, expected, strict=True) if value != wanted]
        for each in options
        if matches(*each)
    ]
    if nearest := min(differences, key=len, default=None):
        matching = " and ".join(f"{name} {value}" for name, value, _ in nearest)
        change = " and ".join(f"{name}: {wanted}" for name, _, wanted in nearest)
        fix = f"set {change} in {_AGENT_SETTINGS}" if topology.ours else "let the agent write the object"
        yield "fingerprint", f"{message}; it would match with {matching}", fix
    else:
        fix = "check that the agent runs and is ready" if topology.ours else "let the agent write the object"
        yield "fingerprint", f"{message}; no mode or method would match", fix


def _kubelet_settings(topology: Topology) -> _Problems:
    if topology.config is None:
        fix = "let the agent read the kubelet's config: its /readyz names the setting"
        yield "policy", "the object names no topology policy, so the scheduler doesn't filter the node", fix
    elif (policy := topology.config.topology_policy) != SINGLE_NUMA_NODE and len(topology.zones) > 1:
        effect = "the kubelet can refuse what it places" if policy == "restricted" else "pods can span zones"
        fix = f"set topologyManagerPolicy: {SINGLE_NUMA_NODE} in the kubelet's config, {_RESTART}"
        yield "policy", f"under the topology policy {policy} the scheduler doesn't filter the node, and {effect}", fix
    for resource, setting, state in (
        (names.CPU, "cpuManagerPolicy: static and reservedSystemCPUs", "cpu_manager_state"),
        (names.MEMORY, "memoryManagerPolicy: Static and reservedMemory", "memory_manager_state"),
    ):
        if not topology.pins(resource) and len(topology.zones) > 1:
            fix = f"set {setting} in the kubelet's config, {_RESTART} without its {state}"
            yield "managers", f"the kubelet doesn't pin {resource}, so that isn't aligned", fix


def _disagreements(node: ClusterNode, topology: Topology) -> _Problems:
    """The scheduler goes by requests and the kubelet by what it gave out."""
    pods = [each.pod for each in node.live_pods]
    counted = {"/".join(pod.key): _pinnable(pod) for pod in pods}
    occupancy = find_occupancy(topology, pods)
    holdings: dict[str, dict[str, int]] = {}
    for share in occupancy.shares:
        if share.kind != RESERVED:
            holdings[share.owner] = total([holdings.get(share.owner, {}), share.amounts])
    for resource in () if topology.estimated else filter(topology.pins, topology.resources):
        figures = topology.total(resource)
        if names.is_device(resource) and figures.allocatable != node.allocatable.get(resource):
            continue  # Devices in several zones, or in none, can't be added up.
        by_kubelet, by_scheduler = held(figures), sum(each.get(resource, 0) for each in counted.values())
        if by_kubelet == by_scheduler:
            continue
        message = (
            f"the kubelet holds {resource} {format_amount(resource, by_kubelet)}, "
            f"and the scheduler counts {format_amount(resource, by_scheduler)}"
        )
        odd = [
            name
            for name in sorted(holdings if occupancy.gap else counted | holdings)
            if holdings.get(name, {}).get(resource, 0) != counted.get(name, {}).get(resource, 0)
            or (resource == names.MEMORY and name not in counted)  # Its size was in the pod, which is gone.
        ]
        if by_kubelet < by_scheduler:
            fix = "check that the agent and the kubelet run; recreate pods that started before the manager was on"
        elif odd and all(name in counted for name in odd):
            fix = "an init container keeps what no later one takes over: give it the same requests as an app container"
        else:
            fix = "if the pods are gone from the API, check that the agent runs, then restart the kubelet"
        yield "held", f"{message}; they differ on {some(odd)}" if odd else message, fix


def _pinnable(pod: Pod) -> dict[str, int]:
    """An init container's memory is released once the pod runs."""
    return peak(
        (
            each.kind,
            {
                name: amount
                for name, amount in exclusive_requests(pod, each).items()
                if not (each.kind == "init" and pod.phase == "Running" and names.is_memory(name))
            },
        )
        for each in pod.containers
    )
