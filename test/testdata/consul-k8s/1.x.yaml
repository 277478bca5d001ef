# What legate doctor reads of a consul-k8s 1.x release with external servers and no agents:
# its labels, its variables, and the names of its Secrets. It has no replica.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: legacy-connect-injector
  namespace: consul
  labels: &labels {app: consul, chart: consul-helm, release: legacy, component: connect-injector}
spec:
  replicas: 0
  selector: {matchLabels: *labels}
  template:
    metadata: {labels: *labels}
    spec:
      serviceAccountName: legacy-client
      volumes:
        - {name: consul-ca-cert, secret: {secretName: their-ca, items: [{key: root.pem, path: tls.crt}]}}
      containers:
        - name: sidecar-injector
          image: example.test/control-plane:1
          env:
            - {name: CONSUL_ADDRESSES, value: "@HOST@"}
            - {name: CONSUL_HTTP_PORT, value: "@PORT@"}
            - {name: CONSUL_DATACENTER, value: dc1}
            - {name: CONSUL_USE_TLS, value: "true"}
            - {name: CONSUL_CACERT_FILE, value: /consul/tls/ca/tls.crt}
            - {name: CONSUL_LOGIN_AUTH_METHOD, value: legacy-k8s-component-auth-method}
          command: [/bin/sh, -ec, 'exec consul-k8s-control-plane inject-connect -acl-auth-method="legacy-k8s-auth-method"']
