{{- if .Values.rbac.create -}}
{{- $agent := list . "agent" -}}
{{- $controller := list . "controller" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "nrt.name" $agent }}
  labels: {{- include "nrt.labels" $agent | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [get, list, watch]
  # Never nodes/proxy, which opens /configz on older kubelets but also runs commands in any container.
  - apiGroups: [""]
    resources: [nodes/configz]
    verbs: [get]
  # The agent deletes nothing. Some clusters demand that right of whoever changes an object's owner.
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [get, list, watch, create, patch, delete]
---
# Events about a Node live in the default namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "nrt.name" $agent }}
  namespace: default
  labels: {{- include "nrt.labels" $agent | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "nrt.name" $agent }}
  namespace: default
  labels: {{- include "nrt.labels" $agent | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "nrt.name" $agent }}
subjects:
  - kind: ServiceAccount
    name: {{ include "nrt.serviceAccount" $agent }}
    namespace: {{ .Release.Namespace | quote }}
{{- if .Values.controller.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "nrt.name" $controller }}
  labels: {{- include "nrt.labels" $controller | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [list, patch]
{{- end }}
{{- range $component := include "nrt.components" . | fromJsonArray }}
{{- $this := list $ $component }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "nrt.name" $this }}
  labels: {{- include "nrt.labels" $this | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "nrt.name" $this }}
subjects:
  - kind: ServiceAccount
    name: {{ include "nrt.serviceAccount" $this }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
