{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "nrt.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nrt.releaseLabels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "nrt.releaseSelector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - port: metrics
        {{- if and (.Values.scheduler).enabled (eq .Values.scheduler.kind "extender") }}
        - port: {{ .Values.scheduler.extender.config.port }}  # Not every network plugin finds a sidecar's port by name.
        {{- end }}
        {{- if include "nrt.adopts" . }}
        - port: webhook-metrics
        {{- end }}
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- if include "nrt.adopts" . }}
    # From anywhere, since no selector names the API server.
    - ports:
        - port: webhook
    {{- end }}
  # No component needs DNS.
  egress:
    - ports:
        {{- range .Values.networkPolicy.egressPorts }}
        - port: {{ . }}
        {{- end }}
{{- end }}
