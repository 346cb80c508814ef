{{- $agent := list . "agent" -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "nrt.name" $agent }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nrt.labels" $agent | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "nrt.selector" $agent | nindent 6 }}
  updateStrategy:
    type: {{ .Values.agent.updateStrategy.type }}
    {{- if eq .Values.agent.updateStrategy.type "RollingUpdate" }}
    rollingUpdate: {{- toYaml .Values.agent.updateStrategy.rollingUpdate | nindent 6 }}
    {{- end }}
  template: {{- include "nrt.pod" (append $agent (include "nrt.host" . | fromYaml)) | nindent 4 }}
