apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "legate.metadata" (list . "config") | nindent 2 }}
data:
  values.yaml: |
    {{- include "legate.config" . | nindent 4 }}
{{- $inline := dict }}
{{- range $file, $credential := include "legate.credentials" . | fromJson }}
  {{- with $credential.value }}{{ $_ := set $inline $file (b64enc .) }}{{ end }}
{{- end }}
{{- with $inline }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "legate.metadata" (list $ "credentials") | nindent 2 }}
data:
  {{- toYaml . | nindent 2 }}
{{- end }}
