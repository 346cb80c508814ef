# OpenShift. UNTRIED: written from its SELinux policy, and never run there.
# First let the agent have host paths and its SELinux type:
#   oc adm policy add-scc-to-user privileged --serviceaccount nrt-operator-agent --namespace nrt-operator
kubelet:
  socketOnly: true  # The type below may open the socket, but not the state files or the kubelet's config.
agent:
  securityContext:
    seLinuxOptions: {type: container_device_plugin_t}
  config:
    # These must say what the nodes' KubeletConfig or PerformanceProfile does.
    topologyManagerPolicy: single-numa-node
    topologyManagerScope: container
scheduler:
  securityContext:
    runAsUser: null  # OpenShift assigns one.
