{{- /* Templates, not crds/, so that upgrades reach them. They are kept at an uninstall, which so never waits for a finalizer. */}}
{{- if include "legate.keepsState" . }}
{{- range $path, $_ := .Files.Glob "kinds/*.yaml" }}
{{ $.Files.Get $path }}
{{- end }}
{{- end }}
