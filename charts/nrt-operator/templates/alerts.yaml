{{- if .Values.prometheusRule.enabled -}}
{{- $labels := merge (include "nrt.releaseLabels" . | fromYaml) .Values.prometheusRule.labels | toYaml -}}
{{- if eq (toString .Values.prometheusRule.kind) "ConfigMap" -}}
{{- $files := dict "nrt-operator.rules.yaml" (include "nrt.alerts" . | fromYaml) -}}
{{ include "nrt.configMap" (dict "root" . "name" (include "nrt.name" (list . "alerts")) "labels" $labels "files" $files) }}
{{- else -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "nrt.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec: {{- include "nrt.alerts" . | nindent 2 }}
{{- end }}
{{- end }}
