{{- if include "legate.keepsState" . }}
{{- $name := include "legate.name" (list . "state") }}
{{- $account := include "legate.name" (list . "controller") }}
{{- $kinds := list "externalservices" "keyvalues" "preparedqueries" "aclpolicies" "aclroles" "acltokens" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "legate.labels" (list . "controller") | nindent 4 }}
rules:
  # With the ACL kinds off, the controller still tells their objects why nothing happens.
  - {apiGroups: [legate.consul], resources: [{{ join ", " $kinds }}], verbs: [get, list, watch, patch]}
  - {apiGroups: [legate.consul], resources: [{{ join "/status, " $kinds }}/status], verbs: [patch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "legate.labels" (list . "controller") | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ .Release.Namespace | quote }}}
{{- if .Values.state.acls.enabled }}
{{- $namespace := .Values.state.acls.secretNamespace | default .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "legate.labels" (list . "controller") | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "legate.labels" (list . "controller") | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
{{- end }}
