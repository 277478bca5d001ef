# One schema for the chart and the binaries, with consul-k8s's key names wherever
# it has one. docs/values.md is the reference.
#
# A credential is a Secret in the release's namespace (secretName, secretKey), or
# a value, best given by --set-file. `file` is for the binaries outside a cluster.
#
# Tolerations, node selectors, affinities, annotations and updateStrategy take
# plain YAML or YAML in a string.

global:
  # This cluster's name in Consul. Clusters that share servers need different names.
  name: consul
  # What client.enabled: "-" follows. It does not turn the webhook off.
  enabled: true
  # Empty asks the servers.
  datacenter: ""
  domain: consul
  # The agents' image. Keep it no newer than the servers.
  image: hashicorp/consul:1.14.11
  # Like [{name: registry-login}].
  imagePullSecrets: []
  imagePullPolicy: ""
  logLevel: info
  logJSON: false
  # For every object and pod of the chart.
  extraLabels: {}
  # Where agents send DNS queries outside Consul's domain.
  recursors: []
  # Bounds every request to Consul but a login, which may be queued for minutes.
  consulAPITimeout: 15s

  # The servers' gossip key.
  gossipEncryption:
    secretName: ""
    secretKey: ""
    value: ""
    file: ""
    # kv: pods fetch the key from Consul after their login.
    # secret: each pod mounts secretName from its own namespace.
    delivery: kv
    # Carry a changed key to every agent, those of other clusters and federated datacenters too.
    rotation:
      enabled: false
      # How long each of the three stages lasts.
      overlap: 5m

  tls:
    enabled: true
    # The servers' CA. Without one, the system's roots are used.
    caCert:
      secretName: ""
      # Empty means tls.crt.
      secretKey: ""
      value: ""
      file: ""
    # For servers that demand a certificate on HTTPS. The controller copies it into each opted-in namespace.
    clientCert:
      secretName: ""
      # Empty means tls.crt.
      secretKey: ""
      value: ""
      file: ""
    clientKey:
      secretName: ""
      secretKey: tls.key
      value: ""
      file: ""
    # Agents get certificates from the servers, which need auto_encrypt.allow_tls.
    # Node agents can serve HTTPS only with this.
    enableAutoEncrypt: false
    # Agents check the servers' names on RPC.
    verify: true
    # Node agents that serve HTTPS serve no HTTP.
    httpsOnly: true

  acls:
    # false is for a Consul without ACLs: no auth method and no logins.
    manageSystemACLs: true
    # The operator's token, for server-acl-init. The controller gets it only for state or discovery.rejoin.
    bootstrapToken:
      secretName: ""
      secretKey: ""
      value: ""
      file: ""
    # These three are for the server-acl-init Deployment.
    resources:
      requests: {cpu: 50m, memory: 64Mi}
      limits: {memory: 256Mi}
    tolerations: null
    nodeSelector: null

  # With both switches on, agents keep Prometheus metrics.
  metrics:
    enabled: false
    enableAgentMetrics: false
    agentMetricsRetentionTime: 1m

  federation:
    # A second name for externalServers.k8sAuthMethodHost.
    k8sAuthMethodHost: ""

externalServers:
  enabled: true
  # Each is a host, a host:port, or an auto-join or exec= string. All are tried.
  # Required, unless the release only exposes servers.
  hosts: []
  # Also the port for plain HTTP.
  httpsPort: 8501
  # The name in the servers' certificate, if not their address.
  tlsServerName: ""
  # Verify HTTPS by the system's roots, and keep caCert for the agents' RPC.
  useSystemRoots: false
  # This cluster's API server, as Consul reaches it. Empty finds and proves one.
  k8sAuthMethodHost: ""

