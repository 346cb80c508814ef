"""What `nrt doctor` looks for on one node, and how to fix each."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from nrt_operator.core.accounting.pods import exclusive_requests
from nrt_operator.core.accounting.snapshot import SINGLE_NUMA_NODE
from nrt_operator.core.cluster.agents import AgentPod
from nrt_operator.core.cluster.nodes import ClusterNode
from nrt_operator.core.cluster.occupancy import RESERVED, find_occupancy
from nrt_operator.core.cluster.requests import CountedPod, peak, total
from nrt_operator.core.cluster.schedulers import Schedulers
from nrt_operator.core.planning.model import NodeModel
from nrt_operator.core.planning.trust import Distrust
from nrt_operator.core.topology.fingerprint import EXCLUSIVE_RULES, INFORMER_MODES, METHODS, fingerprint, hashed_pods
from nrt_operator.core.topology.reading import Topology, held
from nrt_operator.core.values import names
from nrt_operator.core.values.wording import format_amount, some

CHECKS = (
    "agent",
    "object",
    "untrusted",
    "rival",
    "zones",
    "fingerprint",
    "estimated",
    "policy",
    "managers",
    "held",
    "dra",
    "restart",
    "unaligned",
    "unchecked",
    "refused",
    "scheduler",
)
# The object follows the pods by a few milliseconds, so one look can catch these between two writes.
FLEETING = ("untrusted", "fingerprint", "held")

_AGENT_SETTINGS = "the chart's agent.config"
_CONFIRM_SETTINGS = (
    "the agent's log has the cause; let it read /configz (from 1.33), or name the policy in the kubelet's config file "
    f"or kubeadm-flags.env and restart the kubelet, or set topologyManagerPolicy and its scope in {_AGENT_SETTINGS}"
)
_UNTRUSTED = {  # By the mark: the cause and the fix
    names.KUBELET_DOWN: ("the kubelet is down or doesn't answer", "start the kubelet, and read its log"),
    names.KUBELET_STARTING: (
        "the kubelet is starting",
        "if that lasts, check that it reaches its container runtime and the API server, and can read its staticPodPath",
    ),
    names.OVER_LIMIT: ("the node is past one of the agent's limits", "the agent's log names the limit"),
}
_RESTART = "then drain the node and restart the kubelet"


class Finding(NamedTuple):
    """One thing that is wrong, and how to fix it."""

    node: str  # Empty if it is about no one node.
    check: str
    message: str
    fix: str


class CacheSettings(NamedTuple):
    """The settings of a caching scheduler that bear on the fingerprint. The API doesn't show them."""

    informer_mode: str
    exclusive_rule: str


_Problems = Iterator[tuple[str, str, str]]  # Check, message and fix


def examine_node(
    model: NodeModel, agents: Sequence[AgentPod] | None, schedulers: Schedulers, cache: CacheSettings
) -> list[Finding]:
    """Looks at the node's agent, object and kubelet. `agents` is None if the node's agent pods aren't known."""
    node, topology, problems = model.node, model.topology, [] if agents is None else list(_agent(agents))
    if topology is None:
        fix = "read the agent's log, and restart a caching scheduler once the object is there"
        message = "there is no NodeResourceTopology object, so the scheduler knows nothing of the zones"
        problems.append(("object", message, fix if agents else "run the agent on the node"))
    elif mark := topology.attributes.get(names.UNTRUSTED):  # Its figures would only give false findings.
        cause, fix = _UNTRUSTED.get(mark, ("the agent can't read the node", "the agent's log has the cause"))
        problems.append(("untrusted", f"{cause}, so the object offers nothing and no pinned pod is sent there", fix))
    else:
        problems += _lag(model.distrust)
        problems += _restart(model)
        problems += _writers(topology, bool(agents))
        problems += _kubelet_settings(node, topology, schedulers)
        problems += _split_by_dra(node, topology)
        if node.all_pods_known:
            problems += _fingerprint(node, topology, cache)
            problems += _disagreements(node, topology)
    return [Finding(node.name, *problem) for problem in problems]


def is_meant_to_align(topology: Topology) -> bool:
    """Whether the node has several zones, and a kubelet that someone has asked to pin or align anything."""
    asked = topology.policy not in (None, "none") or any(map(topology.pins, (names.CPU, names.MEMORY)))
    return asked and len(topology.zones) > 1


def _lag(distrust: Distrust | None) -> _Problems:
    """Finds an object that doesn't cover its pods. The other causes of distrust have findings of their own."""
    if distrust in (Distrust.BEHIND, Distrust.NO_COVERAGE):
        message = f"{distrust}, so it can't be told whether a pinned pod fits there"
        yield "untrusted", message, "check that the agent runs, and read its log"


def _restart(model: NodeModel) -> _Problems:
    if not model.distrust and (pods := sorted(model.killed_by_restart)):
        message = (
            f"a restart of the kubelet may kill {some(pods)}: it takes init containers' memory again, which is in use"
        )
        yield "restart", message, "drain the node before its kubelet restarts, or give init containers less memory"


def _agent(agents: Sequence[AgentPod]) -> _Problems:
    if not agents:
        fix = "install the chart, or widen its agent.nodeSelector and agent.tolerations; `nrt prune` clears up after it"
        yield "agent", "there is no agent pod", fix
    elif not any(agent.ready for agent in agents):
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


