# Goes over values-serverless.yaml. The tests add the server's address.
global:
  gossipEncryption: {secretName: consul, secretKey: gossip-key}
  tls:
    caCert: {secretName: consul, secretKey: ca.crt}
  acls:
    bootstrapToken: {secretName: consul, secretKey: token}
externalServers:
  k8sAuthMethodHost: null
authMethod:
  nodeAgents:
    - {namespace: own-agents, name: consul-client}

dns: {enabled: true, clusterIP: 10.96.0.53}
definitions: {allowScripts: true}

# Thirty sidecars must fit on two cores. The limits stay as shipped.
init:
  resources:
    requests: {cpu: 5m}
sidecar:
  resources:
    requests: {cpu: 5m}

webhook:
  tolerations:
    - {key: example.test/spare, operator: Exists}
  tls:
    rotationOverlap: 20s
