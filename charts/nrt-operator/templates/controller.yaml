{{- if .Values.controller.enabled -}}
{{- $controller := list . "controller" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "nrt.name" $controller }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nrt.labels" $controller | nindent 4 }}
spec:
  replicas: {{ .Values.controller.replicas }}
  selector:
    matchLabels: {{- include "nrt.selector" $controller | nindent 6 }}
  template: {{- include "nrt.pod" (append $controller dict) | nindent 4 }}
{{- end }}
