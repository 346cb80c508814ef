{{- if .Values.prometheusRule.enabled -}}
{{- $ours := printf "job=\"nrt-operator\", namespace=%q" .Release.Namespace -}}
{{- $subject := "The {{ $labels.container }} on {{ $labels.node }}" -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "nrt.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "nrt.releaseLabels" . | fromYaml) .Values.prometheusRule.labels | toYaml | nindent 4 }}
spec:
  groups:
    - name: nrt-operator
      rules:
        - alert: NrtDown
          expr: up{ {{- $ours -}} } == 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: An nrt-operator pod does not answer.
            description: {{ $subject }} cannot be scraped. A stopped agent leaves stale figures for the scheduler.
        - alert: NrtNotReady
          expr: nrt_ready{ {{- $ours -}} } == 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: An nrt-operator pod cannot do its job.
            description: {{ $subject }} is not ready. Its /readyz and its log say why.
        - alert: NrtErrors
          expr: rate(nrt_errors_total{ {{- $ours -}} }[5m]) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: An nrt-operator pod keeps meeting errors.
            description: {{ $subject }} has met errors with the cause {{ "{{ $labels.cause }}" }} for 30 minutes.
        {{- if not .Values.kubelet.socketOnly }}
        - alert: NrtAccountingEstimated
          expr: nrt_accounting_exact{ {{- $ours -}} } == 0 and nrt_ready{ {{- $ours -}} } == 1
          for: 30m
          labels: {severity: info}
          annotations:
            summary: A node's figures are estimates, so some of its room may go unused.
            description: {{ $subject }} cannot use the kubelet's state files. Check kubelet.rootDir.
        {{- end }}
        {{- if .Values.controller.enabled }}
        - alert: NrtPodsWaiting
          expr: max(nrt_controller_waiting_pods{ {{- $ours -}} }) > 0
          for: 30m
          labels: {severity: info}
          annotations:
            summary: Pods have been waiting for a NUMA zone for 30 minutes.
            description: Run `nrt explain` on one. If it fits, compare the scheduler's profile with the agent's settings.
        {{- end }}
{{- end }}
