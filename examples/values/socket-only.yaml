# The least access to the node: the podresources socket and the kubelet's config file. Figures become cautious estimates.
kubelet:
  socketOnly: true
  configPath: /var/lib/kubelet/config.yaml
