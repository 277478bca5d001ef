{{- if include "legate.dnsEnabled" . }}
{{- $dns := .Values.dns }}
apiVersion: v1
kind: Service
metadata:
  {{- include "legate.metadata" (list . "dns") | nindent 2 }}
  {{- with $dns.annotations }}
  annotations:
    {{- include "legate.stringMap" (list $ dict .) | nindent 4 }}
  {{- end }}
spec:
  type: {{ $dns.type }}
  {{- with $dns.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  selector:
    {{- include "legate.selector" (list . "client") | nindent 4 }}
  ports:
    - {name: dns-tcp, port: 53, protocol: TCP, targetPort: dns-tcp}
    - {name: dns-udp, port: 53, protocol: UDP, targetPort: dns-udp}
{{- end }}
