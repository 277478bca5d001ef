# The keys of each section, for the templates, which cannot read values.yaml or its
# schema. A test keeps the three and internal/config in agreement.
known:
  top: [global, externalServers, authMethod, client, init, sidecar, dns, definitions, discovery, state, expose,
    webhook, serverACLInit, controllerManager, monitoring]
  global: [name, enabled, datacenter, domain, image, imagePullSecrets, imagePullPolicy, logLevel, logJSON, extraLabels,
    recursors, consulAPITimeout, gossipEncryption, tls, acls, metrics, federation]
  global.gossipEncryption: [secretName, secretKey, value, file, delivery, rotation]
  global.gossipEncryption.rotation: [enabled, overlap]
  global.tls: [enabled, caCert, clientCert, clientKey, enableAutoEncrypt, verify, httpsOnly]
  global.tls.caCert: [secretName, secretKey, value, file]
  global.tls.clientCert: [secretName, secretKey, value, file]
  global.tls.clientKey: [secretName, secretKey, value, file]
  global.acls: [manageSystemACLs, bootstrapToken, resources, tolerations, nodeSelector]
  global.acls.bootstrapToken: [secretName, secretKey, value, file]
  global.metrics: [enabled, enableAgentMetrics, agentMetricsRetentionTime]
  global.federation: [k8sAuthMethodHost]
  externalServers: [enabled, hosts, httpsPort, tlsServerName, useSystemRoots, k8sAuthMethodHost]
  authMethod: [type, name, adopt, caCert, jwksURL, bareServiceNames, nodeAgents]
  authMethod.caCert: [secretName, secretKey, value, file]
  client: [enabled, join, exposeGossipPorts, hostNetwork, image, nodeMeta, grpc, dnsPolicy, dataDirectoryHostPath,
    extraConfig, extraVolumes, extraEnvironmentVars, resources, priorityClassName, extraLabels, securityContext,
    containerSecurityContext, tolerations, nodeSelector, affinity, annotations, updateStrategy, serviceAccount]
  client.containerSecurityContext: [client, aclInit]
  client.serviceAccount: [annotations]
  dns: [enabled, type, clusterIP, annotations, tokenKey]
  init: [image, resources, timeout]
  init.resources: [requests, limits]
  sidecar: [resources, hostPorts]
  sidecar.resources: [requests, limits]
  sidecar.hostPorts: [first, last]
  discovery: [gossipPort, interval, rejoin, service, namespace, file]
  definitions: [allowScripts, newerKeys]
  state: [enabled, owner, interval, monitor, acls]
  state.acls: [enabled, secretNamespace]
  expose: [enabled, namespace, statefulSet, type, pool, nodeAddress, ports, service]
  expose.ports: [server, serfLAN, serfWAN, firstNodePort, api]
  expose.service: [annotations, labels, udp, externalTrafficPolicy, loadBalancerClass, loadBalancerSourceRanges, perServer]
  webhook: [image, replicas, hostNetwork, port, statusPort, timeoutSeconds, shutdownDelay, tls, resources,
    priorityClassName, extraLabels, annotations, tolerations, nodeSelector, affinity]
  webhook.tls: [rotationOverlap, certManager, secretName, caBundle]
  webhook.tls.certManager: [enabled, issuerRef]
  serverACLInit: [enabled, image, statusPort, reaper, extraArgs, priorityClassName, annotations]
  serverACLInit.reaper: [enabled, gracePeriod]
  controllerManager: [image, replicas, statusPort, resources, serviceAccount, env, volumes, volumeMounts,
    priorityClassName, extraLabels, annotations, tolerations, nodeSelector, affinity]
  controllerManager.serviceAccount: [annotations]
  monitoring: [podMonitor, alerts]
  monitoring.podMonitor: [enabled, interval, labels]
  monitoring.alerts: [enabled, labels]

# consul-k8s's keys that legate has no use for.
ignored:
  top: [server, ui, connectInject, syncCatalog, meshGateway, ingressGateways, terminatingGateways, apiGateway,
    controller, webhookCertManager, prometheus, tests, telemetryCollector, fullnameOverride, nameOverride]
  global: [secretsBackend, adminPartitions, enableConsulNamespaces, imageK8S, imageEnvoy, imageConsulDataplane,
    enablePodSecurityPolicies, peering, enterpriseLicense, consulSidecarContainer, openshift, cloud, argocd,
    experiments, trustedCAs]
  global.gossipEncryption: [autoGenerate, logLevel]
  global.tls: [logLevel, caKey, serverAdditionalDNSSANs, serverAdditionalIPSANs, annotations]
  global.acls: [logLevel, createReplicationToken, replicationToken, partitionToken, annotations]
  global.metrics: [enableGatewayMetrics, enableHostMetrics, enableTelemetryCollector, disableAgentHostName,
    prefixFilter, datadog]
  global.federation: [enabled, createFederationSecret, primaryDatacenter, primaryGateways, logLevel]
  dns: [enableRedirection, additionalSpec, proxy]
  externalServers: [grpcPort, skipServerWatch]
  client: [logLevel, extraContainers, snapshotAgent]
  client.containerSecurityContext: [tlsInit]

# Those of them that would silently not work if they were on.
refused:
  global.secretsBackend: legate does not read from Vault. Put the CA, the token and the gossip key in Secrets
  global.adminPartitions: &enterprise legate does not support Consul Enterprise's partitions and namespaces. Remove it
  global.enableConsulNamespaces: *enterprise
  global.gossipEncryption.autoGenerate: a new key would not match the servers'. Name theirs with secretName and secretKey

# Those of them whose loss the user should know of.
warned:
  connectInject: &mesh legate runs no service mesh
  meshGateway: *mesh
  ingressGateways: *mesh
  terminatingGateways: *mesh
  apiGateway: *mesh
  syncCatalog: legate does not sync Services with the catalog
