package doctor

// These are doctor's own causes. Those of Consul's errors are consul.Diagnose's.

const fromElsewhere = " If this machine is not on the pods' network, run legate doctor in a pod first."

var (
	badCredential = &Cause{"bad-credential", "A credential that the settings name is missing or malformed",
		"create or correct it, or point the setting at the right Secret and key."}

	webhookMissing = &Cause{"webhook-missing", "The webhook is not registered, so pods start without a login",
		"run helm upgrade with the release's values, which restores its MutatingWebhookConfiguration."}
	webhookFailsOpen = &Cause{"webhook-fails-open", "The webhook's failures are ignored, so pods can start without a login",
		"set failurePolicy back to Fail, and restart the pods that were not injected."}
	webhookUnreachable = &Cause{"webhook-unreachable", "The API server got no answer from the webhook",
		"check that the webhook's pods are ready, and that firewalls and network policies let the control plane reach webhook.port."}
	staleCABundle = &Cause{"stale-ca-bundle", "The webhook's caBundle does not hold the CA of its certificate",
		"the webhook restores its own CA: read its log, and stop whatever overwrites caBundle. With a certificate of your own, correct webhook.tls.caBundle."}
	webhookCertificate = &Cause{"webhook-certificate", "The webhook's certificate is outside its dates, or is for another name",
		"issue it again for the webhook's Service, or correct the clocks."}
	webhookNotCalled = &Cause{"webhook-not-called", "The API server does not call the webhook for an opted-in namespace",
		"undo any edit to the selectors and rules of the MutatingWebhookConfiguration."}
	webhookRefuses = &Cause{"webhook-refuses", "The webhook refuses a plain pod",
		"do as its message says, and read its log."}

	noNamespace = &Cause{"no-namespace", "No namespace is opted in",
		"kubectl label namespace NAME legate.consul/inject=enabled"}
	badNamespace = &Cause{"bad-namespace", "A namespace has a label or annotation that does not mean what it seems to",
		"correct it as described."}
	podSecurity = &Cause{"pod-security", "A namespace's Pod Security level refuses what an agent needs",
		"label it pod-security.kubernetes.io/enforce=privileged, or gossip by pod addresses: turn client.exposeGossipPorts and client.hostNetwork off."}
	sharedServiceName = &Cause{"shared-service-name", "Pods of two namespaces can register the same service",
		"rename one service account, or annotate one namespace legate.consul/bare-service-names=false."}

	noServers = &Cause{"no-servers", "The Service that stands for the servers has no addresses",
		"kubectl describe that Service: legate controller reports failed lookups there."}

	inClusterHost = &Cause{"in-cluster-host",
		"The auth method's Host is kubernetes.default.svc, so Consul asks its own cluster about this cluster's tokens",
		"set externalServers.k8sAuthMethodHost to an address of this cluster's API server that the servers can reach, and upgrade the release. " +
			"Or run legate's server-acl-init with authMethod.adopt: true, which finds and proves one."}
	foreignMethod = &Cause{"foreign-method", "The auth method is not this installation's",
		"give this cluster a global.name of its own, or take the method over as described."}
	wrongHost = &Cause{"wrong-host", "The auth method's Host is not this cluster's API server",
		"correct externalServers.k8sAuthMethodHost, or unset it and let server-acl-init find one. If a proxy stands there, give its CA as authMethod.caCert."}
	staleMethodCA = &Cause{"stale-method-ca", "The auth method has this cluster's address, but not its CA",
		"run server-acl-init, which registers the current CA; with -watch it follows rotations. Check authMethod.caCert if that is set."}
	reviewerRevoked = &Cause{"reviewer-revoked", "The reviewer's token in the auth method is revoked or expired",
		"run server-acl-init, which replaces it; if -watch is running, read its log."}
	loginHangs = &Cause{"login-hangs", "Consul took the login and did not answer in time",
		"open the route from the Consul servers to the auth method's Host, or use authMethod.type: jwt. During a rollout logins queue: raise --timeout."}
	tokenLeft = &Cause{"token-left", "The test login could not be logged out",
		"consul acl token delete -id ACCESSOR, or leave it to server-acl-init -watch."}
	rulesOutOfStep = &Cause{"rules-out-of-step", "The binding rules, roles or policies do not match the opted-in namespaces",
		"run server-acl-init, which makes these changes; if -watch is running, read its log."}
	missingRole = &Cause{"missing-role", "A namespace asks for a role that Consul does not have",
		"create the role, or take it out of the annotation legate.consul/roles."}
	strayTokens = &Cause{"stray-tokens", "Tokens have outlived their pods, and no reaper runs in this cluster",
		"run server-acl-init -watch, or delete them by accessor. If it runs beside the servers, they go after its grace period."}

	gossipTCPBlocked = &Cause{"gossip-tcp-blocked", "A server does not answer gossip by TCP",
		"check the host and port in client.join, and open that port to the nodes." + fromElsewhere}
	gossipUDPDropped = &Cause{"gossip-udp-dropped", "A server answers gossip by TCP, but not by UDP",
		"open the same port for UDP, in both directions, in every firewall and load balancer on the way." + fromElsewhere}
	wrongGossipKey = &Cause{"wrong-gossip-key", "The agents' gossip key is not the servers'",
		"set global.gossipEncryption to a key that consul keyring -list shows, or unset it if they have none. Then restart the agents."}
	gossipKeyMissing = &Cause{"gossip-key-missing", "The gossip key is not published where agents fetch it",
		"run server-acl-init with global.gossipEncryption set; if -watch is running, read its log."}

	rpcBlocked = &Cause{"rpc-blocked", "A server does not answer RPC at the address that it advertises",
		"open that port to the nodes, or have the server advertise an address that they can reach." + fromElsewhere}
	rpcUntrusted = &Cause{"rpc-untrusted", "Agents would not accept a server's RPC certificate",
		"it must come from global.tls.caCert and name server.<datacenter>.<domain>: check those settings, or issue it again."}
	rpcNeedsCertificate = &Cause{"rpc-needs-certificate", "A server takes RPC only from agents with a certificate",
		"set global.tls.enabled and global.tls.enableAutoEncrypt to true."}
	noAutoEncrypt = &Cause{"no-auto-encrypt", "A server does not issue certificates to agents",
		"set connect.enabled and auto_encrypt.allow_tls on the servers, or turn global.tls.enableAutoEncrypt off."}

	oldCA = &Cause{"old-ca", "Running pods lack a CA that global.tls.caCert now holds",
		"replace them before the servers use a certificate from it, for example by kubectl rollout restart."}

	dnsTokenMissing = &Cause{"dns-token-missing", "The token that node agents answer DNS with is missing, or reads nothing",
		"run server-acl-init with dns.enabled; if -watch is running, read its log. Then restart the node agents."}
	dnsNoAnswer = &Cause{"dns-no-answer", "The DNS Service gives no answer for Consul's own servers",
		"check that it exists and that the node agents are ready, and restart any that predate the DNS token."}
	dnsNotForwarded = &Cause{"dns-not-forwarded", "The cluster's DNS does not forward Consul's domain to the DNS Service",
		"add the stanza that helm get notes prints, with the Service's present address."}

	agentNotStarted = &Cause{"agent-not-started", "An agent's init container fails",
		"legate doctor pod NS/NAME says why."}
	agentMissing = &Cause{"agent-missing", "A running pod's agent is not a member",
		"read the agent's log. If the hops above pass, it may have started with older settings: restart it."}
	agentFailed = &Cause{"agent-failed", "An agent joined, and the servers have since lost it",
		"the servers must reach its address by TCP and UDP: open that port, or set client.exposeGossipPorts if they cannot route to pods."}

	notOptedIn = &Cause{"not-opted-in", "The pod's namespace is not opted in",
		"kubectl label namespace NAME legate.consul/inject=enabled --overwrite, then replace the pod. A pod's own label cannot opt it in."}
	podSkipped = &Cause{"pod-skipped", "The webhook leaves this pod alone",
		"if it needs Consul, remove that reason from its template and replace it."}
	podRefused = &Cause{"pod-refused", "The pod was not injected, and the webhook would refuse its successor",
		"correct its template as described before you replace it."}
	podMissed = &Cause{"pod-missed", "The pod was created before its namespace was opted in, or while the webhook was not registered",
		"replace it, for example by kubectl rollout restart."}
	noServiceAccount = &Cause{"no-service-account", "The pod's service account no longer exists",
		"create it again, then replace the pod."}
	initNotStarted = &Cause{"init-not-started", "The pod's init container cannot start",
		"do as Kubernetes says. For an image, check init.image and global.imagePullSecrets."}
	initFailed = &Cause{"init-failed", "The pod's init container fails",
		"do as its message says. If the hops above pass, the pod has older settings or another view of the network: replace it, and check its network policies."}
	podTokenGone = &Cause{"pod-token-gone", "The pod's token has been deleted",
		"replace the pod: it logs in only when it starts."}
)
