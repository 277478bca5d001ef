{{/*
Unknown keys are refused here and not by values.schema.json, because Helm checks
the schema first and its error cannot suggest a key.
*/}}

{{/* (keys.yaml, path, section, whether to allow unknown keys in global) Gives a line for each ignored key. */}}
{{- define "legate.checkKeys" -}}
{{- $keys := index . 0 }}{{ $path := index . 1 }}{{ $shared := index . 3 }}
{{- $section := $path | default "top" }}
{{- $known := get $keys.known $section }}
{{- $ignored := get $keys.ignored $section | default list }}
{{- range $name, $value := index . 2 }}
  {{- $key := print $path "." $name | trimPrefix "." }}
  {{- if has $name $known }}
    {{- if and (hasKey $keys.known $key) (kindIs "map" $value) }}
      {{- include "legate.checkKeys" (list $keys $key $value $shared) }}
    {{- end }}
  {{- else if has $name $ignored }}
    {{- $on := include "legate.isOn" (list $value) }}
    {{- if and $on (hasKey $keys.refused $key) }}
      {{- fail (printf "%s is on, but %s." $key (get $keys.refused $key)) }}
    {{- else if and $on (hasKey $keys.warned $key) }}
      {{- printf "WARNING: %s is on, but %s: it is ignored.\n" $key (get $keys.warned $key) }}
    {{- else }}
      {{- printf "%s is ignored: legate has no use for it.\n" $key }}
    {{- end }}
  {{- else if not (and $shared (eq $path "global")) }}
    {{- $nearest := include "legate.nearest" (list $name (concat $known $ignored)) }}
    {{- fail (printf "%s is not a known key. Did you mean %s?" $key (print $path "." $nearest | trimPrefix ".")) }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "legate.notices" -}}
{{ include "legate.checkKeys" (list (.Files.Get "keys.yaml" | fromYaml) "" .Values (contains "/charts/" .Template.BasePath)) }}
{{- end }}

{{/* (value) "true" if it is true, or has an enabled or vault.enabled that is. */}}
{{- define "legate.isOn" -}}
{{- $value := first . }}
{{- if kindIs "map" $value }}
  {{- or (include "legate.isOn" (list $value.enabled)) (include "legate.isOn" (list $value.vault)) }}
{{- else if eq (toString $value) "true" }}true{{ end }}
{{- end }}

{{/* (name, candidates) The candidate at the least edit distance, whatever the letter case. */}}
{{- define "legate.nearest" -}}
{{- $letters := first . | lower | trunc 64 | splitList "" }}
{{- $best := "" }}{{ $least := 1000 }}
{{- range $candidate := last . }}
  {{- $row := until (add1 (len $letters) | int) }}
  {{- range $i, $theirs := lower $candidate | splitList "" }}
    {{- $next := list (add1 $i) }}
    {{- range $j, $ours := $letters }}
      {{- $replace := add (index $row $j) (eq $ours $theirs | ternary 0 1) }}
      {{- $next = append $next (min $replace (add1 (last $next)) (add1 (index $row (add1 $j)))) }}
    {{- end }}
    {{- $row = $next }}
  {{- end }}
  {{- if lt (last $row) $least }}{{ $best = $candidate }}{{ $least = last $row }}{{ end }}
{{- end }}
{{- $best }}
{{- end }}
