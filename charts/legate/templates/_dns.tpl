{{- define "legate.dnsEnabled" -}}
{{- $switch := toString .Values.dns.enabled }}
{{- if and (eq $switch "true") (not (include "legate.clientEnabled" .)) }}
  {{- fail "dns.enabled needs the node agents, which give the answers: set client.enabled too" }}
{{- end }}
{{- if or (eq $switch "true") (and (eq $switch "-") .Values.global.enabled (include "legate.clientEnabled" .)) }}true{{ end }}
{{- end }}

{{/* The key under acl.tokens for the DNS token. "dns" stops an agent before 1.17, so it needs a tag that says otherwise. */}}
{{- define "legate.dnsTokenKey" -}}
{{- if and (include "legate.dnsEnabled" .) .Values.global.acls.manageSystemACLs }}
  {{- $image := .Values.client.image | default .Values.global.image | splitList "@" | first | base }}
  {{- $version := regexFind `:v?[0-9]+\.[0-9]+` $image | trimPrefix ":" }}
  {{- .Values.dns.tokenKey | default (and $version (semverCompare ">=1.17" $version) | empty | ternary "default" "dns") }}
{{- end }}
{{- end }}

{{- define "legate.dnsNotes" -}}
{{- $service := include "legate.name" (list . "dns") }}
{{- $ip := .Values.dns.clusterIP | default "CLUSTER_IP" }}
{{- $domain := trimSuffix "." .Values.global.domain -}}
To resolve *.{{ $domain }} from any pod, add this to the Corefile (kubectl -n kube-system edit configmap coredns):

  {{ $domain }}:53 {
      errors
      cache 5
      forward . {{ $ip }}
  }

For kube-dns, add this to the data of its ConfigMap instead (kubectl -n kube-system edit configmap kube-dns):

  stubDomains: '{"{{ $domain }}": ["{{ $ip }}"]}'
{{- if not .Values.dns.clusterIP }}

Kubernetes chose CLUSTER_IP. Put it in dns.clusterIP, so that it outlasts a reinstall and stands in these notes:

  kubectl -n {{ .Release.Namespace }} get service {{ $service }} -o jsonpath='{.spec.clusterIP}'
{{- end }}
{{- end }}
