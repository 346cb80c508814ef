{{- $this := list . "scheduler" -}}
{{- if include "nrt.runs" $this -}}
{{- $values := .Values.scheduler -}}
{{- if or (not $values.kind) (and (include "nrt.adopts" .) (not ($values.webhook).securityContext)) -}}
  {{- fail "the scheduler's default values are missing: upgrade with --reset-then-reuse-values, not --reuse-values" -}}
{{- end -}}
{{- if .Values.agent.config.trial -}}
  {{- fail "scheduler.enabled cannot be used with agent.config.trial: the scheduler needs the objects that a trial doesn't write" -}}
{{- end -}}
{{- $name := include "nrt.name" $this -}}
{{- $labels := include "nrt.labels" $this -}}
{{- $selector := include "nrt.selector" $this | fromYaml -}}
{{- $files := dict "scheduler.yaml" (mergeOverwrite (include "nrt.schedulerConfig" . | fromYaml) $values.config) -}}
{{- $container := set (include "nrt.schedulerContainer" . | fromYaml) "values" $values -}}
{{- $spread := dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway" -}}
{{- $spec := dict
  "containers" (list (include "nrt.container" $container | fromYaml))
  "topologySpreadConstraints" (list (set $spread "labelSelector" (dict "matchLabels" $selector)))
-}}
{{- if eq $values.kind "extender" -}}
  {{- /* A sidecar that has started only once it is ready: no scheduler runs, or takes the lease, before its extender can answer. */ -}}
  {{- $extender := dict "root" . "name" "extender" "values" $values.extender "probes" (dict "startupProbe" "/readyz") -}}
  {{- $_ := set $spec "initContainers" (list (set (include "nrt.ownContainer" $extender | fromYaml) "restartPolicy" "Always")) -}}
  {{- $_ := set $files "config.yaml" $values.extender.config -}}
{{- end -}}
{{- if include "nrt.adopts" . -}}
  {{- $config := $values.webhook.config -}}
  {{- $webhook := dict "root" . "name" "webhook" "values" $values.webhook
    "args" (list "webhook" "--config=/config/webhook.yaml")
    "port" (dict "name" "webhook-metrics" "containerPort" $config.port)
    "morePorts" (list (dict "name" "webhook" "containerPort" $config.webhookPort))
  -}}
  {{- $_ := set $spec "containers" (append $spec.containers (include "nrt.ownContainer" $webhook | fromYaml)) -}}
  {{- $_ := set $files "webhook.yaml" (merge (include "nrt.webhookConfig" . | fromYaml) $config) -}}
{{- end -}}
{{ include "nrt.configMap" (dict "root" . "name" $name "labels" $labels "files" $files) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ $values.replicas }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  {{- /* `nrt explain` and `nrt doctor` read these. */}}
  {{- $annotations := dict "nrt-operator/scheduler-name" $values.name "nrt-operator/scheduler-kind" $values.kind }}
  {{- if include "nrt.adopts" . }}
    {{- $selects := or $values.adopt.namespaceSelector $values.adopt.podSelector }}
    {{- $_ := set $annotations "nrt-operator/adopts" (ternary "all" "some" (empty $selects)) }}
  {{- end }}
  {{- $pod := dict "root" . "component" "scheduler" "values" $values "configMap" $name "files" $files "spec" $spec }}
  template: {{- include "nrt.pod" (set $pod "annotations" $annotations) | nindent 4 }}
{{- end }}
