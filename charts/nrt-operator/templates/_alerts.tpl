{{/*
A Prometheus rule file. It relies only on the labels `job` and `instance`, which every scraper sets. A series without a
`namespace` label counts as this release's.
*/}}
{{- define "nrt.alerts" -}}
{{- $ours := default (printf "namespace=~\"%s|\"" .Release.Namespace) .Values.prometheusRule.matchers -}}
{{- $subject := "{{ or $labels.pod $labels.instance }}{{ with $labels.node }} on {{ . }}{{ end }}" -}}
groups:
  - name: nrt-operator
    rules:
      - alert: NrtDown
        # A target is ours if it has had our metrics, or if its job says so, as the PodMonitor's does.
        expr: >-
          up == 0 and on (job, instance)
          (last_over_time(nrt_ready{ {{- $ours -}} }[6h]) or up{job="nrt-operator", {{ $ours -}} })
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: An nrt-operator pod does not answer.
          description: >-
            {{ $subject }} cannot be scraped. A stopped agent leaves stale figures for the scheduler.
      - alert: NrtNotReady
        expr: nrt_ready{ {{- $ours -}} } == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: An nrt-operator pod cannot do its job.
          description: >-
            {{ $subject }} is not ready. Its /readyz and its log say why.
      - alert: NrtErrors
        expr: rate(nrt_errors_total{ {{- $ours -}} }[5m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: An nrt-operator pod keeps meeting errors.
          description: >-
            {{ $subject }} has met errors with the cause {{ "{{ $labels.cause }}" }} for 30 minutes.
      - alert: NrtPodsRefused
        # The second half catches a series that begins with its first refusal, which increase() takes for no change.
        expr: >-
          increase(nrt_refused_pods_total{ {{- $ours -}} }[15m]) > 0
          or (nrt_refused_pods_total{ {{- $ours -}} } > 0 unless nrt_refused_pods_total offset 15m)
        labels: {severity: warning}
        annotations:
          summary: A kubelet has refused pods that a scheduler bound to its node. They are Failed for good.
          description: >-
            {{ $subject }} saw pods refused with {{ "{{ $labels.reason }}" }}. Check their schedulerName, and run
            `nrt explain` on one.
      {{- $exact := false }}
      {{- range include "nrt.pools" . | fromJsonArray }}{{ $exact = or $exact (not .kubelet.socketOnly) }}{{ end }}
      {{- if $exact }}
      - alert: NrtAccountingEstimated
        expr: nrt_accounting_exact{ {{- $ours -}} } == 0 and nrt_ready == 1
        for: 30m
        labels: {severity: info}
        annotations:
          summary: A node's figures are estimates, so some of its room may go unused.
          description: >-
            {{ $subject }} cannot use the kubelet's state files. Unless its pool is socket-only, check kubelet.rootDir.
      {{- end }}
      - alert: NrtPodsWaiting
        # The second half serves a release without the controller.
        expr: >-
          max by (reason) (nrt_waiting_pods{ {{- $ours -}} }) > 0
          or (max(nrt_extender_waiting_pods{ {{- $ours -}} }) > 0 unless on () nrt_waiting_pods{ {{- $ours -}} })
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Pods have been waiting for a NUMA zone for 30 minutes.
          description: >-
            Waiting{{ "{{ with $labels.reason }} with the reason {{ . }}{{ end }}: {{ $value }}" }}.
            `nrt explain --pending -A` says what is in their way.
      - alert: NrtShapeStranded
        expr: >-
          max by (shape) (nrt_shape_pods_node_wide{ {{- $ours -}} } > 0
          and nrt_shape_pods_that_fit == 0 and nrt_shape_undecided_nodes == 0)
        for: 30m
        labels: {severity: info}
        annotations:
          summary: The nodes have room for a shape, but no zone has.
          description: >-
            No pod of the shape {{ "{{ $labels.shape }}" }} fits, though the nodes' totals leave room for {{ "{{ $value }}" }}.
            `nrt explain --make-room` names the pods to move.
      - alert: NrtScaleUpDidNotHelp
        expr: max(increase(nrt_controller_unhelpful_nodes_total{ {{- $ours -}} }[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A node arrived for a waiting pod and didn't take it, so no other is asked for.
          description: The Event ScaleUpDidNotHelp names the pod and the node.
      - alert: NrtManyPreemptions
        expr: sum(increase(nrt_extender_victims_total{ {{- $ours -}} }[15m])) > 0
        for: 2h
        labels: {severity: info}
        annotations:
          summary: Pods have been preempted for pinned pods in every quarter of an hour, for two hours.
          description: Pods of low priority may never finish. `nrt capacity` tells whether the nodes are full or fragmented.
      - alert: NrtPodsNotAdopted
        expr: >-
          sum(increase(nrt_refused_pods_total{ {{- $ours -}} }[15m])) > 0
          and sum(increase(nrt_webhook_adopted_pods_total{ {{- $ours -}} }[15m])) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Pods are being refused, and the webhook has adopted none.
          description: Check that the API server can reach the webhook, and that scheduler.adopt selects those pods.
      - alert: NrtNodesHeldBack
        expr: max(nrt_extender_held_back_nodes{ {{- $ours -}} }) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The extender keeps pinned pods off nodes whose figures are missing or not current.
          description: >-
            Nodes held back: {{ "{{ $value }}" }}. `nrt doctor` names them, and says why.
{{- end -}}