authMethod:
  # kubernetes: Consul asks the API server about each login.
  # jwt: Consul checks signatures itself; faster, and needs no route to this cluster.
  type: kubernetes
  # Replaces the method's name, for server-acl-init and the pods alike.
  name: ""
  # Take over a method and role that consul-k8s made.
  adopt: false
  # The CA behind the Host or jwksURL, if not the cluster's own.
  caCert:
    secretName: ""
    secretKey: ""
    value: ""
    file: ""
  # For jwt: have Consul fetch the signing keys from here.
  jwksURL: ""
  # Grant the service identity <service account>, not <service account>-<namespace>.
  bareServiceNames: false
  # Service accounts that may use any node name, like [{namespace: infra, name: agent}].
  # The chart adds its own DaemonSet's.
  nodeAgents: []

# The agent on each node. join, exposeGossipPorts, hostNetwork, image, nodeMeta and
# extraConfig also apply to injected agents.
client:
  # true, false, or "-" for global.enabled.
  enabled: false
  # As externalServers.hosts. Empty means externalServers.hosts, on 8301.
  join: []
  # Gossip on the node's address, for servers that cannot route to pods.
  exposeGossipPorts: false
  hostNetwork: false
  # Empty means global.image.
  image: ""
  nodeMeta: {}
  # Serve gRPC on the node's address, at 8502.
  grpc: true
  # Empty means ClusterFirst, or ClusterFirstWithHostNet with hostNetwork.
  dnsPolicy: ""
  # Keep the agent's data on the node. securityContext.runAsUser must be able to write there.
  dataDirectoryHostPath: ""
  # Agent config, as JSON in a string or as plain YAML. HOST_IP, POD_IP and HOSTNAME are substituted.
  extraConfig: null
  # Like [{type: secret, name: agent-extras, load: true}], mounted at /consul/userconfig/<name>.
  extraVolumes: []
  extraEnvironmentVars: {}
  resources:
    requests: {cpu: 100m, memory: 100Mi}
    limits: {memory: 256Mi}
  priorityClassName: ""
  extraLabels: {}
  # The user of Consul's image. Set it to null where the namespace assigns one.
  securityContext:
    runAsNonRoot: true
    runAsUser: 100
    runAsGroup: 1000
    fsGroup: 1000
  # Laid over each container's restricted defaults.
  containerSecurityContext:
    client: null
    aclInit: null
  tolerations: null
  nodeSelector: null
  affinity: null
  annotations: null
  updateStrategy: null
  serviceAccount:
    annotations: null

# The injected client-acl-init container.
init:
  image: ghcr.io/legate-k8s/client-acl-init:0.1.0
  # Equal requests and limits keep a Guaranteed pod so.
  resources:
    requests: {cpu: 100m, memory: 32Mi}
    limits: {cpu: 100m, memory: 32Mi}
  # How long it tries before the kubelet starts it again.
  timeout: 5m

# The injected agent.
sidecar:
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {cpu: 100m, memory: 128Mi}
  # In host-port mode each sidecar gets one of these, by TCP and UDP.
  hostPorts:
    first: 22000
    last: 23999

# Consul's DNS for every pod, answered by the node agents.
dns:
  enabled: false
  type: ClusterIP
  # A free address in the Service range, so that the cluster's DNS can keep forwarding to it.
  clusterIP: null
  annotations: null
  # Where under acl.tokens the DNS token goes: dns (from Consul 1.17) or default. null goes by the image's tag.
  tokenKey: null

# What pods may give their own agents.
definitions:
  # Script checks and watch handlers, which run in the agent's container.
  allowScripts: false
  # Top-level config keys of a Consul that is newer than legate.
  newerKeys: []

