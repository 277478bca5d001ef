# What legate doctor reads of a consul-k8s 0.49 release with external servers: its labels,
# its flags inside shell scripts, and the names of its Secrets. It selects no node.
apiVersion: v1
kind: ServiceAccount
metadata: {name: legacy-client, namespace: consul}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: legacy-client
  namespace: consul
  labels: &labels {app: consul, chart: consul-helm, release: legacy, component: client}
spec:
  selector: {matchLabels: *labels}
  template:
    metadata: {labels: *labels}
    spec:
      serviceAccountName: legacy-client
      nodeSelector: {example.test/none: "true"}
      volumes:
        - {name: consul-ca-cert, secret: {secretName: their-ca, items: [{key: root.pem, path: tls.crt}]}}
      initContainers:
        - name: client-acl-init
          image: example.test/control-plane:0.49
          env:
            - {name: CONSUL_HTTP_ADDR, value: "https://legacy-server.consul.svc:8501"}
            - {name: CONSUL_CACERT, value: /consul/tls/ca/tls.crt}
          command:
            - /bin/sh
            - -ec
            - |
              consul-k8s-control-plane acl-init \
                -component-name=client -acl-auth-method="legacy-k8s-component-auth-method" \
                -use-https \
                -server-address="@HOST@" -server-port=@PORT@ \
                -init-type="client"
      containers:
        - name: consul
          image: example.test/consul:1.13
          env:
            - {name: CONSUL_HTTP_ADDR, value: "https://localhost:8501"}
            - {name: GOSSIP_KEY, valueFrom: {secretKeyRef: {name: their-gossip, key: key}}}
          command:
            - /bin/sh
            - -ec
            - |
              CONSUL_FULLNAME="legacy"
              exec consul agent -node="${NODE}" -encrypt="${GOSSIP_KEY}" \
                -hcl='auto_encrypt = {tls = true}' \
                -datacenter=dc1 -domain=consul \
                -retry-join="@JOIN@"
