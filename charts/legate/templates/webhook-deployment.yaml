{{- $webhook := .Values.webhook }}
{{- $id := list . "webhook" }}
{{- $name := include "legate.name" $id }}
{{- $port := $webhook.port | default (ternary 9443 10250 $webhook.hostNetwork) | int }}
{{- $servingSecret := include "legate.servingSecret" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "legate.metadata" $id | nindent 2 }}
spec:
  replicas: {{ int $webhook.replicas }}
  # A new replica must be in every node's routes before an old one stops.
  minReadySeconds: 3
  strategy:
    {{- if and $webhook.hostNetwork (gt (int $webhook.replicas) 1) }}
    # A surge would need a further node with the ports free.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- include "legate.selector" $id | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "legate.podLabels" (append $id $webhook.extraLabels) | nindent 8 }}
      annotations:
        {{- $checksum := dict "checksum/config" (include "legate.config" . | sha256sum) }}
        {{- include "legate.stringMap" (list . $checksum $webhook.annotations) | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      terminationGracePeriodSeconds: {{ trimSuffix "s" $webhook.shutdownDelay | atoi | add 20 }}
      securityContext: {runAsNonRoot: true}
      {{- if $webhook.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- include "legate.pass" (list . .Values.global "imagePullSecrets") | nindent 6 }}
      {{- include "legate.pass" (list . $webhook "priorityClassName" "tolerations" "nodeSelector" "affinity") | nindent 6 }}
      {{- if not $webhook.affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "legate.selector" $id | nindent 20 }}
      {{- end }}
      containers:
        - name: webhook
          image: {{ $webhook.image | quote }}
          {{- include "legate.pass" (list . .Values.global "imagePullPolicy") | nindent 10 }}
          command: [/legate-webhook]
          args:
            - --config=/etc/legate/config/values.yaml
            - --listen=:{{ $port }}
            - --status-listen=:{{ int $webhook.statusPort }}
            - --name={{ $name }}
            - --namespace={{ .Release.Namespace }}
            - --shutdown-delay={{ $webhook.shutdownDelay }}
            {{- if $servingSecret }}
            - --cert-dir=/etc/legate/tls
            {{- else }}
            - --rotation-overlap={{ $webhook.tls.rotationOverlap }}
            {{- end }}
          ports:
            - {name: https, containerPort: {{ $port }}}
            - {name: status, containerPort: {{ int $webhook.statusPort }}}
          {{- include "legate.probes" . | nindent 10 }}
          {{- include "legate.pass" (list . $webhook "resources") | nindent 10 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            {{- include "legate.restrictedContainer" . | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/legate/config, readOnly: true}
            {{- if $servingSecret }}
            - {name: tls, mountPath: /etc/legate/tls, readOnly: true}
            {{- end }}
      volumes:
        {{- /* Consul's CA is the only credential that the webhook sees. */}}
        {{- include "legate.configVolume" (list . "ca") | nindent 8 }}
        {{- with $servingSecret }}
        - name: tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "legate.metadata" $id | nindent 2 }}
spec:
  selector:
    {{- include "legate.selector" $id | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "legate.metadata" $id | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "legate.selector" $id | nindent 6 }}
---
# The replicas write its data. It is here so that it goes with the release.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "legate.metadata" (list . "webhook-host-ports") | nindent 2 }}