webhook:
  image: ghcr.io/legate-k8s/legate:0.1.0
  replicas: 2
  # For an API server that cannot route to pods.
  hostNetwork: false
  # null means 10250, which private GKE clusters leave open; with hostNetwork, 9443.
  port: null
  # Health, readiness and metrics, by plain HTTP.
  statusPort: 9440
  # How long the API server waits for an answer.
  timeoutSeconds: 10
  # How long a stopping replica goes on serving. Whole seconds.
  shutdownDelay: 10s
  # By default the webhook issues and rotates its own certificates.
  tls:
    # How long a replaced CA stays trusted.
    rotationOverlap: 10m
    certManager:
      enabled: false
      # Like {kind: ClusterIssuer, name: internal}. null makes a private CA.
      issuerRef: null
    # Or a kubernetes.io/tls Secret of your own, and the PEM of its CA.
    secretName: ""
    caBundle: ""
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    limits: {memory: 256Mi}
  priorityClassName: ""
  extraLabels: {}
  annotations: null
  tolerations: null
  nodeSelector: null
  # null prefers different nodes for the replicas.
  affinity: null

serverACLInit:
  # false leaves only its service account and RBAC, for running it beside the servers.
  enabled: true
  # Empty means webhook.image.
  image: ""
  # Health, readiness and metrics, by plain HTTP.
  statusPort: 9440
  # Deletes the tokens of pods that are gone.
  reaper:
    enabled: true
    gracePeriod: 5m
  extraArgs: []
  priorityClassName: ""
  annotations: null

# For auto-join and exec= strings in externalServers.hosts and client.join.
discovery:
  # Where agents join the servers that are found.
  gossipPort: 8301
  interval: 10s
  # Have the servers join stranded agents. "-" means with such strings, if serverACLInit is enabled.
  rejoin: "-"
  # The headless Service that pods are given. Empty means <release>-servers.
  service: ""
  # These two are for use without Helm.
  namespace: ""
  file: ""

# Consul's catalog, KV, queries and ACL objects, declared as Kubernetes objects.
state:
  enabled: false
  # The name in the marks on what it makes. Empty means global.name.
  owner: ""
  # How often Consul is read for drift.
  interval: 30s
  # Run the checks of external services.
  monitor: true
  # Whoever may write these kinds is root in Consul.
  acls:
    enabled: false
    # Where tokens' Secrets are. Empty means the release's namespace.
    secretNamespace: ""

# In the servers' own cluster: an address outside it for each server.
expose:
  enabled: false
  # The servers. Label their namespace legate.consul/inject=enabled.
  namespace: consul
  statefulSet: consul-server
  # LoadBalancer or NodePort: one Service for each server. HostPort: none.
  type: LoadBalancer
  # lan for client agents, wan for other datacenters, or both.
  pool: both
  # InternalIP or ExternalIP: what NodePort and HostPort advertise.
  nodeAddress: InternalIP
  ports:
    # The ports that the servers listen on.
    server: 8300
    serfLAN: 8301
    serfWAN: 8302
    # With NodePort, server N listens on three ports from firstNodePort + 3N instead.
    firstNodePort: 30030
    # Further TCP ports to open, like [8501].
    api: []
  service:
    annotations: {}
    labels: {}
    # false is for a balancer without UDP, and degrades gossip: see docs/exposing-servers.md.
    udp: true
    externalTrafficPolicy: Cluster
    loadBalancerClass: ""
    loadBalancerSourceRanges: []
    # By ordinal, like [{loadBalancerIP: 192.0.2.10, annotations: {}}].
    perServer: []

# `legate controller`, which runs only for discovery, declared state, exposed servers or a client certificate.
controllerManager:
  # Empty means webhook.image.
  image: ""
  # One works, and the others stand by.
  replicas: 1
  # Health, readiness and metrics, by plain HTTP.
  statusPort: 9440
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}
  # These four bring it discovery's cloud credentials, or an exec= program.
  serviceAccount:
    annotations: null
  env: []
  volumes: []
  volumeMounts: []
  priorityClassName: ""
  extraLabels: {}
  annotations: null
  tolerations: null
  nodeSelector: null
  affinity: null

# Both need the Prometheus Operator. The labels are for your Prometheus's selectors.
monitoring:
  podMonitor:
    enabled: false
    interval: 30s
    labels: {}
  alerts:
    enabled: false
    labels: {}
