# A second scheduler that binds a pod only where the kubelet will admit it. Pods choose it with `schedulerName: nrt-scheduler`.
scheduler:
  enabled: true
controller:
  enabled: false  # Only the plugin needs it.
