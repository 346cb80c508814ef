"""Where each name of the first release is now. Every name is relative to `nrt_operator`."""

# A module that is gone, and the one that has its names
MODULES = {
    "agent.budget": "agent.rate_limiter",
    "agent.cluster_view": "agent.api_view",
    "agent.config_finder": "agent.running_config",
    "core.capture": "core.accounting.capture",
    "core.cpuset": "core.values.cpuset",
    "core.document": "core.topology.document",
    "core.duration": "core.values.duration",
    "core.errors": "core.values.errors",
    "core.estimate": "core.accounting.estimate",
    "core.fingerprint": "core.topology.fingerprint",
    "core.holders": "core.topology.holders",
    "core.holdings": "core.accounting.holdings",
    "core.managers": "core.accounting.managers",
    "core.memo": "core.accounting.pod_cache",
    "core.memory": "core.accounting.memory",
    "core.model": "core.accounting.snapshot",
    "core.names": "core.values.names",
    "core.ownership": "core.topology.ownership",
    "core.placement": "core.topology.placement",
    "core.pods": "core.accounting.pods",
    "core.quantity": "core.values.quantity",
    "core.shape": "core.values.shape",
    "service.lean_imports": "kube.lean_imports",
    "sources.apiserver": "kube.client",
    "sources.backoff": "kube.backoff",
    "sources.inventory": "kube.inventory",
    "sources.login": "kube.login",
    "sources.mirror": "kube.watch_cache",
    "sources.nodes": "agent.own_node",
    "sources.rest": "kube.blocking_client",
    "sources.task_scope": "kube.kopf_tasks",
    "sources.watch_requests": "kube.kopf_session",
    "sources.watches": "kube.kopf_runner",
}

# The names in those modules that were renamed, went elsewhere, or changed shape
NAMES = {
    "agent.budget:Budget": "agent.rate_limiter:RateLimiter",
    "agent.cluster_view:ClusterView": "agent.api_view:ApiView",
    "agent.config_finder:Found": "agent.running_config:ConfigReading",
    "core.memo:Memo": "core.accounting.pod_cache:PodCache",
    "sources.mirror:Mirror": "kube.watch_cache:WatchCache",
    "sources.rest:Rest": "kube.blocking_client:BlockingClient",
}
