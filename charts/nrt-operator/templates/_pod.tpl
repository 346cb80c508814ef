{{/*
The pod template of either component. Takes a list: the root context, the component, and a dict with the component's own
env, volumeMounts and volumes.
*/}}
{{- define "nrt.pod" -}}
{{- $root := index . 0 -}}
{{- $component := index . 1 -}}
{{- $own := index . 2 -}}
{{- $this := list $root $component -}}
{{- $values := get $root.Values $component -}}
metadata:
  labels:
    {{- merge (include "nrt.labels" $this | fromYaml) $values.podLabels | toYaml | nindent 4 }}
  annotations:
    checksum/config: {{ include "nrt.config" $this | sha256sum | quote }}
    {{- with $values.podAnnotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  serviceAccountName: {{ include "nrt.serviceAccount" $this }}
  automountServiceAccountToken: true
  enableServiceLinks: false
  terminationGracePeriodSeconds: 10
  {{- with $root.Values.imagePullSecrets }}
  imagePullSecrets: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- range $field := list "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
  {{- with get $values $field }}
  {{ $field }}: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- end }}
  securityContext: {{- toYaml $values.podSecurityContext | nindent 4 }}
  containers:
    - name: {{ $component }}
      image: {{ include "nrt.image" $root | quote }}
      imagePullPolicy: {{ $root.Values.image.pullPolicy }}
      args:
        - {{ $component }}
        - --config=/config/config.yaml
        {{- with $values.extraArgs }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with concat (default list $own.env) $values.extraEnv }}
      env: {{- toYaml . | nindent 8 }}
      {{- end }}
      ports:
        - name: metrics
          containerPort: {{ $values.config.port }}
      {{- range $probe, $path := dict "livenessProbe" "/healthz" "readinessProbe" "/readyz" }}
      {{- with get $values $probe }}
      {{ $probe }}:
        httpGet:
          path: {{ $path }}
          port: metrics
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      resources: {{- toYaml $values.resources | nindent 8 }}
      securityContext: {{- toYaml $values.securityContext | nindent 8 }}
      terminationMessagePolicy: FallbackToLogsOnError
      volumeMounts:
        - name: config
          mountPath: /config
          readOnly: true
        {{- with concat (default list $own.volumeMounts) $values.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - name: config
      configMap:
        name: {{ include "nrt.name" $this }}
    {{- with concat (default list $own.volumes) $values.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end -}}
