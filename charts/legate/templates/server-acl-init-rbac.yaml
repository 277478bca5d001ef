{{- if include "legate.needsServerACLInit" . }}
{{- $id := list . "server-acl-init" }}
{{- $name := include "legate.name" $id }}
{{- $reviewer := print .Values.global.name "-legate-reviewer" }}
{{- $probe := print $reviewer "-probe" }}
{{- $beside := not .Values.serverACLInit.enabled }}
{{- $keepsToken := and $beside .Values.global.acls.manageSystemACLs (eq .Values.authMethod.type "kubernetes") }}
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
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  {{- if and .Values.global.acls.manageSystemACLs .Values.serverACLInit.reaper.enabled }}
  # To delete the tokens of pods that are gone.
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  {{- end }}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # To find this cluster's address, CA and signing keys.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-info, kube-proxy, kube-root-ca.crt], verbs: [get]}
  - {apiGroups: [""], resources: [services], resourceNames: [kubernetes], verbs: [get]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], resourceNames: [kubernetes], verbs: [get]}
  - {nonResourceURLs: [/openid/v1/jwks], verbs: [get]}
---
{{ include "legate.binding" (list . "ClusterRole" $name "server-acl-init") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "legate.metadata" $id | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [serviceaccounts], resourceNames: [{{ $reviewer }}, {{ $probe }}], verbs: [get]}
  - {apiGroups: [""], resources: [serviceaccounts/token], resourceNames: [{{ $reviewer }}, {{ $probe }}], verbs: [create]}
  {{- if $beside }}
  {{- /* Outside the cluster nothing is mounted, so it reads the Secrets that the values name. */}}
  {{- $global := .Values.global }}
  {{- $secrets := list $global.tls.caCert.secretName $global.tls.clientCert.secretName $global.tls.clientKey.secretName }}
  {{- $secrets = concat $secrets (list $global.acls.bootstrapToken.secretName .Values.authMethod.caCert.secretName) }}
  {{- if eq $global.gossipEncryption.delivery "kv" }}{{ $secrets = append $secrets $global.gossipEncryption.secretName }}{{ end }}
  {{- with append $secrets (and $keepsToken (print $reviewer "-token")) | compact | uniq }}
  - {apiGroups: [""], resources: [secrets], resourceNames: {{ toJson . }}, verbs: [get]}
  {{- end }}
  {{- end }}
---
{{ include "legate.binding" (list . "Role" $name "server-acl-init") }}
{{- if .Values.global.acls.manageSystemACLs }}
{{- range list $reviewer $probe }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ . }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "legate.labels" (list $ "auth-method") | nindent 4 }}
automountServiceAccountToken: false
{{- end }}
---
# Anyone with acl:read in Consul can read the reviewer's token, so it gets nothing else.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $reviewer }}
  labels:
    {{- include "legate.labels" (list . "auth-method") | nindent 4 }}
rules:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [get]}
---
{{ include "legate.binding" (list . "ClusterRole" $reviewer "auth-method") }}
{{- end }}
{{- if $keepsToken }}
---
# A run without -watch leaves Consul a reviewer's token that does not expire.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: {{ $reviewer }}-token
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "legate.labels" (list . "auth-method") | nindent 4 }}
  annotations:
    kubernetes.io/service-account.name: {{ $reviewer }}
{{- end }}
{{- end }}
