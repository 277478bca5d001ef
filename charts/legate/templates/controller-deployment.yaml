{{- if include "legate.runsController" . }}
{{- $own := .Values.controllerManager }}
{{- $id := list . "controller" }}
{{- $name := include "legate.name" $id }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "legate.metadata" $id | nindent 2 }}
spec:
  replicas: {{ int $own.replicas }}
  selector:
    matchLabels:
      {{- include "legate.selector" $id | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "legate.podLabels" (append $id $own.extraLabels) | nindent 8 }}
      annotations:
        {{- $checksum := dict "checksum/config" (include "legate.config" . | sha256sum) }}
        {{- include "legate.stringMap" (list . $checksum $own.annotations) | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      securityContext: {runAsNonRoot: true}
      {{- include "legate.pass" (list . .Values.global "imagePullSecrets") | nindent 6 }}
      {{- include "legate.pass" (list . $own "priorityClassName" "tolerations" "nodeSelector" "affinity") | nindent 6 }}
      containers:
        - name: controller
          image: {{ $own.image | default .Values.webhook.image | quote }}
          {{- include "legate.pass" (list . .Values.global "imagePullPolicy") | nindent 10 }}
          command: [/legate, controller]
          args:
            - --config=/etc/legate/config/values.yaml
            - --status-listen=:{{ int $own.statusPort }}
            - --name={{ $name }}
            - --namespace={{ .Release.Namespace }}
          ports:
            - {name: status, containerPort: {{ int $own.statusPort }}}
          {{- include "legate.probes" . | nindent 10 }}
          {{- include "legate.pass" (list . $own "env" "resources") | nindent 10 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            {{- include "legate.restrictedContainer" . | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/legate/config, readOnly: true}
            {{- with $own.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        {{- $token := or (include "legate.keepsState" .) (include "legate.rejoins" .) | empty | ternary "" "token" }}
        {{- include "legate.configVolume" (list . "ca" "client-cert" "client-key" "discovery" $token) | nindent 8 }}
        {{- with $own.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
{{- end }}
