{{/*
What the agent's pod sees of its node. Takes a pool: its `kubelet` and `agent` values. docs/security.md gives the reasons.
  config    the agent's settings that point at the mounts
  agent     the mounts of the container with the token and the port
  reader    the arguments and mounts of the container that has neither. Absent in socket-only mode.
  volumes
*/}}
{{- define "nrt.host" -}}
{{- $kubelet := .kubelet -}}
{{- $root := clean $kubelet.rootDir -}}
{{- $state := not $kubelet.socketOnly -}}
{{- $devices := and $state (not (empty $kubelet.devicePluginDir)) -}}

{{- /* Each is mounted at /host/<name>. Folders rather than files wherever possible: the kubelet replaces its files. */ -}}
{{- $socket := dict "name" "pod-resources" "path" (printf "%s/pod-resources" $root) -}}
{{- $paths := list -}}
{{- if $state }}{{ $paths = append $paths (dict "name" "kubelet" "path" $root "propagated" true) }}{{ end -}}
{{- if $devices }}{{ $paths = append $paths (dict "name" "device-plugins" "path" $kubelet.devicePluginDir) }}{{ end -}}
{{- with $kubelet.configDropInDir }}{{ $paths = append $paths (dict "name" "kubelet-drop-ins" "path" .) }}{{ end -}}

{{- $configFile := "" -}}
{{- with and $kubelet.configPath (clean $kubelet.configPath) -}}
  {{- $mount := dict "name" "kubelet-config" "path" . -}}
  {{- $configFile = "/host/kubelet-config" -}}
  {{- if and $state (hasPrefix (printf "%s/" $root) .) -}}
    {{- $configFile = print "/host/kubelet" (trimPrefix $root .) -}}
  {{- else if hasSuffix ".d" . -}}
    {{- $paths = append $paths $mount -}}
  {{- else if or (not $state) (hasPrefix (dir . | trimSuffix "/" | printf "%s/") $root) (eq (dir .) "/home/kubernetes") -}}
    {{- /*
    The file alone: its folder would be in the agent's own container, or would show the root without its covers. GKE mounts
    the root a second time below /home/kubernetes (cluster/gce/gci/configure-helper.sh, prepare-mounter-rootfs).
    */ -}}
    {{- $paths = append $paths (set $mount "file" true) -}}
  {{- else -}}
    {{- $paths = append $paths (merge (dict "path" (dir .) "propagated" true) $mount) -}}
    {{- $configFile = print $configFile "/" (base .) -}}
  {{- end -}}
{{- end -}}

{{- /* pki/ has the kubelet's certificate, so it can't be covered, though the values of earlier releases name it. */ -}}
{{- $builtIn := list "checkpoints" "image_manager" "plugins" "plugins_registry" "pods" "pods-api" -}}
{{- $covers := ternary (without (concat $builtIn (default list $kubelet.covers)) "pki" | uniq) list $state -}}

config:
  podresourcesSocket: /host/pod-resources/kubelet.sock
  kubeletStateDir: {{ ternary "/host/kubelet" "" $state | quote }}
  devicePluginDir: {{ ternary "/host/device-plugins" "" $devices | quote }}
  {{- with $configFile }}
  kubeletConfigFile: {{ quote . }}
  {{- end }}
  {{- if $kubelet.configDropInDir }}
  kubeletConfigDir: /host/kubelet-drop-ins
  {{- end }}
  {{- if $state }}
  readerSocket: /reader/reader.sock
  {{- end }}
agent:
  {{- include "nrt.hostMounts" (prepend (ternary list $paths $state) $socket) | nindent 2 }}
  {{- if $state }}
  - {name: reader-socket, mountPath: /reader, readOnly: true}
