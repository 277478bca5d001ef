{{- if include "legate.runsServerACLInit" . }}
{{- $own := .Values.serverACLInit }}
{{- $id := list . "server-acl-init" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "legate.metadata" $id | nindent 2 }}
spec:
  # Pods log in without it, so one is enough.
  replicas: 1
  # A copy with the old values would undo what the new one grants.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "legate.selector" $id | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "legate.podLabels" $id | nindent 8 }}
      annotations:
        {{- $checksum := dict "checksum/config" (include "legate.config" . | sha256sum) }}
        {{- include "legate.stringMap" (list . $checksum $own.annotations) | nindent 8 }}
    spec:
      serviceAccountName: {{ include "legate.name" $id }}
      securityContext: {runAsNonRoot: true}
      {{- include "legate.pass" (list . .Values.global "imagePullSecrets") | nindent 6 }}
      {{- include "legate.pass" (list . .Values.global.acls "tolerations" "nodeSelector") | nindent 6 }}
      {{- include "legate.pass" (list . $own "priorityClassName") | nindent 6 }}
      containers:
        - name: server-acl-init
          image: {{ $own.image | default .Values.webhook.image | quote }}
          {{- include "legate.pass" (list . .Values.global "imagePullPolicy") | nindent 10 }}
          command: [/server-acl-init]
          args:
            - -watch
            - -config=/etc/legate/config/values.yaml
            - -k8s-namespace={{ .Release.Namespace }}
            - -listen=:{{ int $own.statusPort }}
            - -reap={{ $own.reaper.enabled }}
            - -reap-grace={{ $own.reaper.gracePeriod }}
            {{- include "legate.args" $own.extraArgs | nindent 12 }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
          ports:
            - {name: status, containerPort: {{ int $own.statusPort }}}
          {{- include "legate.probes" . | nindent 10 }}
          {{- include "legate.pass" (list . .Values.global.acls "resources") | nindent 10 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            {{- include "legate.restrictedContainer" . | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/legate/config, readOnly: true}
      volumes:
        {{- $gossipKey := eq .Values.global.gossipEncryption.delivery "kv" | ternary "gossip-key" "" }}
        {{- include "legate.configVolume" (list . "ca" "client-cert" "client-key" "token" "host-ca" $gossipKey) | nindent 8 }}
{{- end }}
