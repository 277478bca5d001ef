{{- if include "legate.clientEnabled" . }}
{{- $global := .Values.global }}
{{- $client := .Values.client }}
{{- $id := list . "client" }}
{{- $credentials := include "legate.credentials" . | fromJson }}
{{- $gossipKey := and (eq $global.gossipEncryption.delivery "secret") (get $credentials "gossip-key") }}
{{- $clientCert := include "legate.hasClientCert" . }}
{{- $login := $global.acls.manageSystemACLs }}
{{- $https := include "legate.clientHTTPS" . }}
{{- $http := not (and $https $global.tls.httpsOnly) }}
{{- $onNode := or $client.exposeGossipPorts $client.hostNetwork }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "legate.metadata" $id | nindent 2 }}
  {{- with ($client.serviceAccount).annotations }}
  annotations:
    {{- include "legate.stringMap" (list $ dict .) | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
---
# Rendered as the webhook would leave it, so that node agents never wait for the webhook.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "legate.metadata" $id | nindent 2 }}
spec:
  {{- include "legate.pass" (list . $client "updateStrategy") | nindent 2 }}
  selector:
    matchLabels:
      {{- include "legate.selector" $id | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "legate.podLabels" (append $id $client.extraLabels) | nindent 8 }}
      {{- $annotations := dict }}
      {{- if and $global.metrics.enabled $global.metrics.enableAgentMetrics }}
        {{- $annotations = dict "prometheus.io/scrape" "true" "prometheus.io/path" "/v1/agent/metrics" "prometheus.io/port" (ternary "8500" "8501" $http) "prometheus.io/scheme" (ternary "http" "https" $http) }}
      {{- end }}
      {{- if or $annotations $client.annotations }}
      annotations:
        {{- include "legate.stringMap" (list . $annotations $client.annotations) | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "legate.name" $id }}
      # A Service named consul would set CONSUL_* variables that Consul reads.
      enableServiceLinks: false
      {{- if $client.hostNetwork }}
      hostNetwork: true
      {{- end }}
      dnsPolicy: {{ $client.dnsPolicy | default (ternary "ClusterFirstWithHostNet" "ClusterFirst" $client.hostNetwork) }}
      {{- include "legate.pass" (list . $global "imagePullSecrets") | nindent 6 }}
      {{- include "legate.pass" (list . $client "securityContext" "priorityClassName" "tolerations" "affinity") | nindent 6 }}
      nodeSelector:
        {{- include "legate.stringMap" (list . (dict "kubernetes.io/os" "linux") $client.nodeSelector) | nindent 8 }}
      initContainers:
        - name: client-acl-init
          image: {{ .Values.init.image | quote }}
          {{- include "legate.pass" (list . $global "imagePullPolicy") | nindent 10 }}
          command: [/client-acl-init]
          args:
            {{- include "legate.initArgs" . | trim | nindent 12 }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            {{- with $credentials.ca }}
            - {name: CONSUL_CACERT_PEM, valueFrom: {secretKeyRef: {{ pick . "name" "key" | toJson }}}}
            {{- end }}
            {{- if $clientCert }}
            - {name: CONSUL_CLIENT_CERT, value: /consul/client-cert/tls.crt}
            - {name: CONSUL_CLIENT_KEY, value: /consul/client-cert/tls.key}
            {{- end }}
          {{- include "legate.pass" (list . .Values.init "resources") | nindent 10 }}
          securityContext:
            {{- include "legate.clientSecurityContext" (list . "aclInit") | nindent 12 }}
          volumeMounts:
            - {name: consul-login, mountPath: /consul/login}
            - {name: consul-aclconfig, mountPath: /consul/aclconfig}
            {{- if $login }}
            - {name: consul-bearer-token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            {{- end }}
            {{- if $gossipKey }}
            - {name: consul-gossip-key, mountPath: /consul/gossip, readOnly: true}
            {{- end }}
            {{- if $clientCert }}
            - {name: consul-client-cert, mountPath: /consul/client-cert, readOnly: true}
            {{- end }}
            {{- if $global.gossipEncryption.rotation.enabled }}
            - {name: data, mountPath: /consul/data}
            {{- end }}
      containers:
        - name: consul
          image: {{ $client.image | default $global.image | quote }}
          {{- include "legate.pass" (list . $global "imagePullPolicy") | nindent 10 }}
          command: [consul, agent]
          args:
            - -data-dir=/consul/data
            - -config-dir=/consul/aclconfig
            {{- range $client.extraVolumes }}
            {{- if .load }}
            - {{ print "-config-dir=/consul/userconfig/" .name | quote }}
            {{- end }}
            {{- end }}
          {{- /* These are for the CLI in this container. */}}
          {{- $env := dict }}
          {{- if $login }}{{ $_ := set $env "CONSUL_HTTP_TOKEN_FILE" "/consul/login/acl-token" }}{{ end }}
          {{- if not $http }}{{ $env = merge $env (dict "CONSUL_HTTP_ADDR" "https://localhost:8501" "CONSUL_CACERT" "/consul/login/ca.pem") }}{{ end }}
          {{- with mergeOverwrite $env ($client.extraEnvironmentVars | default dict) }}
          env:
            {{- range $name, $value := . }}
            - {name: {{ quote $name }}, value: {{ kindIs "float64" $value | ternary (toJson $value) (toString $value) | quote }}}
            {{- end }}
          {{- end }}
          ports:
            {{- if $http }}
            - {name: http, containerPort: 8500, hostPort: 8500}
            {{- end }}
            {{- if $https }}
            - {name: https, containerPort: 8501, hostPort: 8501}
            {{- end }}
            {{- if $client.grpc }}
            - {name: grpc, containerPort: 8502, hostPort: 8502}
            {{- end }}
            - {name: serflan-tcp, containerPort: 8301, protocol: TCP{{ if $onNode }}, hostPort: 8301{{ end }}}
            - {name: serflan-udp, containerPort: 8301, protocol: UDP{{ if $onNode }}, hostPort: 8301{{ end }}}
            {{- if and $client.exposeGossipPorts (not $client.hostNetwork) }}
            {{- $serverPorts := list }}
            {{- range regexFindAll `"-retry-join=([^:"]+|\[[^"]*\]):[0-9]+ *"` (include "legate.initArgs" .) -1 }}
              {{- $serverPorts = append $serverPorts (regexReplaceAll `.*:([0-9]+) *"` . "$1" | atoi) }}
            {{- end }}
            {{- range without (uniq $serverPorts) 8301 8600 }}
            # Nothing listens here. Mapping the servers' port has the CNI drop the last pod's UDP flows
            # to it, which would send the servers' probes to that dead pod for good.
            - {containerPort: {{ . }}, protocol: UDP, hostPort: {{ . }}, hostIP: 127.0.0.1}
            {{- end }}
            {{- end }}
            - {name: dns-tcp, containerPort: 8600, protocol: TCP}
            - {name: dns-udp, containerPort: 8600, protocol: UDP}
          # The agent answers this only by asking a server.
          readinessProbe:
            httpGet: {path: /v1/status/leader, port: {{ ternary "http" "https" $http }}, scheme: {{ ternary "HTTP" "HTTPS" $http }}}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- include "legate.pass" (list . $client "resources") | nindent 10 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            {{- include "legate.clientSecurityContext" (list . "client") | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /consul/data}
            - {name: consul-login, mountPath: /consul/login, readOnly: true}
            - {name: consul-aclconfig, mountPath: /consul/aclconfig, readOnly: true}
            {{- range $i, $volume := $client.extraVolumes }}
            - {name: userconfig-{{ $i }}, mountPath: {{ print "/consul/userconfig/" .name | quote }}, readOnly: true}
            {{- end }}
      volumes:
        - name: data
          {{- with $client.dataDirectoryHostPath }}
          hostPath: {path: {{ quote . }}, type: DirectoryOrCreate}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - {name: consul-login, emptyDir: {medium: Memory}}
        - {name: consul-aclconfig, emptyDir: {medium: Memory}}
        {{- if $login }}
        - name: consul-bearer-token
          projected:
            sources:
              - serviceAccountToken:
                  path: token
                  expirationSeconds: 600
                  {{- if eq .Values.authMethod.type "jwt" }}
                  audience: legate.consul/{{ $global.name }}
                  {{- end }}
        {{- end }}
        {{- if $clientCert }}
        - name: consul-client-cert
          projected:
            sources:
              {{- range $path, $file := dict "tls.crt" "client-cert" "tls.key" "client-key" }}
              {{- with get $credentials $file }}
              - secret: {name: {{ quote .name }}, items: [{key: {{ quote .key }}, path: {{ $path }}}]}
              {{- end }}
              {{- end }}
        {{- end }}
        {{- with $gossipKey }}
        - name: consul-gossip-key
          secret: {secretName: {{ quote .name }}, items: [{key: {{ quote .key }}, path: key}]}
        {{- end }}
        {{- range $i, $volume := $client.extraVolumes }}
        - name: userconfig-{{ $i }}
          {{ .type }}: {{ dict (eq .type "secret" | ternary "secretName" "name") .name | merge (pick . "items") | toJson }}
        {{- end }}
{{- end }}