reader:
  args:
    - reader
    - --socket=/reader/reader.sock
    {{- range list "cpu_manager_state" "memory_manager_state" "kubeadm-flags.env" "pki/kubelet.crt" }}
    - --file=/host/kubelet/{{ . }}
    {{- end }}
    {{- if $devices }}
    - --file=/host/device-plugins/kubelet_internal_checkpoint
    {{- end }}
    {{- $config := default "/host/kubelet/config.yaml" $configFile }}
    {{- if hasPrefix "file:///host/" (toString .agent.config.kubeletConfigUri) }}
      {{- $config = trimPrefix "file://" .agent.config.kubeletConfigUri }}
    {{- end }}
    - {{ print "--file=" $config | quote }}
    {{- if $kubelet.configDropInDir }}
    - --drop-ins=/host/kubelet-drop-ins
    {{- else }}
    - {{ print "--drop-ins=" $config (ternary "" ".d" (hasSuffix ".d" (clean $kubelet.configPath))) | quote }}
    {{- end }}
  volumeMounts:
    - {name: reader-socket, mountPath: /reader}
    {{- include "nrt.hostMounts" $paths | nindent 4 }}
    {{- range $index, $folder := $covers }}
    - {name: cover-{{ $index }}, mountPath: /host/kubelet/{{ $folder }}, readOnly: true}
    {{- end }}
  {{- end }}
volumes:
  {{- range prepend $paths $socket }}
  - name: {{ .name }}
    hostPath:
      path: {{ .path | quote }}
      type: {{ if .file }}File{{ else }}Directory{{ end }}
  {{- end }}
  {{- if $state }}
  - {name: reader-socket, emptyDir: {}}
  {{- end }}
  {{- range $index, $folder := $covers }}
  - name: cover-{{ $index }}
    {{- if has $folder (list "plugins" "plugins_registry" "pods") }}
    emptyDir: {}  # Every kubelet makes these three.
    {{- else }}
    # A runtime cannot make a missing mount point inside a read-only mount. Covering the folder with an empty one
    # inside it has the kubelet make both.
    hostPath:
      path: {{ printf "%s/%s/.nrt-operator-cover" $root $folder | quote }}
      type: DirectoryOrCreate
    {{- end }}
  {{- end }}
{{- end -}}

{{- define "nrt.hostMounts" -}}
{{- range . }}
- name: {{ .name }}
  mountPath: /host/{{ .name }}
  readOnly: true
  {{- if .propagated }}
  # Without it the container would keep other pods' volumes mounted after the kubelet has let them go.
  mountPropagation: HostToContainer
  {{- end }}
{{- end }}
{{- end -}}

{{/* What Kubernetes would mount into every container of a pod. The agent's pod gives it to one. */}}
{{- define "nrt.tokenVolume" -}}
name: api-token
projected:
  sources:
    - serviceAccountToken: {path: token, expirationSeconds: 3607}
    - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
    - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
{{- end -}}

{{/*
The containers and volumes of the agent's pod. Takes a dict: the `root` context, the `agent` values, and `host` from nrt.host.
*/}}
{{- define "nrt.agentSpec" -}}
{{- $token := dict "name" "api-token" "mountPath" "/var/run/secrets/kubernetes.io/serviceaccount" "readOnly" true -}}
{{- $nodeName := dict "name" "NODE_NAME" "valueFrom" (dict "fieldRef" (dict "fieldPath" "spec.nodeName")) -}}
{{- $agent := dict "root" .root "name" "agent" "values" .agent "env" (list $nodeName) "volumeMounts" (append .host.agent $token) -}}
automountServiceAccountToken: false
containers:
  - {{- include "nrt.ownContainer" $agent | nindent 4 }}
{{- with .host.reader }}
# A sidecar, so that it starts before the agent and stops after it
initContainers:
  - name: reader
    restartPolicy: Always
    image: {{ include "nrt.imageName" (list $.root.Values.image $.root.Chart.AppVersion) | quote }}
    imagePullPolicy: {{ $.root.Values.image.pullPolicy }}
    args: {{ toJson .args }}
    {{- $resources := dict "requests" (dict "cpu" "5m" "memory" "16Mi") "limits" (dict "memory" "48Mi") }}
    resources: {{ default $resources $.agent.readerResources | toJson }}
    securityContext: {{ toJson $.agent.securityContext }}
    terminationMessagePolicy: FallbackToLogsOnError
    volumeMounts: {{ toJson .volumeMounts }}
{{- end }}
volumes: {{ append .host.volumes (include "nrt.tokenVolume" . | fromYaml) | toJson }}
{{- end -}}
