{{- $serversOnly := include "legate.serversOnly" . }}
{{- $name := include "legate.name" (list . "webhook") -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels:
    {{- include "legate.labels" (list . "webhook") | nindent 4 }}
  {{- if .Values.webhook.tls.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
  {{- end }}
webhooks:
  {{- range $mode, $path := dict "enabled" "/mutate" "sidecar" "/mutate/sidecar" }}
  - name: {{ $mode }}.inject.legate.consul
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}, path: {{ $path }}, port: 443}
      {{- with $.Values.webhook.tls.caBundle }}
      caBundle: {{ b64enc . }}
      {{- end }}
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - {key: legate.consul/inject, operator: In, values: [{{ $mode }}]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
        {{- if $serversOnly }}
        - {key: kubernetes.io/metadata.name, operator: In, values: [{{ $.Values.expose.namespace | quote }}]}
        {{- end }}
    # A pod labelled enabled or sidecar arrives on its namespace's route, and the webhook obeys the label.
    objectSelector:
      matchExpressions:
        - {key: legate.consul/inject, operator: NotIn, values: [disabled]}
        {{- if $serversOnly }}
        - {key: statefulset.kubernetes.io/pod-name, operator: Exists}
        {{- end }}
    matchConditions:
      - name: not-a-mirror-pod
        expression: "!has(object.metadata.annotations) || !('kubernetes.io/config.mirror' in object.metadata.annotations)"
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    reinvocationPolicy: IfNeeded
    admissionReviewVersions: [v1]
    timeoutSeconds: {{ int $.Values.webhook.timeoutSeconds }}
  {{- end }}
