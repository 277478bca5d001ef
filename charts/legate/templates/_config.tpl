{{/*
The credentials that this release's pods need, by file name: each is a Secret's
name and key, with the value if it was given inline.
*/}}
{{- define "legate.credentials" -}}
{{- $global := .Values.global }}
{{- $registers := include "legate.runsServerACLInit" . }}
{{- $needed := dict }}
{{- if $global.tls.enabled }}
  {{- $_ := set $needed "ca" (list "global.tls.caCert" $global.tls.caCert) }}
{{- end }}
{{- if include "legate.hasClientCert" . }}
  {{- $_ := set $needed "client-cert" (list "global.tls.clientCert" $global.tls.clientCert) }}
  {{- $_ := set $needed "client-key" (list "global.tls.clientKey" $global.tls.clientKey) }}
{{- end }}
{{- if eq $global.gossipEncryption.delivery "kv" | ternary $registers (include "legate.clientEnabled" .) }}
  {{- $_ := set $needed "gossip-key" (list "global.gossipEncryption" $global.gossipEncryption) }}
{{- end }}
{{- if include "legate.discovers" . }}
  {{- /* The strings may hold cloud credentials. */}}
  {{- $strings := dict "hosts" .Values.externalServers.hosts "join" .Values.client.join }}
  {{- $_ := set $needed "discovery" (list "discovery" (dict "value" (toJson $strings))) }}
{{- end }}
{{- if or $registers (include "legate.rejoins" .) (include "legate.keepsState" .) }}
  {{- $_ := set $needed "token" (list "global.acls.bootstrapToken" $global.acls.bootstrapToken) }}
{{- end }}
{{- if $registers }}
  {{- $_ := set $needed "host-ca" (list "authMethod.caCert" .Values.authMethod.caCert) }}
{{- end }}
{{- $found := dict }}
{{- range $file, $credential := $needed }}
  {{- with last $credential }}
    {{- if .value }}
      {{- $_ := set $found $file (dict "name" (include "legate.name" (list $ "credentials")) "key" $file "value" .value) }}
    {{- else if .secretName }}
      {{- $_ := set $found $file (dict "name" .secretName "key" (.secretKey | default "tls.crt")) }}
    {{- else if .file }}
      {{- fail (printf "%[1]s.file is a path that pods cannot read: name a Secret with secretName and secretKey, or use --set-file %[1]s.value=%[2]s" (first $credential) .file) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- toJson $found }}
{{- end }}

{{/* (root, files...) A volume with the values file and those of the credentials that are set. */}}
{{- define "legate.configVolume" -}}
{{- $credentials := include "legate.credentials" (first .) | fromJson -}}
- name: config
  projected:
    sources:
      - configMap: {name: {{ include "legate.name" (list (first .) "config") }}}
      {{- range $file := rest . }}
      {{- with get $credentials $file }}
      - secret:
          name: {{ .name | quote }}
          items: [{key: {{ .key | quote }}, path: {{ $file }}}]
      {{- end }}
      {{- end }}
{{- end }}

{{/* The values that the binaries read, with each credential replaced by its file, which is mounted beside them. */}}
{{- define "legate.config" -}}
{{- $values := pick .Values "global" "externalServers" "authMethod" "client" "init" "sidecar" "dns" "definitions" "state" "expose" | deepCopy }}
{{- $_ := set $values "dns" (pick $values.dns "enabled") }}
{{- $_ := set $values "client" (pick $values.client "enabled" "join" "exposeGossipPorts" "hostNetwork" "image" "nodeMeta" "extraConfig") }}
{{- if kindIs "string" $values.client.extraConfig }}{{ $_ := set $values.client "extraConfig" (tpl $values.client.extraConfig .) }}{{ end }}
{{- if $values.state.acls.enabled }}
  {{- $_ := set $values.state.acls "secretNamespace" ($values.state.acls.secretNamespace | default .Release.Namespace) }}
{{- end }}
{{- $_ := include "legate.hideStrings" (list . $values) }}
{{- /* As a subchart, global also holds the parent's keys. */}}
{{- $known := (.Files.Get "keys.yaml" | fromYaml).known }}
{{- range $key, $_ := $values.global }}
  {{- if not (has $key $known.global) }}{{ $_ := unset $values.global $key }}{{ end }}
{{- end }}
{{- $_ := set $values.global "acls" (pick $values.global.acls "manageSystemACLs" "bootstrapToken") }}

{{- $global := $values.global }}
{{- range $file, $credential := dict "ca" $global.tls.caCert "client-cert" $global.tls.clientCert "client-key" $global.tls.clientKey "token" $global.acls.bootstrapToken "gossip-key" $global.gossipEncryption "host-ca" $values.authMethod.caCert }}
  {{- if or $credential.secretName $credential.value $credential.file }}
    {{- $_ := set $credential "file" $file }}
  {{- end }}
  {{- $_ := unset $credential "value" }}
{{- end }}
{{- if not $global.tls.enabled }}{{ $_ := unset $global.tls "caCert" }}{{ end }}

{{- /* Helm drops a key that the user set to null, and the binaries would put their default back. */}}
{{- range list $values.init $values.sidecar }}
  {{- $resources := dict }}
  {{- range $kind := list "requests" "limits" }}{{ $_ := set $resources $kind (dict "cpu" nil "memory" nil) }}{{ end }}
  {{- range $kind, $amounts := .resources }}
    {{- range $name, $amount := $amounts }}{{ $_ := set (get $resources $kind) $name $amount }}{{ end }}
  {{- end }}
  {{- $_ := set . "resources" $resources }}
{{- end }}

{{- if include "legate.clientEnabled" . }}
  {{- $agent := dict "namespace" .Release.Namespace "name" (include "legate.name" (list . "client")) }}
  {{- $_ := set $values.authMethod "nodeAgents" (append ($values.authMethod.nodeAgents | default list) $agent | uniq) }}
{{- end }}
{{- toYaml $values }}
{{- end }}
