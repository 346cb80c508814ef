{{- if .Values.dashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "nrt.fullname" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "nrt.releaseLabels" . | fromYaml) .Values.dashboard.labels | toYaml | nindent 4 }}
data:
  nrt-operator.json: |
    {{- .Files.Get "dashboards/nrt-operator.json" | nindent 4 }}
{{- end }}
