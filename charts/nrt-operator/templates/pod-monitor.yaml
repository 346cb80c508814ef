{{- if .Values.podMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "nrt.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "nrt.releaseLabels" . | fromYaml) .Values.podMonitor.labels | toYaml | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "nrt.releaseSelector" . | nindent 6 }}
  podMetricsEndpoints:
    {{- range ternary (list "metrics") (list "metrics" "webhook-metrics") (empty (include "nrt.adopts" .)) }}
    - port: {{ . }}
      interval: {{ $.Values.podMonitor.interval }}
      relabelings:
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: node
    {{- end }}
{{- end }}
