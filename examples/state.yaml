# legate plan -f examples/state.yaml, or kubectl apply with the chart's state.enabled.
# The reference is docs/state.md.

# payments.service.consul. The controller or `legate monitor` runs the check.
apiVersion: legate.consul/v1alpha1
kind: ExternalService
metadata:
  name: payments
spec:
  address: payments.example.com
  port: 443
  tags: [live]
  checks:
    - name: health
      http: https://payments.example.com/healthz
      interval: 30s
---
# payments.query.consul: here if it is healthy, else in the nearest two datacenters.
apiVersion: legate.consul/v1alpha1
kind: PreparedQuery
metadata:
  name: payments
spec:
  service:
    name: payments
    tags: ["!canary"]
    failover: {nearestN: 2}
---
apiVersion: legate.consul/v1alpha1
kind: KeyValue
metadata:
  name: checkout-settings
spec:
  key: checkout/settings.ini
  value: |
    retries = 3
    currency = EUR
---
apiVersion: legate.consul/v1alpha1
kind: ACLPolicy
metadata:
  name: checkout
spec:
  hcl: |
    key_prefix "checkout/" { policy = "read" }
    service "payments" { policy = "read" }
    node_prefix "" { policy = "read" }
---
# Pods get it from their namespace's annotation legate.consul/roles: checkout.
apiVersion: legate.consul/v1alpha1
kind: ACLRole
metadata:
  name: checkout
spec:
  policies: [checkout]
---
# For what runs outside the cluster. legate apply writes the file, and the controller the Secret.
apiVersion: legate.consul/v1alpha1
kind: ACLToken
metadata:
  name: checkout-batch
spec:
  description: The batch job on the old VM
  roles: [checkout]
  deliverTo:
    file: checkout-batch.token
    secretName: checkout-batch
