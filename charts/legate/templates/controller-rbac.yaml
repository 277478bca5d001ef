{{- /* Each feature's own rights are in its own file. */}}
{{- if include "legate.runsController" . }}
{{- $id := list . "controller" }}
{{- $name := include "legate.name" $id }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "legate.metadata" $id | nindent 2 }}
  {{- with .Values.controllerManager.serviceAccount.annotations }}
  annotations:
    {{- include "legate.stringMap" (list $ dict .) | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "legate.metadata" $id | nindent 2 }}
rules:
  # Leader election. A create cannot be held to a name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}], verbs: [get, update]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
{{ include "legate.binding" (list . "Role" $name "controller") }}
{{- end }}
