# One release for nodes that differ. Nodes of no pool get the release's own values.
nodePoolLabel: example.com/pool
nodePools:
  gpu:
    labelValues: [a100, h100]
    kubelet:
      rootDir: /data/kubelet
    agent:
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
  edge:
    kubelet:
      configPath: /var/lib/rancher/k3s/agent/etc/kubelet.conf.d
    agent:
      config:
        publishHolders: false
