{{- if include "nrt.adopts" . -}}
{{- if not .Values.scheduler.enabled -}}
  {{- fail "scheduler.adopt.enabled needs scheduler.enabled: it sends pods to this release's scheduler" -}}
{{- end -}}
{{- $this := list . "scheduler" -}}
{{- $adopt := .Values.scheduler.adopt -}}
{{- $service := include "nrt.name" (list . "adopt") | replace "." "-" -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $service }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nrt.labels" $this | nindent 4 }}
spec:
  selector: {{- include "nrt.selector" $this | nindent 4 }}
  ports:
    # By name, so that a pod from before adoption was switched on is no endpoint.
    - {name: https, port: 443, targetPort: webhook}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "nrt.webhookConfiguration" . }}
  labels: {{- include "nrt.labels" $this | nindent 4 }}
webhooks:
  - name: adopt.nrt-operator.topology.node.k8s.io
    admissionReviewVersions: [v1]
    # The webhook fills in caBundle, and an upgrade keeps a field that the chart never set.
    clientConfig:
      service: {name: {{ $service }}, namespace: {{ .Release.Namespace | quote }}, path: /adopt}
    # A pod that the webhook doesn't answer for goes to the default scheduler.
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: None
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    {{- $system := dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" (list "kube-system") }}
    namespaceSelector: {{- include "nrt.adoptSelector" (list $adopt.namespaceSelector $system) | nindent 6 }}
    {{- $ours := dict "key" "app.kubernetes.io/name" "operator" "NotIn" "values" (list "nrt-operator") }}
    objectSelector: {{- include "nrt.adoptSelector" (list $adopt.podSelector $ours) | nindent 6 }}
    # The API server decides these by itself, so a pod that isn't adopted costs no call.
    matchConditions:
      - name: names-the-default-scheduler
        expression: object.spec.schedulerName == "default-scheduler"
      - name: has-no-node  # A mirror pod always has one.
        expression: object.spec.?nodeName.orValue("") == ""
      - name: is-no-daemon
        expression: '!object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == "DaemonSet")'
      - name: is-in-no-gang  # Our scheduler would place its pods one by one.
        expression: '!has(object.spec.schedulingGroup) && !has(object.spec.workloadRef)'
      {{- if not $adopt.allPods }}
      - name: could-be-refused
        expression: |-
          {{- include "nrt.couldBeRefused" . | nindent 10 }}
      {{- end }}
{{- end }}
