{{- if .Values.rbac.create }}
{{- range $component := include "nrt.components" . | fromJsonArray }}
{{- $this := list $ $component }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "nrt.name" $this }}
  labels: {{- include "nrt.labels" $this | nindent 4 }}
rules:
  {{- include (print "nrt.rules." $component) $ | nindent 2 }}
  {{- if $.Values.admissionPolicy.enabled }}
  # No such resource exists. The admission policy knows the account by this rule, in whichever namespace it ends up.
  - apiGroups: [nrt-operator]
    resources: [policies]
    resourceNames: [{{ $component }}]
    verbs: [obey]
  {{- end }}
---
{{ include "nrt.binding" (append $this "ClusterRole") }}
{{- end }}
{{- $scheduler := list . "scheduler" }}
{{- if include "nrt.runs" $scheduler }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "nrt.name" $scheduler }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nrt.labels" $scheduler | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ .Values.scheduler.name | quote }}]
    verbs: [get, update]
---
{{ include "nrt.binding" (append $scheduler "Role") }}
{{- end }}
{{- if include "nrt.scalesUp" . }}
{{- $controller := list . "controller" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "nrt.name" $controller }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nrt.labels" $controller | nindent 4 }}
# The admission policy confines these to stand-ins.
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, patch, delete]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ include "nrt.name" (list . "stand-ins") }}]
    verbs: [get]
---
{{ include "nrt.binding" (append $controller "Role") }}
{{- end }}
---
# For the users of `kubectl nrt`. The chart binds it to no one.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "nrt.name" (list . "view") }}
  labels: {{- include "nrt.releaseLabels" . | nindent 4 }}
rules:
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [limitranges, nodes, pods, replicationcontrollers]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [get]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [get, list]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [get, list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceslices]
    verbs: [get, list]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [get, list]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get, list]
  - apiGroups: [metrics.k8s.io]
    resources: [pods]
    verbs: [get, list]
{{- end }}
