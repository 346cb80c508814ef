{{/* Each component's rights in the whole cluster. docs/security.md has them as a table. */}}

{{- define "nrt.rules.agent" -}}
- apiGroups: [""]
  resources: [nodes, pods]
  verbs: [get, list, watch]
# Never nodes/proxy, which opens /configz on older kubelets but also runs commands in any container.
# The kubelet's metrics show whether it purges ended pods.
- apiGroups: [""]
  resources: [nodes/configz, nodes/metrics]
  verbs: [get]
# To tell whether DRA now serves a resource that a device plugin did
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses]
  verbs: [list]
- apiGroups: [topology.node.k8s.io]
  resources: [noderesourcetopologies]
  verbs: [get, list, watch]
{{- if not .Values.agent.config.trial }}
# The agent deletes nothing. Some clusters demand that right of whoever changes an object's owner.
- apiGroups: [topology.node.k8s.io]
  resources: [noderesourcetopologies]
  verbs: [create, patch, delete]
# Events about its Node, and about the pods that its kubelet refused. It renews the latter, which would expire.
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
{{- end }}
{{- end -}}

{{- define "nrt.rules.controller" -}}
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
- apiGroups: [topology.node.k8s.io]
  resources: [noderesourcetopologies]
  verbs: [list, patch]
{{- if or (include "nrt.scalesUp" .) .Values.controller.config.shapes }}
- apiGroups: [""]
  resources: [nodes]
  verbs: [list, watch]
- apiGroups: [topology.node.k8s.io]
  resources: [noderesourcetopologies]
  verbs: [watch]
{{- end }}
{{- if include "nrt.scalesUp" . }}
# A stand-in gets the node affinity of its pod's volumes.
- apiGroups: [""]
  resources: [persistentvolumeclaims, persistentvolumes]
  verbs: [get]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
{{- end }}
{{- if eq (include "nrt.scalesUp" .) "karpenter" }}
# Karpenter ignores a pod that names the hostname label, so nodes get a copy of it.
- apiGroups: [""]
  resources: [nodes]
  verbs: [patch]
{{- end }}
{{- end -}}

{{- /*
What kube-scheduler's default plugins use. Kubernetes' own role for it (plugin/pkg/auth/authorizer/rbac/bootstrappolicy/
policy.go, ClusterRoles) would also grant the default scheduler's lease, and reviews of tokens and of access.
*/ -}}
{{- define "nrt.rules.scheduler" -}}
- apiGroups: [""]
  resources: [namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods, replicationcontrollers, services]
  verbs: [get, list, watch]
- apiGroups: [apps]
  resources: [replicasets, statefulsets]
  verbs: [list, watch]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, watch]
- apiGroups: [storage.k8s.io]
  resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
  verbs: [list, watch]
- apiGroups: [topology.node.k8s.io]
  resources: [noderesourcetopologies]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [pods/binding]
  verbs: [create]
- apiGroups: [""]
  resources: [pods/status]
  verbs: [patch]
- apiGroups: ["", events.k8s.io]
  resources: [events]
  verbs: [create, patch]
# Preemption
- apiGroups: [""]
  resources: [pods]
  verbs: [delete]
# Volumes that are bound when their pod is
- apiGroups: [""]
  resources: [persistentvolumeclaims, persistentvolumes]
  verbs: [update]
# Dynamic resource allocation
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, devicetaintrules, resourceclaims, resourceslices]
  verbs: [get, list, watch]
- apiGroups: [resource.k8s.io]
  resources: [resourceclaims, resourceclaims/binding, resourceclaims/status]
  verbs: [patch, update]
{{- if semverCompare ">=1.36.0-0" .Capabilities.KubeVersion.Version }}
# The scheduler makes the claim for an extended resource that a DeviceClass serves.
- apiGroups: [resource.k8s.io]
  resources: [resourceclaims]
  verbs: [create, delete]
- apiGroups: [""]
  resources: [pods/finalizers]
  verbs: [update]
{{- end }}
{{- if semverCompare ">=1.37.0-0" .Capabilities.KubeVersion.Version }}
# Gangs, where the cluster has them switched on
- apiGroups: [scheduling.k8s.io]
  resources: [compositepodgroups, podgroups]
  verbs: [get, list, watch]
- apiGroups: [scheduling.k8s.io]
  resources: [compositepodgroups/status, podgroups/status]
  verbs: [patch, update]
{{- end }}
{{- if eq .Values.scheduler.kind "extender" }}
# The extender has a waiting pod tried again by setting an annotation on it.
- apiGroups: [""]
  resources: [pods]
  verbs: [patch]
# It holds back a node that the agents' DaemonSet selects, until the node has its object.
- apiGroups: [apps]
  resources: [daemonsets]
  verbs: [list]
{{- end }}
{{- if include "nrt.adopts" . }}
# The webhook puts its certificate there.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [{{ include "nrt.webhookConfiguration" . }}]
  verbs: [get, patch]
{{- end }}
{{- with .Values.scheduler.extraRules }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{/* Takes a list: the root context, a component, and "Role" or "ClusterRole". Binds the component's role of that kind. */}}
{{- define "nrt.binding" -}}
{{- $this := initial . -}}
{{- $namespace := (first .).Release.Namespace | quote -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ last . }}Binding
metadata:
  name: {{ include "nrt.name" $this }}
  {{- if eq (last .) "Role" }}
  namespace: {{ $namespace }}
  {{- end }}
  labels: {{- include "nrt.labels" $this | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ last . }}
  name: {{ include "nrt.name" $this }}
subjects:
  - kind: ServiceAccount
    name: {{ include "nrt.serviceAccount" $this }}
    namespace: {{ $namespace }}
{{- end -}}
