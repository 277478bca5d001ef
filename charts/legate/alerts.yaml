# Prometheus rules. The chart puts the release's namespace in each selector.
groups:
  - name: legate-webhook
    rules:
      - alert: LegateWebhookDown
        expr: absent(legate_webhook_certificate_expiry_timestamp_seconds{namespace="NAMESPACE"} > 0)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No webhook replica is serving, so pods in opted-in namespaces cannot be created.
      - alert: LegateAdmissionErrors
        expr: sum by (reason) (rate(legate_admissions_total{namespace="NAMESPACE",outcome="error"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The webhook is failing requests ({{ $labels.reason }}). Its log says why.
      - alert: LegateAdmissionSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(legate_admission_duration_seconds_bucket{namespace="NAMESPACE"}[5m]))) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Admissions are slow. Check the webhook's CPU, and the API server's latency.
      - alert: LegateCertificateExpiring
        expr: legate_webhook_certificate_expiry_timestamp_seconds{namespace="NAMESPACE"} - time() < 86400
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The certificate of {{ $labels.pod }} ends within a day and has not been renewed.
      - alert: LegateCANotSynced
        expr: legate_webhook_ca_synced{namespace="NAMESPACE"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The webhook cannot keep its CA's Secret or caBundle. The event CertificateSyncFailed says why.
      - alert: LegateHostPortsRunningOut
        expr: max(legate_host_ports_in_use{namespace="NAMESPACE"} / legate_host_ports{namespace="NAMESPACE"}) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Sidecars will soon share host ports, and those that do cannot share a node. Widen sidecar.hostPorts.
  - name: legate-server-acl-init
    rules:
      - alert: LegateAuthMethodNotProved
        expr: absent(legate_auth_method_proved{namespace="NAMESPACE"} == 1)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: server-acl-init is down or its test login fails, so new pods may not get tokens. Its log names the broken hop.
      - alert: LegateReviewerTokenExpiring
        expr: legate_reviewer_token_expiry_timestamp_seconds{namespace="NAMESPACE"} - time() < 6 * 3600
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The token with which Consul checks logins ends within six hours and is not being refreshed.
      - alert: LegateSyncFailing
        expr: sum by (loop) (increase(legate_sync_errors_total{namespace="NAMESPACE"}[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: server-acl-init keeps failing to update Consul ({{ $labels.loop }}). Its log says why.
