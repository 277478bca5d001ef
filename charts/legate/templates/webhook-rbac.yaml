{{- $id := list . "webhook" }}
{{- $name := include "legate.name" $id }}
{{- $ownCA := not (include "legate.servingSecret" .) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "legate.metadata" $id | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "legate.labels" $id | nindent 4 }}
rules:
  {{- if not (include "legate.serversOnly" .) }}
  # To know which host ports are in use.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  {{- end }}
  {{- if $ownCA }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, list, watch, patch]
  {{- end }}
---
{{ include "legate.binding" (list . "ClusterRole" $name "webhook") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "legate.metadata" $id | nindent 2 }}
rules:
  # The webhook creates by server-side apply (patch and create), so resourceNames holds for that too.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $name }}-host-ports], verbs: [get, update, patch, create]}
  {{- if $ownCA }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ $name }}-ca], verbs: [get, list, watch, update, patch, create]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  {{- end }}
---
{{ include "legate.binding" (list . "Role" $name "webhook") }}