def _fingerprint(node: ClusterNode, topology: Topology, cache: CacheSettings) -> _Problems:
    if not (published := topology.fingerprint):
        fix = f"set podsFingerprint: true in {_AGENT_SETTINGS}"
        yield "fingerprint", "there is no fingerprint, so a caching scheduler never takes fresh figures", fix
        return

    def matches(method: str, mode: str, rule: str) -> bool:
        pods = hashed_pods((counted.pod for counted in node.pods), mode, method, rule, topology.resources)
        return fingerprint(pod.key for pod in pods) == published

    expected = (topology.attributes.get(names.FINGERPRINT_METHOD, "all"), *cache)
    if matches(*expected):
        return
    message = "the fingerprint differs from the scheduler's, so a caching scheduler keeps its old figures"
    settings = ("podsFingerprintMethod", "informerMode", "exclusiveResourcesRule")
    options = product(METHODS, INFORMER_MODES, EXCLUSIVE_RULES)
    differences = [
        [setting for setting in zip(settings, values, expected, strict=True) if setting[1] != setting[2]]
        for values in options
        if matches(*values)
    ]
    if nearest := min(differences, key=len, default=None):
        matching = " and ".join(f"{name} {value}" for name, value, _ in nearest)
        change = " and ".join(f"{name}: {wanted}" for name, _, wanted in nearest)
        fix = f"set {change} in {_AGENT_SETTINGS}" if topology.ours else "let the agent write the object"
        yield "fingerprint", f"{message}; it would match with {matching}", fix
    else:
        fix = "check that the agent runs and is ready" if topology.ours else "let the agent write the object"
        yield "fingerprint", f"{message}; no mode or method would match", fix


def _kubelet_settings(node: ClusterNode, topology: Topology, schedulers: Schedulers) -> _Problems:
    if (policy := topology.policy) is None:
        message = "the kubelet's topology policy isn't confirmed, so no scheduler can tell whether a pinned pod fits"
        yield "policy", message, _CONFIRM_SETTINGS if topology.ours else "let the agent write the object"
    if not is_meant_to_align(topology):
        return
    fix = f"set topologyManagerPolicy: {SINGLE_NUMA_NODE} in the kubelet's config, {_RESTART}"
    if policy == "restricted" and not (schedulers.installed("extender") or schedulers.stated == "extender"):
        message = "only the NUMA extender protects restricted nodes, so the kubelet can refuse what is bound there"
        yield "policy", message, schedulers.advice
    elif policy in ("none", "best-effort"):
        message = f"under the topology policy {policy} pods can span zones"
        yield "policy", message, fix
    for resource, setting, state in (
        (names.CPU, "cpuManagerPolicy: static and reservedSystemCPUs", "cpu_manager_state"),
        (names.MEMORY, "memoryManagerPolicy: Static and reservedMemory", "memory_manager_state"),
    ):
        from_dra = resource == names.CPU and node.dra and node.dra.serves_cpus  # That driver needs the manager off.
        if not topology.pins(resource) and not from_dra:
            fix = f"set {setting} in the kubelet's config, {_RESTART} without its {state}"
            yield "managers", f"the kubelet doesn't pin {resource}, so that isn't aligned", fix


def _split_by_dra(node: ClusterNode, topology: Topology) -> _Problems:
    if not (node.dra and node.dra.devices):
        return
    cpu_zones, device_zones = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for share in find_occupancy(topology, (counted.pod for counted in node.pods), node.dra).shares:
        if share.cpus or share.claimed_millicores:
            cpu_zones[share.owner].update(share.zones)
        elif share.claims:
            device_zones[share.owner].update(share.zones)
    for pod, zones in sorted(device_zones.items()):
        if cpu_zones[pod] and (apart := zones - cpu_zones[pod]):
            message = f"{pod} has its CPUs in {some(sorted(cpu_zones[pod]))}, and DRA devices in {some(sorted(apart))}"
            fix = "the kubelet doesn't align DRA devices; claim the CPUs too, with a matchAttribute on the NUMA node"
            yield "dra", message, fix


def _adds_up(resource: str, node: ClusterNode, topology: Topology) -> bool:
    """Whether the zones' devices are the Node's: each healthy, and on exactly one zone."""
    in_zones = sum(zone.figures(resource).allocatable for zone in topology.zones)
    return in_zones == topology.total(resource).capacity == node.allocatable.get(resource)


def _disagreements(node: ClusterNode, topology: Topology) -> _Problems:
    """Finds where what the kubelet gave out differs from the requests, which the scheduler goes by."""
    if topology.attributes.get(names.ENDED_PODS) == names.HELD:
        fix = "look for an unreadable file in its staticPodPath, and let the agent read the kubelet's /metrics"
        yield "held", "the kubelet doesn't release what ended pods held, or there is no proof yet that it does", fix
        return
    counted = {live.name: _pinnable(live) for live in node.live_pods}
    occupancy = find_occupancy(topology, (live.pod for live in node.live_pods))
    holdings: dict[str, dict[str, int]] = {}
    for share in occupancy.shares:
        if share.kind != RESERVED:
            holdings[share.owner] = total([holdings.get(share.owner, {}), share.amounts])
    for resource in () if topology.estimated else filter(topology.pins, topology.resources):
        figures = topology.total(resource)
        if names.is_device(resource) and not _adds_up(resource, node, topology):
            continue
        by_kubelet, by_scheduler = held(figures), sum(amounts.get(resource, 0) for amounts in counted.values())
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


def _pinnable(counted: CountedPod) -> dict[str, int]:
    """What the kubelet should hold for the pod, by its requests.

    An init container's memory is released once the pod runs. A resize counts once the kubelet has granted it.
    """
    pod, parts = counted.pod, []
    for container in pod.containers:
        granted = replace(container, requests=counted.resized.get(container.name, container.requests))
        released = container.kind == "init" and pod.phase == "Running"
        amounts = exclusive_requests(pod, granted).items()
        parts.append(
            (container.kind, {name: size for name, size in amounts if not (released and names.is_memory(name))})
        )
    return peak(parts)
