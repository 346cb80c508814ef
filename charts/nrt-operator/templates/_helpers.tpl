{{/* A helper whose argument is a list takes the root context and a component: "agent" or "controller". */}}

{{- define "nrt.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) -}}
{{- default $name .Values.fullnameOverride | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "nrt.name" -}}
{{- include "nrt.fullname" (first .) }}-{{ last . -}}
{{- end -}}

{{/* The components that this release runs, as JSON. */}}
{{- define "nrt.components" -}}
{{- ternary (list "agent" "controller") (list "agent") .Values.controller.enabled | toJson -}}
{{- end -}}

{{/* The name is fixed: `nrt prune` and `nrt doctor` find the agents by it. */}}
{{- define "nrt.releaseSelector" -}}
app.kubernetes.io/name: nrt-operator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "nrt.selector" -}}
{{ include "nrt.releaseSelector" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "nrt.releaseLabels" -}}
{{- $labels := include "nrt.releaseSelector" . | fromYaml -}}
{{- $_ := set $labels "app.kubernetes.io/version" .Chart.AppVersion -}}
{{- $_ := set $labels "app.kubernetes.io/managed-by" .Release.Service -}}
{{- $_ := set $labels "helm.sh/chart" (printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_") -}}
{{- merge $labels .Values.commonLabels | toYaml -}}
{{- end -}}

{{- define "nrt.labels" -}}
{{- set (include "nrt.releaseLabels" (first .) | fromYaml) "app.kubernetes.io/component" (last .) | toYaml -}}
{{- end -}}

{{- define "nrt.serviceAccount" -}}
{{- $account := (get (first .).Values (last .)).serviceAccount -}}
{{- if $account.create -}}
{{- default (include "nrt.name" .) $account.name -}}
{{- else -}}
{{- required (printf "%s.serviceAccount.name is needed when the chart does not create the account" (last .)) $account.name -}}
{{- end -}}
{{- end -}}

{{- define "nrt.username" -}}
system:serviceaccount:{{ (first .).Release.Namespace }}:{{ include "nrt.serviceAccount" . }}
{{- end -}}

{{/* The agent's paths are in the file too, so that `nrt scan --config` in its pod reads what it reads. */}}
{{- define "nrt.config" -}}
{{- $paths := ternary (include "nrt.host" (first .) | fromYaml).config dict (eq (last .) "agent") -}}
{{- merge $paths (get (first .).Values (last .)).config | toYaml -}}
{{- end -}}

{{- define "nrt.image" -}}
{{- with .Values.image -}}
{{- .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ default $.Chart.AppVersion .tag }}{{ end -}}
{{- end -}}
{{- end -}}
