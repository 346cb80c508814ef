{{- range $component := include "nrt.components" . | fromJsonArray }}
{{- $this := list $ $component }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "nrt.name" $this }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "nrt.labels" $this | nindent 4 }}
data:
  config.yaml: |
    {{- include "nrt.config" $this | nindent 4 }}
{{- end }}
