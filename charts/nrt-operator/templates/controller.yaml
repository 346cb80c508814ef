{{- $this := list . "controller" -}}
{{- if include "nrt.runs" $this -}}
{{- $values := .Values.controller -}}
{{- $name := include "nrt.name" $this -}}
{{- $labels := include "nrt.labels" $this -}}
{{- $files := dict "config.yaml" $values.config -}}
{{- $container := include "nrt.ownContainer" (dict "root" . "name" "controller" "values" $values) | fromYaml -}}
{{- $spec := dict "containers" (list $container) -}}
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
    matchLabels: {{- include "nrt.selector" $this | nindent 6 }}
  {{- $pod := dict "root" . "component" "controller" "values" $values "configMap" $name "files" $files "spec" $spec }}
  template: {{- include "nrt.pod" $pod | nindent 4 }}
{{- end }}
