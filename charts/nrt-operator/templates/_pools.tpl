{{/*
The agents' DaemonSets, as a JSON list of `pool`, `kubelet` and `agent`. The first is for the nodes of no pool.
A node has one value of nodePoolLabel, and a value has one pool, so no two DaemonSets want the same node.
*/}}
{{- define "nrt.pools" -}}
{{- $label := .Values.nodePoolLabel -}}
{{- $base := pick .Values "kubelet" "agent" -}}
{{- $pools := list -}}
{{- $poolOf := dict -}}
{{- range $name, $own := .Values.nodePools -}}
  {{- $_ := required "nodePoolLabel is needed with nodePools: the node label that tells the pools apart" $label -}}
  {{- $labelValues := default (list $name) $own.labelValues -}}
  {{- range $labelValues -}}
    {{- if hasKey $poolOf . -}}
      {{- fail (printf "nodePools %s and %s both have the nodes with %s=%s" (get $poolOf .) $name $label .) -}}
    {{- end -}}
    {{- $_ := set $poolOf . $name -}}
  {{- end -}}
  {{- if or ($own.agent).serviceAccount (hasKey (default dict ($own.agent).config) "trial") -}}
    {{- fail (printf "nodePools.%s cannot set agent.serviceAccount or agent.config.trial: all agents have the same rights" $name) -}}
  {{- end -}}
  {{- $pool := mergeOverwrite (deepCopy $base) (pick (deepCopy $own) "kubelet" "agent") (dict "pool" $name) -}}
  {{- include "nrt.confine" (list $ $pool.agent (dict "key" $label "operator" "In" "values" $labelValues)) -}}
  {{- $pools = append $pools $pool -}}
{{- end -}}
{{- $rest := deepCopy $base -}}
{{- if $pools -}}
  {{- include "nrt.confine" (list $ $rest.agent (dict "key" $label "operator" "NotIn" "values" (keys $poolOf | sortAlpha))) -}}
{{- end -}}
{{- prepend $pools $rest | toJson -}}
{{- end -}}

{{/* Narrows an agent's affinity in place. Takes a list: the root context, the agent's values and a node requirement. */}}
{{- define "nrt.confine" -}}
{{- $agent := index . 1 -}}
{{- $requirement := last . -}}
{{- $required := "requiredDuringSchedulingIgnoredDuringExecution" -}}
{{- $affinity := default dict $agent.affinity -}}
{{- if not (has (toString (default 0 ($agent.updateStrategy.rollingUpdate).maxSurge)) (list "0" "0%")) -}}
  {{- fail "agent.updateStrategy.rollingUpdate.maxSurge cannot be used with nodePools, which allow one agent on a node" -}}
{{- end -}}

{{- /* A node need match only one term, so each term gets the requirement. */ -}}
{{- $terms := dig "nodeAffinity" $required "nodeSelectorTerms" (list dict) $affinity -}}
{{- range $terms -}}
  {{- $_ := set . "matchExpressions" (append (default list .matchExpressions) $requirement) -}}
{{- end -}}

{{- /* When a node changes pools, its new agent waits until the old one has gone. */ -}}
{{- $agents := dict "matchLabels" (include "nrt.selector" (list (first .) "agent") | fromYaml) -}}
{{- $apart := dict "labelSelector" $agents "topologyKey" "kubernetes.io/hostname" -}}

{{- $_ := set $agent "affinity" (mergeOverwrite $affinity (dict
  "nodeAffinity" (dict $required (dict "nodeSelectorTerms" $terms))
  "podAntiAffinity" (dict $required (append (dig "podAntiAffinity" $required list $affinity) $apart))
)) -}}
{{- end -}}
