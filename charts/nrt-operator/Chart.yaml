apiVersion: v2
name: nrt-operator
description: Tells topology-aware schedulers what is free in each NUMA zone of each node
type: application
# `make chart` copies these two from operator/nrt_operator/__init__.py.
version: 0.3.0
appVersion: "0.3.0"
kubeVersion: ">=1.30.0-0"
keywords: [numa, topology, scheduler, noderesourcetopology]
