{{- if .Values.webhook.tls.certManager.enabled }}
{{- $name := include "legate.name" (list . "webhook") }}
{{- $issuer := .Values.webhook.tls.certManager.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "legate.metadata" (list . "webhook") | nindent 2 }}
spec:
  secretName: {{ include "legate.servingSecret" . }}
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {{ $issuer | default (dict "kind" "Issuer" "name" $name) | toJson }}
{{- if not $issuer }}
---
# The leaf is not self-signed, since each renewal would then change caBundle a
# minute before the replicas had the new certificate.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "legate.metadata" (list . "webhook") | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-root}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "legate.metadata" (list . "webhook-root") | nindent 2 }}
spec:
  secretName: {{ $name }}-root
  isCA: true
  commonName: legate webhook CA
  duration: 87600h
  # The same key, so that leaves from before a renewal still verify.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $name }}-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "legate.metadata" (list . "webhook-root") | nindent 2 }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
