"""The names that this project puts into a cluster. Users and schedulers depend on every one."""

GROUP = "topology.node.k8s.io"
VERSION = "v1alpha2"
API_VERSION = f"{GROUP}/{VERSION}"
KIND = "NodeResourceTopology"
PLURAL = "noderesourcetopologies"
TOPOLOGIES_PATH = f"/apis/{API_VERSION}/{PLURAL}"

MANAGED_BY_LABEL = "app.kubernetes.io/managed-by"
MANAGED_BY = "nrt-operator"
ADOPTED_LABEL = "nrt-operator/adopted"  # On a pod whose schedulerName the webhook has set
STAND_IN_LABEL = "nrt-operator/stand-in-for"  # On a stand-in: the UID of the waiting pod
AGENT_POD_SELECTOR = "app.kubernetes.io/name=nrt-operator,app.kubernetes.io/component=agent"
AGENT_FIELD_MANAGER = "nrt-agent"
CONTROLLER_FIELD_MANAGER = "nrt-controller"

HOLDERS_ANNOTATION = "nrt-operator/holders"
FREE_CPUS_ANNOTATION = "nrt-operator/free-cpus"  # A printer column shows one value, so this joins the zones.
WAKE_ANNOTATION = "nrt-operator/woken-at"
LEGACY_FINGERPRINT_ANNOTATION = f"{GROUP}/fingerprint"

REASON_PREFIX = "NUMA: "  # Of the extender's reasons for rejecting a node
PLUGIN_MESSAGES = ("cannot align", "invalid node topology data")  # In the topology plugin's reasons for that
PREEMPTED_REASON = "PreemptionByScheduler"  # Of a victim's DisruptionTarget condition

# Attributes of the object
TOPOLOGY_POLICY = "topologyManagerPolicy"
TOPOLOGY_SCOPE = "topologyManagerScope"
MAX_NUMA_NODES = "topologyManagerMaxNUMANodes"
CPU_POLICY = "cpuManagerPolicy"
MEMORY_POLICY = "memoryManagerPolicy"
CPU_POLICY_OPTIONS = "cpuManagerPolicyOptions"  # `name=value` pairs joined by commas; absent when there are none.
TOPOLOGY_POLICY_OPTIONS = "topologyManagerPolicyOptions"  # The same
POLICY_OPTIONS = "policyOptions"  # KNOWN, or UNKNOWN if the kubelet's config could not be read or trusted
POLICY_SCOPE = "policyScope"  # UNKNOWN if TOPOLOGY_SCOPE is only the default; absent otherwise.
KNOWN, UNKNOWN = "known", "unknown"
EXCLUDED_RESOURCES = "excludedResources"  # Joined by commas; absent when there are none.
DEVICES_PREFIX = "devices/"  # Followed by a resource's name. See `core/topology/devices.py`.
COVERED_PODS = "coveredPods"  # See `core/topology/coverage.py`.
POD_PORTIONS = "podPortions"  # See `core/topology/portions.py`.
ENDED_PODS = "endedPods"  # HELD or UNKNOWN until the kubelet is known to release what ended pods held
HELD = "held"
THREADS_PER_CORE = "threadsPerCore"
RESERVED_SIBLINGS = "reservedSiblings"  # `<all>/<free>`: the allocatable CPUs that share a core with a reserved one
FEATURE_GATES = "featureGates"  # `Name=true` pairs joined by commas. A gate that isn't there is unknown.
UNTRUSTED = "untrusted"  # Why the figures can't be used; absent while they can.
KUBELET_DOWN, KUBELET_STARTING, OVER_LIMIT, SCAN_FAILED = "kubeletDown", "kubeletStarting", "overLimit", "scanFailed"
ACCOUNTING = "accounting"  # `exact` or `estimated`
FINGERPRINT = "nodeTopologyPodsFingerprint"
FINGERPRINT_METHOD = "nodeTopologyPodsFingerprintMethod"
PLACEMENT_METADATA = f"{GROUP}/numaplacement-metadata"

# Attributes of a zone
NUMA_NODE_ID = "numaNodeId"
SOCKET_ID = "socketId"  # Absent unless all of the zone's CPUs are known to be in one socket.
MEMORY_GROUP = "memoryGroup"  # Zone names joined by commas; absent unless a block that spans zones touches this one.
PLACEMENT_VECTOR = f"{GROUP}/numaplacement-vector"

CPU = "cpu"
MEMORY = "memory"
HUGEPAGES_PREFIX = "hugepages-"


def zone_name(index: int) -> str:
    return f"node-{index}"


def is_memory(resource: str) -> bool:
    """Whether the kubelet's memory manager looks after the resource."""
    return resource == MEMORY or resource.startswith(HUGEPAGES_PREFIX)


def is_device(resource: str) -> bool:
    """Whether the resource is what Kubernetes calls non-native."""
    return "/" in resource and "kubernetes.io/" not in resource
