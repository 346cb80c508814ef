{{- /*
A template rather than a file in crds/: there, Helm 3 would never upgrade it, and Helm 4 would fail on one that the
scheduler's chart or another updater has installed.
*/ -}}
{{- if .Values.crd.install -}}
{{- $crd := .Files.Get "files/noderesourcetopologies.yaml" | fromYaml -}}
{{- $existing := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name -}}
{{- $release := dig "metadata" "annotations" "meta.helm.sh/release-name" "" $existing -}}
{{- $namespace := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $existing -}}
{{- if or (not $existing) (and (eq $release .Release.Name) (eq $namespace .Release.Namespace)) -}}
{{- /* Removing the CRD would remove every object with it. */ -}}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" -}}
{{- $_ := set $crd.metadata "labels" (include "nrt.releaseLabels" . | fromYaml) -}}
{{- toYaml $crd }}
{{- end }}
{{- end }}
