{{/* What each component's admission policy matches and allows. */}}

{{- define "nrt.policy.agent" -}}
matchConstraints:
  resourceRules:
    {{- include "nrt.topologyWrites" . | nindent 4 }}
    - apiGroups: [""]
      apiVersions: [v1]
      resources: [events]
      operations: [CREATE]
variables:
  # Empty for a token that is not bound to a pod on a node.
  - name: nodes
    expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([])
  - name: isEvent
    expression: request.resource.resource == "events"
validations:
  - expression: request.operation != "DELETE"
    reason: Forbidden
    message: an agent may not delete a NodeResourceTopology
  - expression: variables.isEvent || request.operation == "DELETE" || object.metadata.name in variables.nodes
    reason: Forbidden
    message: an agent may write only the object of the node that its token names
  - expression: >-
      !variables.isEvent || request.namespace == "default"
      && object.involvedObject.kind == "Node" && object.involvedObject.name in variables.nodes
    reason: Forbidden
    message: an agent may create Events only about the node that its token names
{{- end -}}

{{- define "nrt.policy.controller" -}}
matchConstraints:
  resourceRules: {{- include "nrt.topologyWrites" . | nindent 4 }}
variables: {{- include "nrt.annotationVariables" . | nindent 2 }}
validations:
  # A write through v1alpha1 would drop the attributes, which that version lacks, without showing it here.
  - expression: >-
      request.operation == "UPDATE" && request.requestResource.version == "v1alpha2"
      {{- include "nrt.onlyWakes" (list "zones" "attributes" "topologyPolicies") | nindent 6 }}
    reason: Forbidden
    message: the controller may change only the annotation nrt-operator/woken-at
{{- end -}}

{{- define "nrt.policy.scheduler" -}}
matchConstraints:
  resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      resources: [pods, pods/status]  # A write to the status can change labels and annotations too.
      operations: [UPDATE]
    - apiGroups: [admissionregistration.k8s.io]
      apiVersions: [v1]
      resources: [mutatingwebhookconfigurations]
      operations: [UPDATE]
variables: {{- include "nrt.annotationVariables" . | nindent 2 }}
validations:
  - expression: >-
      request.resource.resource != "pods" || object.spec == oldObject.spec
      {{- include "nrt.onlyWakes" list | nindent 6 }}
    reason: Forbidden
    message: the scheduler may change only a pod's status and the annotation nrt-operator/woken-at
  # Whoever could change the rest could have any object of the cluster sent to them, and change it.
  - expression: >-
      request.resource.resource == "pods" || size(object.webhooks) == 1 && size(oldObject.webhooks) == 1
      {{- $fields := list "name" "clientConfig.?service" "clientConfig.?url" "rules" "failurePolicy" "matchPolicy" "namespaceSelector" }}
      {{- $fields = concat $fields (list "objectSelector" "sideEffects" "timeoutSeconds" "admissionReviewVersions") }}
      {{- range concat $fields (list "reinvocationPolicy" "matchConditions") }}
      && object.webhooks[0].?{{ . }} == oldObject.webhooks[0].?{{ . }}
      {{- end }}
      {{- include "nrt.onlyWakes" list | nindent 6 }}
    reason: Forbidden
    message: the webhook may change only its caBundle
{{- end -}}

{{- define "nrt.topologyWrites" -}}
- apiGroups: [topology.node.k8s.io]
  apiVersions: ["*"]
  resources: [noderesourcetopologies]
  operations: [CREATE, UPDATE, DELETE]
{{- end -}}

{{- define "nrt.annotationVariables" -}}
- name: annotations
  expression: object.metadata.?annotations.orValue({})
- name: oldAnnotations
  expression: oldObject.metadata.?annotations.orValue({})
{{- end -}}

{{/* The end of an expression: the given fields are as they were, and so is the metadata but for one annotation. */}}
{{- define "nrt.onlyWakes" -}}
{{- range . -}}
&& object.?{{ . }} == oldObject.?{{ . }}
{{ end -}}
{{- range list "labels" "ownerReferences" "finalizers" -}}
&& object.metadata.?{{ . }} == oldObject.metadata.?{{ . }}
{{ end -}}
&& variables.oldAnnotations.all(key, key == "nrt-operator/woken-at" || key in variables.annotations)
&& variables.annotations.all(key, key == "nrt-operator/woken-at"
|| key in variables.oldAnnotations && variables.annotations[key] == variables.oldAnnotations[key])
{{- end -}}
