{{- if .Values.admissionPolicy.enabled }}
{{- range $component := include "nrt.components" . | fromJsonArray }}
{{- $this := list $ $component }}
{{- $account := include "nrt.serviceAccount" $this }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "nrt.name" $this }}
  labels: {{- include "nrt.labels" $this | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConditions:
    # kustomize can move or rename the account, and doesn't rewrite this text. It does keep the account's role bound, so
    # an account of a like name also matches if it has that role's verb `obey`, other than through a wildcard.
    - name: is-the-{{ $component }}
      expression: >-
        request.userInfo.username == "system:serviceaccount:{{ $.Release.Namespace }}:{{ $account }}"
        || request.userInfo.username.startsWith("system:serviceaccount:") && request.userInfo.username.contains("{{ $account }}")
        && authorizer.group("nrt-operator").resource("policies").name("{{ $component }}").check("obey").allowed()
        && !authorizer.group("nrt-operator").resource("policies").name("{{ $component }}").check("any").allowed()
  {{- include (print "nrt.policy." $component) $ | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "nrt.name" $this }}
  labels: {{- include "nrt.labels" $this | nindent 4 }}
spec:
  policyName: {{ include "nrt.name" $this }}
  validationActions: [Deny]
{{- end }}
{{- end }}
