{{- if .Values.expose.enabled }}
{{- $expose := .Values.expose }}
{{- $name := include "legate.name" (list . "expose") }}
{{- $pods := list }}{{ $services := list }}
{{- /* The controller exposes these ordinals and no others. */}}
{{- range until 16 }}
  {{- $pods = append $pods (printf "%s-%d" $expose.statefulSet .) }}
  {{- $services = append $services (printf "%s-%d-external" $expose.statefulSet .) }}
{{- end }}
{{- $kinds := list "Role" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ $expose.namespace | quote }}
  labels:
    {{- include "legate.labels" (list . "controller") | nindent 4 }}
rules:
  - {apiGroups: [apps], resources: [statefulsets], resourceNames: [{{ $expose.statefulSet | quote }}], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], resourceNames: {{ toJson $pods }}, verbs: [patch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  {{- if ne $expose.type "HostPort" }}
  - {apiGroups: [""], resources: [services], verbs: [list, watch]}
  # It creates by server-side apply, so resourceNames holds for that too.
  - {apiGroups: [""], resources: [services], resourceNames: {{ toJson $services }}, verbs: [create, patch, delete]}
  {{- end }}
{{- if and (ne $expose.type "LoadBalancer") (eq $expose.nodeAddress "ExternalIP") }}
{{- $kinds = append $kinds "ClusterRole" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "legate.labels" (list . "controller") | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
{{- end }}
{{- range $kind := $kinds }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- if eq $kind "Role" }}
  namespace: {{ $expose.namespace | quote }}
  {{- end }}
  labels:
    {{- include "legate.labels" (list $ "controller") | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "legate.name" (list $ "controller") }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}
