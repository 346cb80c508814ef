{{/*
A component's pod template. Takes a dict:
  root, component
  values       the component's values
  configMap    the name of the ConfigMap in the volume `config`
  files        its content, so that a change rolls the pods
  spec         the fields that only this component has: containers, further volumes and so on
  labels, annotations   optional
*/}}
{{- define "nrt.pod" -}}
{{- $this := list .root .component -}}
{{- $values := .values -}}
{{- $annotations := dict "checksum/config" (toYaml .files | sha256sum) -}}
metadata:
  labels: {{- merge (include "nrt.labels" $this | fromYaml) (default dict .labels) $values.podLabels | toYaml | nindent 4 }}
  annotations: {{- merge $annotations (default dict .annotations) $values.podAnnotations | toYaml | nindent 4 }}
spec:
  serviceAccountName: {{ include "nrt.serviceAccount" $this }}
  enableServiceLinks: false
  terminationGracePeriodSeconds: 10
  {{- with .root.Values.imagePullSecrets }}
  imagePullSecrets: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- range $field := list "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
  {{- with get $values $field }}
  {{ $field }}: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- end }}
  securityContext: {{- toYaml $values.podSecurityContext | nindent 4 }}
  {{- mergeOverwrite (dict "automountServiceAccountToken" true) (omit .spec "volumes") | toYaml | nindent 2 }}
  volumes:
    - name: config
      configMap:
        name: {{ .configMap }}
    {{- with concat (default list .spec.volumes) $values.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end -}}

{{/*
A container. Takes a dict:
  name, image, pullPolicy, args
  values       its values: resources, probes, extraArgs and so on
  port         the entry of `ports` that the probes ask
  probes       the path that each probe asks for
  command, scheme, morePorts, env, volumeMounts   optional
*/}}
{{- define "nrt.container" -}}
name: {{ .name }}
image: {{ .image | quote }}
imagePullPolicy: {{ .pullPolicy }}
{{- with .command }}
command: {{ toJson . }}
{{- end }}
args: {{ concat .args .values.extraArgs | toJson }}
{{- with concat (default list .env) .values.extraEnv }}
env: {{ toJson . }}
{{- end }}
ports: {{ prepend (default list .morePorts) .port | toJson }}
{{- range $probe, $path := .probes }}
{{- with get $.values $probe }}
{{ $probe }}:
  httpGet: {path: {{ $path }}, port: {{ $.port.name }}, scheme: {{ default "HTTP" $.scheme }}}
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
resources: {{ toJson .values.resources }}
securityContext: {{ toJson .values.securityContext }}
terminationMessagePolicy: FallbackToLogsOnError
{{- $config := list (dict "name" "config" "mountPath" "/config" "readOnly" true) }}
volumeMounts: {{ concat $config (default list .volumeMounts) .values.extraVolumeMounts | toJson }}
{{- end -}}

{{/* A container that runs `nrt <name>`. Takes a dict: `root`, `name`, `values`, and any other key of nrt.container. */}}
{{- define "nrt.ownContainer" -}}
{{- $image := .root.Values.image -}}
{{- $defaults := dict
  "image" (include "nrt.imageName" (list $image .root.Chart.AppVersion))
  "pullPolicy" $image.pullPolicy
  "args" (list .name "--config=/config/config.yaml")
  "port" (dict "name" "metrics" "containerPort" .values.config.port)
  "probes" (dict "startupProbe" "/healthz" "livenessProbe" "/healthz" "readinessProbe" "/readyz")
-}}
{{- include "nrt.container" (merge (omit . "root") $defaults) -}}
{{- end -}}
