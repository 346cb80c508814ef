{{- $this := list . "agent" -}}
{{- range include "nrt.pools" . | fromJsonArray }}
{{- $name := list (include "nrt.name" $this) .pool | compact | join "-" }}
{{- $poolLabel := ternary dict (dict "nrt-operator/pool" .pool) (empty .pool) }}
{{- $labels := merge (include "nrt.labels" $this | fromYaml) $poolLabel | toYaml }}
{{- $host := include "nrt.host" . | fromYaml }}
{{- /* The paths are in the file too, so that `nrt scan --config` in the pod reads what the agent reads. */}}
{{- $files := dict "config.yaml" (merge $host.config .agent.config) }}
{{- $spec := include "nrt.agentSpec" (dict "root" $ "agent" .agent "host" $host) | fromYaml }}
---
{{ include "nrt.configMap" (dict "root" $ "name" $name "labels" $labels "files" $files) }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- merge (include "nrt.selector" $this | fromYaml) $poolLabel | toYaml | nindent 6 }}
  updateStrategy:
    type: {{ .agent.updateStrategy.type }}
    {{- if eq .agent.updateStrategy.type "RollingUpdate" }}
    rollingUpdate: {{- toYaml .agent.updateStrategy.rollingUpdate | nindent 6 }}
    {{- end }}
  {{- $pod := dict "root" $ "component" "agent" "values" .agent "configMap" $name "files" $files "spec" $spec }}
  {{- $_ := set $pod "annotations" (dict "kubectl.kubernetes.io/default-container" "agent") }}
  template: {{- include "nrt.pod" (set $pod "labels" $poolLabel) | nindent 4 }}
{{- end }}
