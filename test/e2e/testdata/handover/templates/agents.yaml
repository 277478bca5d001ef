{{- if .Values.client.enabled }}
{{- $global := .Values.global }}
apiVersion: v1
kind: Service
metadata: {name: {{ $global.name }}-dns}
spec:
  selector: {app: consul, release: {{ .Release.Name }}, hasDNS: "true"}
  ports:
    - {name: dns-udp, port: 53, protocol: UDP, targetPort: dns-udp}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: {{ $global.name }}-client}
spec:
  selector:
    matchLabels: {app: consul, chart: consul-helm, release: {{ .Release.Name }}, component: client, hasDNS: "true"}
  template:
    metadata:
      labels: {app: consul, chart: consul-helm, release: {{ .Release.Name }}, component: client, hasDNS: "true"}
    spec:
      serviceAccountName: {{ $global.name }}-client
      terminationGracePeriodSeconds: 10
      securityContext: {runAsUser: 100, runAsGroup: 1000, fsGroup: 1000}
      tolerations: {{ .Values.client.tolerations }}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: aclconfig, emptyDir: {}}
        - {name: login, emptyDir: {}}
        - {name: ca, secret: {secretName: {{ $global.tls.caCert.secretName }}, items: [{key: tls.crt, path: tls.crt}]}}
      initContainers:
        - name: client-acl-init
          image: {{ $global.imageK8S }}
          command: [/client-acl-init]
          args:
            - -component-name=client
            - -init-type=client
            - -acl-auth-method={{ $global.name }}-k8s-component-auth-method
            - -use-https
            - -server-address={{ first .Values.externalServers.hosts }}
          env:
            - {name: CONSUL_CACERT, value: /ca/tls.crt}
          volumeMounts: &mounts
            - {name: data, mountPath: /consul/data}
            - {name: aclconfig, mountPath: /consul/aclconfig}
            - {name: login, mountPath: /consul/login}
            - {name: ca, mountPath: /ca}
      containers:
        - name: consul
          image: {{ $global.image }}
          command:
            - sh
            - -ec
            - >-
              exec consul agent -data-dir=/consul/data -config-dir=/consul/aclconfig -client=0.0.0.0
              -node="$NODE" -advertise="$HOST_IP" -node-meta="host-ip:$HOST_IP" -encrypt="$GOSSIP_KEY"
              -retry-join={{ first .Values.client.join }} -retry-interval=2s
              -hcl='leave_on_terminate = true, disable_update_check = true, ca_file = "/ca/tls.crt", verify_outgoing = true'
          env:
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            - {name: GOSSIP_KEY, valueFrom: {secretKeyRef: {name: {{ $global.gossipEncryption.secretName }}, key: {{ $global.gossipEncryption.secretKey }}}}}
            - {name: CONSUL_HTTP_TOKEN_FILE, value: /consul/login/acl-token}
          lifecycle:
            preStop: {exec: {command: [consul, logout]}}
          ports:
            - {containerPort: 8500, hostPort: 8500}
            - {containerPort: 8301, hostPort: 8301, protocol: TCP}
            - {containerPort: 8301, hostPort: 8301, protocol: UDP}
            - {name: dns-udp, containerPort: 8600, protocol: UDP}
          readinessProbe:
            httpGet: {path: /v1/status/leader, port: 8500}
            periodSeconds: 1
            timeoutSeconds: 5
          volumeMounts: *mounts
{{- end }}
