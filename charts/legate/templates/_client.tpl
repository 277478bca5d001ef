{{/* "true" if node agents serve HTTPS. Only auto_encrypt gives them a certificate for the node's address. */}}
{{- define "legate.clientHTTPS" -}}
{{- if and .Values.global.tls.enabled .Values.global.tls.enableAutoEncrypt }}true{{ end }}
{{- end }}

{{/* What a node agent needs beyond an injected one, with client.extraConfig laid over it. */}}
{{- define "legate.agentConfig" -}}
{{- $global := .Values.global }}
{{- $client := .Values.client }}
{{- $config := dict "client_addr" "0.0.0.0" "leave_on_terminate" true "disable_update_check" true "domain" $global.domain "log_level" $global.logLevel "log_json" $global.logJSON }}
{{- with $global.recursors }}{{ $_ := set $config "recursors" . }}{{ end }}
{{- if and $global.metrics.enabled $global.metrics.enableAgentMetrics }}
  {{- $_ := set $config "telemetry" (dict "prometheus_retention_time" $global.metrics.agentMetricsRetentionTime) }}
{{- end }}

{{- $meta := dict "pod-name" "HOSTNAME" "host-ip" "HOST_IP" }}
{{- range $key, $value := $client.nodeMeta }}
  {{- /* consul-k8s lets a shell expand ${HOST_IP} here. */}}
  {{- $_ := set $meta $key (regexReplaceAll `\$\{(HOST_IP|POD_IP|HOSTNAME)\}` (toString $value) "$1") }}
{{- end }}
{{- $_ := set $config "node_meta" $meta }}

{{- $ports := dict }}
{{- if include "legate.clientHTTPS" . }}
  {{- $_ := set $ports "https" 8501 }}
  {{- if $global.tls.httpsOnly }}{{ $_ := set $ports "http" -1 }}{{ end }}
  {{- if $client.grpc }}
    {{- $_ := set $ports "grpc_tls" 8502 }}
    {{- $_ := set $config "tls" (dict "grpc" (dict "use_auto_cert" true)) }}
  {{- end }}
{{- else if $client.grpc }}
  {{- $_ := set $ports "grpc" 8502 }}
{{- end }}
{{- $_ := set $config "ports" $ports }}

{{- $extra := $client.extraConfig | default dict }}
{{- if kindIs "string" $extra }}
  {{- $extra = tpl $extra . | trim | default "{}" | fromJson }}
  {{- with $extra.Error }}{{ fail (printf "client.extraConfig must be a JSON object: %s" .) }}{{ end }}
{{- end }}
{{- if or $extra.encrypt (dig "acl" "tokens" "" $extra) }}
  {{- fail "client.extraConfig has encrypt or acl.tokens, which would stand in the pod's spec: put them in a Secret under client.extraVolumes, with load: true" }}
{{- end }}
{{- toRawJson (mergeOverwrite $config (deepCopy $extra)) }}
{{- end }}

{{/* client-acl-init's flags, as the webhook would give them. A test compares the two. */}}
{{- define "legate.initArgs" -}}
{{- $global := .Values.global }}
{{- $servers := .Values.externalServers }}
{{- $args := list "-node-agent=true" "-acl-dir=/consul/aclconfig" "-gossip-port=8301" (print "-cluster=" $global.name) (print "-server-port=" (int $servers.httpsPort)) }}
{{- $args = concat $args (list (print "-timeout=" .Values.init.timeout) (print "-log-level=" $global.logLevel) (print "-agent-config=" (include "legate.agentConfig" .))) }}
{{- $resolved := include "legate.servers" . | fromJson }}
{{- range $resolved.hosts }}
  {{- $args = append $args (print "-server-address=" .) }}
  {{- if $resolved.join }}
  {{- else if eq . $resolved.host }}
    {{- $args = append $args (printf "-retry-join=%s:%d" . (int $.Values.discovery.gossipPort)) }}
  {{- else }}
    {{- /* A port there is the HTTP API's. */}}
    {{- $args = append $args (print "-retry-join=" (regexReplaceAll `^([^:]+|\[.*\]):[0-9]+$` (trim .) "$1")) }}
  {{- end }}
{{- end }}
{{- range $resolved.join }}{{ $args = append $args (print "-retry-join=" .) }}{{ end }}

{{- $optional := dict "datacenter" $global.datacenter "log-json" $global.logJSON }}
{{- if $global.tls.enabled }}
  {{- $_ := set $optional "use-https" true }}
  {{- $_ := set $optional "tls-server-name" $resolved.tlsServerName }}
  {{- $_ := set $optional "use-system-roots" $servers.useSystemRoots }}
  {{- $_ := set $optional "auto-encrypt" $global.tls.enableAutoEncrypt }}
  {{- $_ := set $optional "skip-rpc-verify" (not $global.tls.verify) }}
  {{- $_ := set $optional "connect-ca" (and $global.tls.enableAutoEncrypt $global.tls.httpsOnly) }}
{{- end }}
{{- $_ := set $optional "token-sink-file" "/consul/login/acl-token" }}
{{- if $global.acls.manageSystemACLs }}
  {{- $suffix := eq .Values.authMethod.type "jwt" | ternary "-k8s-jwt-auth-method" "-k8s-component-auth-method" }}
  {{- $_ := set $optional "acl-auth-method" (.Values.authMethod.name | default (print $global.name $suffix)) }}
  {{- $_ := set $optional "bearer-token-file" "/var/run/secrets/kubernetes.io/serviceaccount/token" }}
{{- end }}
{{- $_ := set $optional "dns-token-key" (include "legate.dnsTokenKey" .) }}
{{- $_ := set $optional "data-dir" (and $global.gossipEncryption.rotation.enabled "/consul/data") }}
{{- $delivery := include "legate.gossipKeyDelivery" . }}
{{- $_ := set $optional "gossip-key-from-kv" (eq $delivery "kv") }}
{{- $_ := set $optional "gossip-key-file" (and (eq $delivery "secret") "/consul/gossip/key") }}
{{- range $flag, $value := $optional }}
  {{- if $value }}{{ $args = append $args (print "-" $flag "=" $value) }}{{ end }}
{{- end }}
{{- include "legate.args" $args }}
- -advertise=$({{ or .Values.client.exposeGossipPorts .Values.client.hostNetwork | ternary "HOST_IP" "POD_IP" }})
{{- end }}

{{/* (root, key of client.containerSecurityContext) */}}
{{- define "legate.clientSecurityContext" -}}
{{- $theirs := get ((first .).Values.client.containerSecurityContext | default dict) (last .) | default dict }}
{{- toYaml (mergeOverwrite (include "legate.restrictedContainer" . | fromYaml) (deepCopy $theirs)) }}
{{- end }}
