# docs/install.md describes every value.

image:
  repository: nrt-operator
  tag: ""  # The chart's appVersion
  digest: ""  # Wins over the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []
fullnameOverride: ""
commonLabels: {}

# Paths on the nodes.
kubelet:
  rootDir: /var/lib/kubelet
  # Read when /configz cannot be. A file, or a folder of drop-ins if it ends in `.d`. Empty is config.yaml in rootDir.
  configPath: ""
  configDropInDir: ""
  # The kubelet keeps this folder here whatever its --root-dir.
  devicePluginDir: /var/lib/kubelet/device-plugins
  # Further subfolders of rootDir to hide from the reader, the container that mounts it. Pods' data is always hidden.
  covers: []
  # Mount the podresources socket and no state file. What init containers hold is then an estimate.
  socketOnly: false

agent:
  # The agent's config file. docs/settings.md describes the keys.
  config:
    podsFingerprint: true
    podsFingerprintMethod: all
    exclusiveResourcesRule: released
    informerMode: Dedicated
    containerPlacement: true
    omitUnmanaged: false
    topologyPolicies: true
    publishHolders: true
    holdersMaxBytes: 8192
    excludeList: {}
    kubeletInsecureTls: false
    sleepInterval: 60s
    maxWritesPerSecond: 10
    port: 8080
    logFormat: text
    logLevel: info
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  serviceAccount:
    create: true
    name: ""
    annotations: {}
  resources:
    requests: {cpu: 10m, memory: 80Mi}
    limits: {memory: 192Mi}
  readerResources: {}  # Empty is requests of 5m and 16Mi, and a limit of 48Mi.
  podSecurityContext:
    seccompProfile: {type: RuntimeDefault}
  securityContext:
    # Root owns the socket and the state files, so reading them takes UID 0 and no capability.
    runAsUser: 0
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
  startupProbe: {periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 150}
  livenessProbe: {periodSeconds: 20, timeoutSeconds: 5, failureThreshold: 3}
  # Often, because a kubelet that restarts holds the pod unready until its next probe, and the extender waits for that.
  readinessProbe: {periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 15}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 10%}
  priorityClassName: system-node-critical
  nodeSelector: {kubernetes.io/os: linux}
  tolerations:
    - operator: Exists
  affinity: {}
  podLabels: {}
  podAnnotations: {}

# Nodes that need other `kubelet` or `agent` values. Each pool gets a DaemonSet, and so do the nodes of no pool.
nodePoolLabel: ""  # The node label that tells the pools apart
nodePools: {}
#  gpu:
#    labelValues: [a100, h100]  # By default the pool's name
#    kubelet: {rootDir: /data/kubelet}
#    agent: {config: {omitUnmanaged: true}}

# Wakes a scheduler that runs the plugin with its cache on. The extender doesn't need it.
controller:
  enabled: true
  replicas: 1
  # The controller's config file.
  config:
    wakePeriod: 5s
    scaleUp: none  # Or cluster-autoscaler or karpenter, to ask it for a node when a pod waits only for a zone.
    scaleUpAfter: 10s
    maxStandIns: 16
    # For metrics of how many more pods fit:
    # shapes: {train: {resources: {cpu: 16, nvidia.com/gpu: 4}, nodeSelector: {}, tolerations: []}}
    port: 8080
    logFormat: text
    logLevel: info
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  serviceAccount:
    create: true
    name: ""
    annotations: {}
  resources:
    requests: {cpu: 10m, memory: 80Mi}
    limits: {memory: 1Gi}  # With scaleUp or shapes it watches every pod.
  podSecurityContext:
    seccompProfile: {type: RuntimeDefault}
  securityContext:
    runAsNonRoot: true  # The image's user is 65532.
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
  startupProbe: {periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 150}
  livenessProbe: {periodSeconds: 20, timeoutSeconds: 5, failureThreshold: 3}
  readinessProbe: {periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 3}
  priorityClassName: ""
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  affinity: {}
  podLabels: {}
  podAnnotations: {}

# A second scheduler, which pods choose with `schedulerName`.
scheduler:
  enabled: false
  name: nrt-scheduler
  # `extender` is the stock kube-scheduler with `nrt extender` beside it. `plugin` is the build of scheduler-plugins.
  kind: extender
  replicas: 2  # One leads.
  image:
    repository: ""  # The official one for the kind
    tag: ""  # The one for the cluster's version
    digest: ""
    pullPolicy: IfNotPresent
  port: 10259
  # Laid over the KubeSchedulerConfiguration that the chart writes.
  config: {}
  extraRules: []
  extender:
    weight: 5
    # The extender's config file.
    config:
      listen: 127.0.0.1:8888
      strategy: pack
      undecided: reject
      preempt: true
      agentGrace: 60s
      port: 8082
      logFormat: text
      logLevel: info
    extraArgs: []
    extraEnv: []
    extraVolumeMounts: []
    resources:
      requests: {cpu: 100m, memory: 160Mi}
      limits: {memory: 1Gi}
    securityContext:
      runAsNonRoot: true
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
    startupProbe: {periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 150}
    livenessProbe: {periodSeconds: 20, timeoutSeconds: 5, failureThreshold: 3}
    readinessProbe: {periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 3}
  # Sends new pods that name no scheduler to this one. docs/adopting.md says which.
  adopt:
    enabled: false
    allPods: true  # With false, only those that a kubelet could refuse. Two schedulers then race for a node's room.
    namespaceSelector: {}
    podSelector: {}
  # The container that does it
  webhook:
    config:
      webhookPort: 8443
      port: 8083
      logFormat: text
      logLevel: info
    extraArgs: []
    extraEnv: []
    extraVolumeMounts: []
    resources:
      requests: {cpu: 20m, memory: 64Mi}
      limits: {memory: 256Mi}
    securityContext:
      runAsNonRoot: true
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
    startupProbe: {periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 150}
    livenessProbe: {periodSeconds: 20, timeoutSeconds: 5, failureThreshold: 3}
    readinessProbe: {periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 15}
  plugin:
    mode: cache  # Or discardReservedNodes, or plain
    cacheResyncPeriodSeconds: 5
    scoringStrategy: LeastAllocated
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  serviceAccount:
    create: true
    name: ""
    annotations: {}
  resources:
    requests: {cpu: 100m, memory: 128Mi}  # No limit: kube-scheduler grows with the cluster.
  podSecurityContext:
    seccompProfile: {type: RuntimeDefault}
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532  # The official image would run as root.
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
  startupProbe: {periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 150}
  livenessProbe: {periodSeconds: 20, timeoutSeconds: 5, failureThreshold: 3}
  readinessProbe: {periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 3}  # No pod is adopted until it passes.
  priorityClassName: system-cluster-critical
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  affinity: {}
  podLabels: {}
  podAnnotations: {}

# Installed and upgraded unless another owner's is there already. Never removed.
crd:
  install: true

rbac:
  create: true

# Confines each agent to its own node's object, and the controller and the scheduler to one annotation.
admissionPolicy:
  enabled: true

networkPolicy:
  enabled: false
  metricsFrom: []  # Peers that may reach the metrics port. Empty is all.
  egressPorts: [443, 6443, 10250]  # The API server and the kubelet

podMonitor:
  enabled: false
  interval: 30s
  labels: {}

prometheusRule:
  enabled: false
  kind: PrometheusRule  # Or ConfigMap, with a rule file for a Prometheus that has no operator
  matchers: ""  # PromQL label matchers that select this release's metrics. By default by namespace, where there is one.
  labels: {}

dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
