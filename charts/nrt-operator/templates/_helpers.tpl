{{/*
A helper whose argument is a list takes the root context and a component: "agent", "controller" or "scheduler".

`helm upgrade --reuse-values` leaves out every value that the installed release didn't have. So templates reach the newer
values as in `(.Values.scheduler).enabled`, which is false where `scheduler` is missing.
*/}}

{{- define "nrt.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) -}}
{{- default $name .Values.fullnameOverride | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "nrt.name" -}}
{{- include "nrt.fullname" (first .) }}-{{ last . -}}
{{- end -}}

{{/* The components that this release runs, as JSON. A trial writes no object, so it has no controller. */}}
{{- define "nrt.components" -}}
{{- $components := list "agent" -}}
{{- if and .Values.controller.enabled (not .Values.agent.config.trial) -}}
{{- $components = append $components "controller" -}}
{{- end -}}
{{- if (.Values.scheduler).enabled -}}
{{- $components = append $components "scheduler" -}}
{{- end -}}
{{- toJson $components -}}
{{- end -}}

{{/* Not empty if this release runs the component. */}}
{{- define "nrt.runs" -}}
{{- if include "nrt.components" (first .) | fromJsonArray | has (last .) }}true{{ end -}}
{{- end -}}

{{/* The autoscaler that the controller asks for nodes. Empty if it asks none. */}}
{{- define "nrt.scalesUp" -}}
{{- $autoscaler := default "none" .Values.controller.config.scaleUp -}}
{{- if and (include "nrt.runs" (list . "controller")) (ne $autoscaler "none") }}{{ $autoscaler }}{{ end -}}
{{- end -}}

{{/* The name is fixed: `nrt prune`, `nrt doctor` and the extender find the agents by it. */}}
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

{{/* Takes a list: an `image` value, and the tag to use if it has none. */}}
{{- define "nrt.imageName" -}}
{{- $tag := last . -}}
{{- with first . -}}
{{- .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ default $tag .tag }}{{ end -}}
{{- end -}}
{{- end -}}

{{/* Takes a dict: the `root` context, a `name`, `labels` as YAML, and `files`, which maps names to their content. */}}
{{- define "nrt.configMap" -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .name }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{- .labels | nindent 4 }}
data:
  {{- range $name, $content := .files }}
  {{ $name }}: |
    {{- toYaml $content | nindent 4 }}
  {{- end }}
{{- end -}}
