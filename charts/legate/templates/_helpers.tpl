{{/* Each takes the root context, or a list of it and the arguments named. */}}

{{/* (root, component) */}}
{{- define "legate.name" -}}
{{ (first .).Release.Name }}-{{ last . }}
{{- end }}

{{/* (root, component) */}}
{{- define "legate.selector" -}}
app.kubernetes.io/name: legate
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* (root, component, maps of further labels...) Ours win, since selectors rest on them. */}}
{{- define "legate.labels" -}}
{{- $ := first . }}
{{- $labels := dict }}
{{- range prepend (slice . 2) $.Values.global.extraLabels }}
  {{- range $key, $value := . }}{{ $_ := set $labels $key (toString $value) }}{{ end }}
{{- end }}
{{- $ours := include "legate.selector" (slice . 0 2) | fromYaml }}
{{- $_ := set $ours "app.kubernetes.io/version" $.Chart.AppVersion }}
{{- $_ := set $ours "app.kubernetes.io/managed-by" $.Release.Service }}
{{- toYaml (mergeOverwrite $labels $ours) }}
{{- end }}

{{/* (root, component, further labels) The last label keeps the chart's own pods from ever waiting for the webhook. */}}
{{- define "legate.podLabels" -}}
{{ include "legate.labels" (append . (dict "legate.consul/inject" "disabled")) }}
{{- end }}

{{/* (root, component) The name, namespace and labels of a component's objects. */}}
{{- define "legate.metadata" -}}
name: {{ include "legate.name" . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "legate.labels" . | nindent 2 }}
{{- end }}

{{/* (root, value) Plain YAML, or a template of YAML in a string as consul-k8s has it. */}}
{{- define "legate.yaml" -}}
{{- $value := last . }}
{{- if kindIs "string" $value }}{{ tpl $value (first .) | trimAll "\n" }}{{ else if $value }}{{ toYaml $value }}{{ end }}
{{- end }}

{{/* (root, section, keys...) Those keys of the section that are set, under the same names. */}}
{{- define "legate.pass" -}}
{{- range $key := slice . 2 }}
  {{- with include "legate.yaml" (list (first $) (get (index $ 1) $key)) }}
{{ $key }}:
  {{- . | nindent 2 }}
  {{- end }}
{{- end }}
{{- end }}

{{/* (root, our map, the user's) Annotations or a node selector, with every value made a string. */}}
{{- define "legate.stringMap" -}}
{{- $merged := index . 1 }}
{{- $theirs := include "legate.yaml" (list (first .) (last .)) | fromYaml }}
{{- with $theirs.Error }}{{ fail (printf "annotations and nodeSelector must be maps: %s" .) }}{{ end }}
{{- range $key, $value := $theirs }}{{ $_ := set $merged $key (toString $value) }}{{ end }}
{{- toYaml $merged }}
{{- end }}

{{/* A list as a container's args. Doubling $ stops the kubelet from expanding a user's $(NAME). */}}
{{- define "legate.args" -}}
{{- range . }}
- {{ replace "$" "$$" . | toJson }}
{{- end }}
{{- end }}

{{- define "legate.restrictedContainer" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "legate.probes" -}}
readinessProbe:
  httpGet: {path: /readyz, port: status}
  periodSeconds: 2
  timeoutSeconds: 5
livenessProbe:
  httpGet: {path: /healthz, port: status}
  timeoutSeconds: 5
  failureThreshold: 6
{{- end }}

{{/* A switch gives "true" or nothing. */}}

{{- define "legate.clientEnabled" -}}
{{- $switch := toString .Values.client.enabled }}
{{- if or (eq $switch "true") (and (eq $switch "-") .Values.global.enabled) }}true{{ end }}
{{- end }}

{{/* How agents get the gossip key: kv, secret, or nothing if there is none. */}}
{{- define "legate.gossipKeyDelivery" -}}
{{- with .Values.global.gossipEncryption }}{{ if or .secretName .value .file }}{{ .delivery }}{{ end }}{{ end }}
{{- end }}

{{/* The release only exposes servers, so no pod logs in. */}}
{{- define "legate.serversOnly" -}}
{{- if and .Values.expose.enabled (not .Values.externalServers.hosts) }}true{{ end }}
{{- end }}

{{/* Without ACLs its only job is to publish the gossip key. */}}
{{- define "legate.needsServerACLInit" -}}
{{- if include "legate.serversOnly" . }}
{{- else if or .Values.global.acls.manageSystemACLs (eq (include "legate.gossipKeyDelivery" .) "kv") }}true{{ end }}
{{- end }}

{{- define "legate.runsServerACLInit" -}}
{{- if and .Values.serverACLInit.enabled (include "legate.needsServerACLInit" .) }}true{{ end }}
{{- end }}

{{/* The Secret with the webhook's certificate, or nothing if it issues its own. */}}
{{- define "legate.servingSecret" -}}
{{- if .Values.webhook.tls.certManager.enabled }}{{ include "legate.name" (list . "webhook-tls") }}
{{- else }}{{ .Values.webhook.tls.secretName }}{{ end }}
{{- end }}
