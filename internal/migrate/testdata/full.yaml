# A consul-k8s 0.49 release with much of what people set.
fullnameOverride: east
global:
  enabled: false
  image: hashicorp/consul:1.14.11
  imageK8S: hashicorp/consul-k8s-control-plane:0.49.8
  gossipEncryption: {secretName: gossip, secretKey: key}
  tls: {enabled: true, enableAutoEncrypt: yes, caKey: {secretName: null}}
  acls: {manageSystemACLs: true}
  secretsBackend: {vault: {enabled: false}}
server: {enabled: false}
syncCatalog: {enabled: true}
connectInject: {enabled: false}
externalServers: {enabled: true, hosts: [consul.example.com], k8sAuthMethodHost: "https://api.example.com:6443"}
client:
  enabled: true
  join: [consul.example.com]
  extraConfig: '{"log_level": "debug"}'
  extraLabels: {team: platform}
  containerSecurityContext: {client: null, tlsInit: {runAsUser: 1000680000}}
  securityContext: {runAsUser: 1000680000}
  resources: |
    requests: {memory: 200Mi}
  updateStrategy: |
    type: OnDelete
  affinity: |
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: pool, operator: In, values: [a]}]
          - matchExpressions: [{key: pool, operator: In, values: [b]}]
dns: {enabled: true, clusterIP: 10.96.0.53}
