{{/* Not empty if this release adopts pods. */}}
{{- define "nrt.adopts" -}}
{{- if ((.Values.scheduler).adopt).enabled }}true{{ end -}}
{{- end -}}

{{/* The API server calls webhooks in the order of these names. Ours comes last, to see what the others have added. */}}
{{- define "nrt.webhookConfiguration" -}}
zzzz-{{ include "nrt.name" (list . "adopt") }}
{{- end -}}

{{/* The webhook's settings that the chart decides. */}}
{{- define "nrt.webhookConfig" -}}
{{- $scheduler := .Values.scheduler -}}
{{- $readiness := (include "nrt.schedulerContainer" . | fromYaml).probes.readinessProbe -}}
configuration: {{ include "nrt.webhookConfiguration" . }}
schedulerName: {{ $scheduler.name | quote }}
schedulerProbes:
  - https://127.0.0.1:{{ $scheduler.port }}{{ $readiness }}
  {{- if eq $scheduler.kind "extender" }}
  - http://127.0.0.1:{{ $scheduler.extender.config.port }}/readyz
  {{- end }}
{{- end -}}

{{/* Takes a list: a user's label selector, and requirements to add to it. Whatever is labelled to opt out is left out too. */}}
{{- define "nrt.adoptSelector" -}}
{{- $selector := default dict (first .) -}}
{{- $optOut := dict "key" "nrt-operator/adopt" "operator" "NotIn" "values" (list "false") -}}
{{- $requirements := concat (default list $selector.matchExpressions) (rest .) (list $optOut) -}}
{{- set (deepCopy $selector) "matchExpressions" $requirements | toYaml -}}
{{- end -}}

{{/*
CEL for "a kubelet could refuse the pod": it is Guaranteed, or it asks for a device. The pod has no status.qosClass yet.
Its requests have been filled from its limits, and a device always has a limit.
*/}}
{{- define "nrt.couldBeRefused" -}}
[object.spec.containers + object.spec.?initContainers.orValue([])].exists(containers,
  containers.exists(c, c.?resources.?limits.orValue({}).exists(name,
    name.contains("/") && !name.contains("kubernetes.io/") && quantity(c.resources.limits[name]).isGreaterThan(quantity("0"))))
  || [dyn(containers), dyn([object.spec])].exists(level, level.all(c, ["cpu", "memory"].all(name,
    c.?resources.?limits[?name].hasValue()
    && quantity(c.resources.limits[name]).compareTo(quantity(c.resources.?requests[?name].orValue(c.resources.limits[name]))) == 0))))
{{- end -}}
