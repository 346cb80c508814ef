{{/* The scheduler's image. A scheduler may be no newer than its API server, so by default it has the cluster's version. */}}
{{- define "nrt.schedulerImage" -}}
{{- $image := deepCopy .Values.scheduler.image -}}
{{- /* Providers add to the version, as in v1.33.4-eks-1a2b3c. */ -}}
{{- $version := semver .Capabilities.KubeVersion.Version -}}
{{- /*
Vendors go on with patch releases after Kubernetes has ended a minor version, and number them from 100, as in 1.30.101.
A scheduler of the same minor version will do, so those get Kubernetes' last one.
*/ -}}
{{- $lastPatches := dict "30" 14 "31" 14 "32" 13 "33" 13 -}}
{{- $patch := min $version.Patch (default $version.Patch (get $lastPatches (toString $version.Minor))) -}}
{{- $tag := ternary (printf "v%d.%d.%d" $version.Major $version.Minor $patch) "" (lt $patch 100) -}}
{{- $repository := "registry.k8s.io/kube-scheduler" -}}
{{- if eq .Values.scheduler.kind "plugin" -}}
  {{- $repository = "registry.k8s.io/scheduler-plugins/kube-scheduler" -}}
  {{- $releases := dict "30" "v0.30.12" "31" "v0.31.8" "32" "v0.32.7" "33" "v0.33.5" "34" "v0.34.7" -}}
  {{- $tag = get $releases (toString $version.Minor) -}}
{{- end -}}
{{- if not (or $tag $image.tag $image.digest) -}}
  {{- fail (printf "scheduler.image.tag is needed: this chart knows no release of %s for Kubernetes %s" $repository $version.Original) -}}
{{- end -}}
{{- include "nrt.imageName" (list (merge $image (dict "repository" $repository)) $tag) -}}
{{- end -}}

{{/* The KubeSchedulerConfiguration, before `scheduler.config` is laid over it. */}}
{{- define "nrt.schedulerConfig" -}}
{{- $scheduler := .Values.scheduler -}}
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection:
  leaderElect: true
  resourceName: {{ $scheduler.name | quote }}
profiles:
  - schedulerName: {{ $scheduler.name | quote }}
{{- if eq $scheduler.kind "plugin" }}
    plugins:
      multiPoint:
        enabled:
          - name: NodeResourceTopologyMatch
    pluginConfig:
      - name: NodeResourceTopologyMatch
        args: {{- include "nrt.pluginArgs" . | nindent 10 }}
{{- else }}
    pluginConfig:
      # It would stop at a sample of nodes, in which the extender may find no zone to free.
      - name: DefaultPreemption
        args: {minCandidateNodesPercentage: 100}
# The extender sees only the nodes that the scheduler samples, and the one with room could be among the rest.
percentageOfNodesToScore: 100
extenders:
  # Never `ignorable`: with it, the scheduler itself binds a pod that the extender has refused.
  - urlPrefix: http://{{ $scheduler.extender.config.listen }}
    filterVerb: filter
    prioritizeVerb: prioritize
    preemptVerb: preempt
    bindVerb: bind
    weight: {{ $scheduler.extender.weight }}
    nodeCacheCapable: true
    httpTimeout: 10s
{{- end }}
{{- end -}}

{{/* The plugin takes fresh figures only if it hashes the same pods as the agents do. */}}
{{- define "nrt.pluginArgs" -}}
{{- $plugin := .Values.scheduler.plugin -}}
{{- $agent := .Values.agent.config -}}
scoringStrategy:
  type: {{ $plugin.scoringStrategy }}
{{- if eq $plugin.mode "discardReservedNodes" }}
discardReservedNodes: true
{{- else if eq $plugin.mode "cache" }}
{{- if not $agent.podsFingerprint }}
  {{- fail "scheduler.plugin.mode=cache needs agent.config.podsFingerprint, or the scheduler never refreshes its figures" }}
{{- end }}
{{- range $pool := include "nrt.pools" . | fromJsonArray }}
  {{- range list "podsFingerprint" "podsFingerprintMethod" "informerMode" }}
    {{- if ne (get $pool.agent.config .) (get $agent .) }}
      {{- fail (printf "nodePools.%s cannot change agent.config.%s: the caching plugin hashes every node's pods alike" $pool.pool .) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $pods := ternary "All" "OnlyExclusiveResources" (eq $agent.podsFingerprintMethod "all") }}
cacheResyncPeriodSeconds: {{ $plugin.cacheResyncPeriodSeconds }}
cache:
  informerMode: {{ $agent.informerMode }}
  resyncMethod: {{ $pods }}
  foreignPodsDetect: {{ $pods }}
{{- end }}
{{- end -}}

{{/* What kube-scheduler's container has of its own: the keys of nrt.container. */}}
{{- define "nrt.schedulerContainer" -}}
{{- $scheduler := .Values.scheduler -}}
name: kube-scheduler
image: {{ include "nrt.schedulerImage" . | quote }}
pullPolicy: {{ $scheduler.image.pullPolicy }}
command: [kube-scheduler]
args:
  - --config=/config/scheduler.yaml
  - --secure-port={{ $scheduler.port }}
  - --leader-elect-resource-namespace=$(POD_NAMESPACE)
  # That lookup takes a right in kube-system, and serves only clients with certificates.
  - --authentication-skip-lookup
env:
  - name: POD_NAMESPACE
    valueFrom:
      fieldRef:
        fieldPath: metadata.namespace
port: {name: https, containerPort: {{ $scheduler.port }}}
scheme: HTTPS
probes:
  startupProbe: /healthz
  livenessProbe: /healthz
  # From 1.31, /readyz fails until the scheduler has listed all that it watches, and so shows a missing right.
  readinessProbe: {{ ternary "/readyz" "/healthz" (semverCompare ">=1.31.0-0" .Capabilities.KubeVersion.Version) }}
{{- end -}}
