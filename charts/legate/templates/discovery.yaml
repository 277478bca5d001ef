{{- $servers := include "legate.servers" . | fromJson }}
{{- $id := list . "controller" }}
{{- $account := include "legate.name" $id }}
{{- $name := include "legate.name" (list . "discovery") }}

{{- if or .Values.discovery.file (ne .Release.Namespace (.Values.discovery.namespace | default .Release.Namespace)) }}
  {{- fail "discovery.file and discovery.namespace are for use without Helm: leave them empty" }}
{{- end }}
{{- if and $servers.services (include "legate.clientEnabled" .) (or (eq (toString .Values.client.dnsPolicy) "Default") (and .Values.client.hostNetwork (eq (toString .Values.client.dnsPolicy) "ClusterFirst"))) }}
  {{- fail "client.dnsPolicy keeps the agents from resolving the discovered servers' Service: leave it empty" }}
{{- end }}

{{- range $servers.services }}
{{- $api := eq . $servers.service }}
---
# The controller writes its EndpointSlices.
apiVersion: v1
kind: Service
metadata:
  name: {{ . }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "legate.labels" (list $ "servers") | nindent 4 }}
spec:
  clusterIP: None
  ports:
    - name: {{ $api | ternary "api" "gossip" }}
      port: {{ $api | ternary $.Values.externalServers.httpsPort $.Values.discovery.gossipPort | int }}
{{- end }}

{{- $roles := dict }}
{{- if $servers.services }}
  {{- $_ := set $roles "Role" $name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "legate.metadata" (list . "discovery") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [services], resourceNames: {{ toJson $servers.services }}, verbs: [get]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, create, update, delete]}
{{- end }}
{{- if include "legate.rejoins" . }}
  {{- $_ := set $roles "ClusterRole" $name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "legate.labels" (list . "discovery") | nindent 4 }}
rules:
  # To find the agents that the servers have forgotten.
  - {apiGroups: [""], resources: [pods], verbs: [list]}
{{- end }}
{{- range $kind, $role := $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $role }}
  {{- if eq $kind "Role" }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "legate.labels" (list $ "discovery") | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
