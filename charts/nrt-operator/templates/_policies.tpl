{{/* What each component's admission policy matches and allows. */}}

{{- define "nrt.policy.agent" -}}
matchConstraints:
  resourceRules:
    {{- include "nrt.topologyWrites" . | nindent 4 }}
    - apiGroups: [""]
      apiVersions: [v1]
      resources: [events]
      operations: [CREATE, UPDATE]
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
      || object.involvedObject.kind == "Pod" && object.?reason.orValue("") == "ZonesAtRefusal"
      && object.?source.?host.orValue("") in variables.nodes
    reason: Forbidden
    message: an agent may create Events only about the node that its token names, and about that node's refusals
  - expression: >-
      !variables.isEvent || request.operation == "CREATE"
      || oldObject.?reason.orValue("") == "ZonesAtRefusal" && oldObject.?source.?host.orValue("") in variables.nodes
    reason: Forbidden
    message: an agent may change only the Events about its own node's refusals
{{- end -}}

{{- define "nrt.policy.controller" -}}
matchConstraints:
  resourceRules:
    {{- include "nrt.topologyWrites" . | nindent 4 }}
    # Whether or not scaleUp is on, so that the policy is in force before an upgrade grants the rights.
    - apiGroups: [""]
      apiVersions: [v1]
      resources: [pods, pods/status, nodes, events]
      operations: [CREATE, UPDATE, DELETE]
variables:
  {{- include "nrt.annotationVariables" . | nindent 2 }}
  - name: kind
    expression: request.kind.kind
validations:
  # A write through v1alpha1 would drop the attributes, which that version lacks, without showing it here.
  - expression: >-
      variables.kind != "NodeResourceTopology" || request.operation == "UPDATE" && request.requestResource.version == "v1alpha2"
      {{- include "nrt.onlyWakes" (list "zones" "attributes" "topologyPolicies") | nindent 6 }}
    reason: Forbidden
    message: the controller may change only the annotation nrt-operator/woken-at
  # No scheduler has that name, and the controller may not bind.
  - expression: >-
      variables.kind != "Pod" || [object, oldObject].all(pod, pod == null
      || pod.spec.schedulerName == "nrt-stand-in" && pod.spec.?nodeName.orValue("") == ""
      && pod.?status.?nominatedNodeName.orValue("") == "" && pod.metadata.?labels[?"nrt-operator/stand-in-for"].hasValue())
    reason: Forbidden
    message: the controller may write only stand-ins, which never run
  - expression: >-
      variables.kind != "Node" || object.spec == oldObject.spec && variables.annotations == variables.oldAnnotations
      && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
      && object.metadata.?finalizers == oldObject.metadata.?finalizers
      && [object, oldObject].all(node, node.metadata.?labels.orValue({}).all(key, key == "nrt-operator/hostname"
      || object.metadata.?labels[?key] == oldObject.metadata.?labels[?key]))
    reason: Forbidden
    message: the controller may change only a Node's label nrt-operator/hostname
  - expression: variables.kind != "Event" || object.?reason.orValue("") == "ScaleUpDidNotHelp"
    reason: Forbidden
    message: the controller may create only Events about new nodes that didn't help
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
