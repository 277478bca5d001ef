{{- /* Faults that values.schema.json cannot word well. This file renders nothing. */}}
{{- $_ := include "legate.notices" . }}
{{- $global := .Values.global }}
{{- $webhook := .Values.webhook }}

{{- /* client.extraConfig goes to injected agents too, so it is checked with or without the DaemonSet. */}}
{{- $_ := include "legate.agentConfig" . }}

{{- if include "legate.serversOnly" . }}
  {{- if or (include "legate.clientEnabled" .) .Values.state.enabled }}
    {{- fail "client.enabled and state.enabled need externalServers.hosts: list the servers, or turn them off" }}
  {{- end }}
{{- else if not .Values.externalServers.hosts }}
  {{- fail "externalServers.hosts is empty: list the Consul servers, like --set 'externalServers.hosts={consul.example.com}'" }}
{{- end }}
{{- range $key, $addresses := dict "externalServers.hosts" .Values.externalServers.hosts "client.join" .Values.client.join }}
  {{- range $i, $address := $addresses }}
    {{- if contains "=" $address }}
      {{- /* The controller checks the rest. Not quoted: it may hold credentials. */}}
      {{- if not (regexMatch `^\s*exec=\s*\S|(^|\s)"?provider"?\s*=\s*"?(aws|azure|gce|k8s|srv)"?(\s|$)` $address) }}
        {{- fail (printf "%s[%d]: provider is missing or unknown: use one of aws, azure, gce, k8s, srv; or, for any other, exec=PROGRAM" $key $i) }}
      {{- end }}
    {{- else if not (regexMatch `^([\w.-]+|\[[0-9A-Fa-f:.]+\])(:[1-9][0-9]{0,4})?$|^[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*$` (trim $address)) }}
      {{- fail (printf "%s[%d] is %q: give it like consul.example.com or 10.0.0.5:8301, with no scheme" $key $i $address) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $host := .Values.externalServers.k8sAuthMethodHost }}
{{- if and $host (ne $host ($global.federation.k8sAuthMethodHost | default $host)) }}
  {{- fail "global.federation.k8sAuthMethodHost and externalServers.k8sAuthMethodHost differ: they are one setting, so keep one" }}
{{- end }}

{{- range $key, $secret := dict "global.gossipEncryption" $global.gossipEncryption "global.acls.bootstrapToken" $global.acls.bootstrapToken }}
  {{- if ne (empty $secret.secretName) (empty $secret.secretKey) }}
    {{- fail (printf "%s has only one of secretName and secretKey: set both" $key) }}
  {{- end }}
{{- end }}
{{- if and (eq $global.gossipEncryption.delivery "secret") (not $global.gossipEncryption.secretName) }}
  {{- fail "global.gossipEncryption.delivery is secret: set secretName and secretKey too" }}
{{- end }}
{{- if and $global.gossipEncryption.rotation.enabled (ne (include "legate.gossipKeyDelivery" .) "kv") }}
  {{- fail "global.gossipEncryption.rotation needs a key, and delivery: kv" }}
{{- end }}
{{- with $global.tls }}
  {{- if ne (or .clientCert.secretName .clientCert.value .clientCert.file | empty) (or .clientKey.secretName .clientKey.value .clientKey.file | empty) }}
    {{- fail "global.tls has only one of clientCert and clientKey: set both" }}
  {{- end }}
{{- end }}
{{- if and $global.tls.enableAutoEncrypt (not $global.tls.enabled) }}
  {{- fail "global.tls.enableAutoEncrypt needs TLS: turn it off, or set global.tls.enabled to true" }}
{{- end }}
{{- if gt (int .Values.sidecar.hostPorts.first) (int .Values.sidecar.hostPorts.last) }}
  {{- fail "sidecar.hostPorts.first is above sidecar.hostPorts.last: swap them" }}
{{- end }}

{{- with .Values.expose }}
  {{- $ports := concat (list .ports.server .ports.serfLAN .ports.serfWAN) (.ports.api | default list) | toStrings }}
  {{- if ne (len $ports) (len (uniq $ports)) }}
    {{- fail "expose.ports has a port twice: give each its own" }}
  {{- end }}
  {{- $balancerOnly := or .service.loadBalancerClass .service.loadBalancerSourceRanges }}
  {{- range .service.perServer }}{{ $balancerOnly = or $balancerOnly (.).loadBalancerIP }}{{ end }}
  {{- if and $balancerOnly (ne .type "LoadBalancer") }}
    {{- fail (printf "expose.service has loadBalancer settings, which expose.type %s would ignore: remove them" .type) }}
  {{- end }}
{{- end }}

{{- if and $webhook.hostNetwork (eq (int $webhook.port) 10250) }}
  {{- fail "webhook.port is 10250, which with webhook.hostNetwork is the kubelet's: choose another" }}
{{- end }}
{{- if and $webhook.tls.certManager.enabled $webhook.tls.secretName }}
  {{- fail "webhook.tls.certManager.enabled and webhook.tls.secretName are both set: keep one" }}
{{- end }}
{{- if ne (empty $webhook.tls.secretName) (empty $webhook.tls.caBundle) }}
  {{- fail "webhook.tls has only one of secretName and caBundle: set both, or the API server cannot verify the webhook" }}
{{- end }}
{{- if not (regexMatch "^[a-z][a-z0-9-]*$" .Release.Name) }}
  {{- fail (printf "the release's name %q also names a Service: start it with a letter, and use no dots" .Release.Name) }}
{{- end }}
