{{/*
The two lists with a Service's name in place of their auto-join and exec= strings,
as internal/config would leave them. A test compares the two.
*/}}
{{- define "legate.servers" -}}
{{- $global := .Values.global }}
{{- $port := int .Values.discovery.gossipPort }}
{{- $service := .Values.discovery.service | default (include "legate.name" (list . "servers")) }}
{{- $host := printf "%s.%s.svc" $service .Release.Namespace }}
{{- $servers := dict "service" $service "host" $host "tlsServerName" .Values.externalServers.tlsServerName "services" list }}
{{- range list (list "hosts" .Values.externalServers.hosts $service $host) (list "join" .Values.client.join (print $service "-gossip") (printf "%s-gossip.%s.svc:%d" $service .Release.Namespace $port)) }}
  {{- $given := index . 1 | default list }}
  {{- $plain := list }}
  {{- range $given }}{{ if not (contains "=" .) }}{{ $plain = append $plain . }}{{ end }}{{ end }}
  {{- if lt (len $plain) (len $given) }}
    {{- $plain = append $plain (index . 3) }}
    {{- $_ := set $servers "services" (append $servers.services (index . 2)) }}
  {{- end }}
  {{- $_ := set $servers (first .) $plain }}
{{- end }}
{{- if and $global.tls.enabled (has $host $servers.hosts) (not $servers.tlsServerName) }}
  {{- if .Values.externalServers.useSystemRoots }}
    {{- fail "externalServers.tlsServerName is empty: discovered servers are reached by a Service's name, so give the name in their certificate" }}
  {{- end }}
  {{- $_ := set $servers "tlsServerName" (printf "server.%s.%s" ($global.datacenter | default "dc1") $global.domain) }}
{{- end }}
{{- toJson $servers }}
{{- end }}

{{/* "true" if the controller rejoins agents. It does not bring the operator's token into the cluster unasked. */}}
{{- define "legate.rejoins" -}}
{{- $switch := toString .Values.discovery.rejoin }}
{{- if or (eq $switch "true") (and (eq $switch "-") (include "legate.discovers" .) .Values.serverACLInit.enabled) }}true{{ end }}
{{- end }}

{{/* (root, values) Takes the strings out of the values that go into the ConfigMap. */}}
{{- define "legate.hideStrings" -}}
{{- $ := first . }}{{ $values := last . }}
{{- $servers := include "legate.servers" $ | fromJson }}
{{- $_ := set $values.externalServers "hosts" $servers.hosts }}
{{- $_ := set $values.client "join" $servers.join }}
{{- $discovery := dict "service" $servers.service "namespace" $.Release.Namespace "rejoin" (include "legate.rejoins" $ | eq "true") }}
{{- if $servers.services }}{{ $_ := set $discovery "file" "/etc/legate/config/discovery" }}{{ end }}
{{- $_ := set $values "discovery" (merge $discovery (pick $.Values.discovery "gossipPort" "interval")) }}
{{- end }}
