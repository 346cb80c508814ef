"""Whether a pod fits a node: a model of the kubelet's admission and of the scheduler's filter."""
