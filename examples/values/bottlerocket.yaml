# Bottlerocket. UNTRIED: never run there. If SELinux keeps the agent from the state files, set kubelet.socketOnly too.
agent:
  config:
    # With its debugging handlers off the kubelet has no /configz, so these must say what the nodes' settings do.
    topologyManagerPolicy: single-numa-node
    topologyManagerScope: container
