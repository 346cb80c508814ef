{{- if .Values.admissionPolicy.enabled }}
{{- range $component := include "nrt.components" . | fromJsonArray }}
{{- $this := list $ $component }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "nrt.name" $this }}
  labels: {{- include "nrt.labels" $this | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [topology.node.k8s.io]
        apiVersions: ["*"]
        resources: [noderesourcetopologies]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: is-the-{{ $component }}
      expression: request.userInfo.username == {{ include "nrt.username" $this | quote }}
  {{- if eq $component "agent" }}
  variables:
    # Empty for a token that is not bound to a pod on a node.
    - name: nodes
      expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([])
  validations:
    - expression: request.operation != "DELETE"
      reason: Forbidden
      message: an agent may not delete a NodeResourceTopology
    - expression: request.operation == "DELETE" || object.metadata.name in variables.nodes
      reason: Forbidden
      message: an agent may write only the object of the node that its token names
  {{- else }}
  variables:
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: oldAnnotations
      expression: oldObject.metadata.?annotations.orValue({})
  validations:
    # A write through v1alpha1 would drop the attributes, which that version lacks, without showing it here.
    - expression: >-
        request.operation == "UPDATE" && request.requestResource.version == "v1alpha2"
        {{- range list "zones" "attributes" "topologyPolicies" }}
        && object.?{{ . }} == oldObject.?{{ . }}
        {{- end }}
        {{- range list "labels" "ownerReferences" "finalizers" }}
        && object.metadata.?{{ . }} == oldObject.metadata.?{{ . }}
        {{- end }}
        && variables.oldAnnotations.all(key, key == "nrt-operator/woken-at" || key in variables.annotations)
        && variables.annotations.all(key, key == "nrt-operator/woken-at"
        || key in variables.oldAnnotations && variables.annotations[key] == variables.oldAnnotations[key])
      reason: Forbidden
      message: the controller may change only the annotation nrt-operator/woken-at
  {{- end }}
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
