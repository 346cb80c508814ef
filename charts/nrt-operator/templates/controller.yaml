{{- $this := list . "controller" -}}
{{- if include "nrt.runs" $this -}}
{{- $values := .Values.controller -}}
{{- $name := include "nrt.name" $this -}}
{{- $labels := include "nrt.labels" $this -}}
{{- $owner := include "nrt.name" (list . "stand-ins") -}}
{{- $config := deepCopy $values.config -}}
{{- if include "nrt.scalesUp" . }}{{ $_ := set $config "standInOwner" $owner }}{{ end -}}
{{- $files := dict "config.yaml" $config -}}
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
{{- if include "nrt.scalesUp" . }}
{{- if not .Values.admissionPolicy.enabled }}
{{- fail "controller.config.scaleUp needs admissionPolicy.enabled: without it the controller could run any pod in this namespace" }}
{{- end }}
---
# It owns the stand-ins, so that none is left asking for a node after an uninstall, or once scaleUp is `none`.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $owner }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
{{- end }}
{{- end }}
