{{- $monitoring := .Values.monitoring }}
{{- if $monitoring.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "legate.labels" (list . "monitoring" $monitoring.podMonitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: legate
      app.kubernetes.io/instance: {{ .Release.Name | quote }}
  podMetricsEndpoints:
    - {port: status, interval: {{ $monitoring.podMonitor.interval }}}
{{- end }}
{{- if $monitoring.alerts.enabled }}
{{- $rules := .Files.Get "alerts.yaml" | replace "NAMESPACE" .Release.Namespace | fromYaml }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "legate.labels" (list . "monitoring" $monitoring.alerts.labels) | nindent 4 }}
spec:
  groups:
    {{- range $rules.groups }}
    {{- if or (eq .name "legate-webhook") (and $.Values.global.acls.manageSystemACLs (include "legate.runsServerACLInit" $)) }}
    {{- toYaml (list .) | nindent 4 }}
    {{- end }}
    {{- end }}
{{- end }}
