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
  # Subfolders of rootDir that the agent sees as empty.
  covers: [pki, plugins, plugins_registry, pods]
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
  podSecurityContext:
    seccompProfile: {type: RuntimeDefault}
  securityContext:
    # Root owns the socket and the state files, so reading them takes UID 0 and no capability.
    runAsUser: 0
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
  livenessProbe: {initialDelaySeconds: 10, periodSeconds: 20, timeoutSeconds: 5, failureThreshold: 3}
  readinessProbe: {periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 3}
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

controller:
  enabled: true
  replicas: 1
  # The controller's config file.
  config:
    wakePeriod: 5s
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
  podSecurityContext:
    seccompProfile: {type: RuntimeDefault}
  securityContext:
    runAsNonRoot: true  # The image's user is 65532.
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
  livenessProbe: {initialDelaySeconds: 10, periodSeconds: 20, timeoutSeconds: 5, failureThreshold: 3}
  readinessProbe: {periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 3}
  priorityClassName: ""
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

# Confines each agent to its own node's object, and the controller to its annotation.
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

# These two need the labels that podMonitor puts on the metrics.
prometheusRule:
  enabled: false
  labels: {}

dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
