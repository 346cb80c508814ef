{{- range $component := include "nrt.components" . | fromJsonArray }}
{{- $this := list $ $component }}
{{- $account := (get $.Values $component).serviceAccount }}
{{- if $account.create }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "nrt.serviceAccount" $this }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "nrt.labels" $this | nindent 4 }}
  {{- with $account.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
