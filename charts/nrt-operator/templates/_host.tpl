{{/*
What the agent sees of its node, and the settings that point at it. Takes the `kubelet` values. docs/security.md gives the
reasons.
*/}}
{{- define "nrt.host" -}}
{{- $kubelet := . -}}
{{- $root := clean $kubelet.rootDir -}}
{{- $state := not $kubelet.socketOnly -}}
{{- $devices := and $state (not (empty $kubelet.devicePluginDir)) -}}
{{- $config := and $kubelet.configPath (clean $kubelet.configPath) -}}
{{- $configInRoot := and $state (hasPrefix (printf "%s/" $root) $config) -}}

{{- /* Folders rather than files wherever possible: the kubelet replaces its socket and its state files. */ -}}
{{- $paths := list (dict "name" "pod-resources" "path" (printf "%s/pod-resources" $root)) -}}
{{- if $state }}{{ $paths = append $paths (dict "name" "kubelet" "path" $root) }}{{ end -}}
{{- if $devices }}{{ $paths = append $paths (dict "name" "device-plugins" "path" $kubelet.devicePluginDir) }}{{ end -}}
{{- with $kubelet.configDropInDir }}{{ $paths = append $paths (dict "name" "kubelet-drop-ins" "path" .) }}{{ end -}}
{{- if and $config (not $configInRoot) -}}
{{- /* The file alone: its folder, such as /etc/kubernetes, can hold credentials. */ -}}
{{- $paths = append $paths (dict "name" "kubelet-config" "path" $config "file" (not (hasSuffix ".d" $config))) -}}
{{- end -}}
{{- $covers := ternary $kubelet.covers list $state -}}

config:
  podresourcesSocket: /host/pod-resources/kubelet.sock
  kubeletStateDir: {{ ternary "/host/kubelet" "" $state | quote }}
  devicePluginDir: {{ ternary "/host/device-plugins" "" $devices | quote }}
  {{- if $configInRoot }}
  kubeletConfigFile: {{ print "/host/kubelet" (trimPrefix $root $config) | quote }}
  {{- else if $config }}
  kubeletConfigFile: /host/kubelet-config
  {{- end }}
  {{- if $kubelet.configDropInDir }}
  kubeletConfigDir: /host/kubelet-drop-ins
  {{- end }}
env:
  - name: NODE_NAME
    valueFrom:
      fieldRef:
        fieldPath: spec.nodeName
  {{- with $covers }}
  - name: NRT_COVERED_DIRS
    value: /host/kubelet/{{ join ":/host/kubelet/" . }}
  {{- end }}
volumeMounts:
  {{- range $paths }}
  - name: {{ .name }}
    mountPath: /host/{{ .name }}
    readOnly: true
    {{- if eq .name "kubelet" }}
    # Without it the agent would keep other pods' volumes mounted after the kubelet has let them go.
    mountPropagation: HostToContainer
    {{- end }}
  {{- end }}
  {{- range $index, $folder := $covers }}
  - name: cover-{{ $index }}
    mountPath: /host/kubelet/{{ $folder }}
    readOnly: true
  {{- end }}
volumes:
  {{- range $paths }}
  - name: {{ .name }}
    hostPath:
      path: {{ .path | quote }}
      type: {{ if .file }}File{{ else }}Directory{{ end }}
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
