{{/* Switches for the controller. Each gives "true" or nothing. */}}

{{- define "legate.discovers" -}}
{{- if concat (.Values.externalServers.hosts | default list) (.Values.client.join | default list) | join " " | contains "=" }}true{{ end }}
{{- end }}

{{- define "legate.keepsState" -}}
{{- if .Values.state.enabled }}true{{ end }}
{{- end }}

{{- define "legate.hasClientCert" -}}
{{- with .Values.global.tls }}{{ if and .enabled (or .clientCert.secretName .clientCert.value .clientCert.file) }}true{{ end }}{{ end }}
{{- end }}

{{- define "legate.runsController" -}}
{{- if or (include "legate.hasClientCert" .) (include "legate.discovers" .) (include "legate.rejoins" .) (include "legate.keepsState" .) .Values.expose.enabled }}true{{ end }}
{{- end }}
