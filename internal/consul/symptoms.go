package consul

// connectionFailures explains requests that got no reply from Consul.
var connectionFailures = []symptom{
	{[]string{"x509: certificate is valid for", "x509: cannot validate certificate", "x509: certificate is not valid for"}, Problem{
		Class: WrongServerName, Hop: HopConsul,
		Cause: "The server's certificate does not name the address that was dialled",
		Fix:   "set externalServers.tlsServerName to a name in it, usually server.<datacenter>.consul.",
	}},
	{[]string{"x509: certificate has expired"}, Problem{
		Class: ExpiredServer, Hop: HopConsul,
		Cause: "The server's certificate or its CA is outside its dates",
		Fix:   "renew it, or correct this machine's clock.",
	}},
	{[]string{"x509:"}, Problem{
		Class: UntrustedServer, Hop: HopConsul,
		Cause: "The server's certificate is not signed by the CA that legate was given",
		Fix:   "set global.tls.caCert to the CA of the Consul servers.",
	}},
	{[]string{"tls: certificate required", "tls: bad certificate", "tls: expired certificate", "tls: revoked certificate", "tls: unsupported certificate", "tls: unknown certificate authority"}, Problem{
		Class: NeedsClientCert, Hop: HopConsul,
		Cause: "The server demands a client certificate that it trusts",
		Fix:   "set global.tls.clientCert and clientKey to one that the servers' CA signed.",
	}},
	{[]string{"HTTP response to HTTPS client", "does not look like a TLS handshake"}, Problem{
		Class: WrongScheme, Hop: HopConsul,
		Cause: "That port does not speak HTTPS",
		Fix:   "set externalServers.httpsPort to the servers' HTTPS port, or global.tls.enabled to false.",
	}},
	{[]string{"invalid character", "malformed HTTP"}, notConsul},
	{nil, Problem{
		Class: Unreachable, Hop: HopConsul, Heals: true,
		Cause: "The server did not answer",
		Fix:   "check externalServers.hosts and httpsPort, and that DNS, routes and firewalls let this cluster reach them.",
	}},
}

var notConsul = Problem{
	Class: NotConsul, Hop: HopConsul,
	Cause: "What answered is not Consul's HTTP API",
	Fix:   "check externalServers.hosts and httpsPort.",
}

const wrongHostFix = "the auth method's Host is probably another cluster's API server. " +
	"Run server-acl-init, which finds and proves the right one, or correct externalServers.k8sAuthMethodHost."

// replies explains Consul's answers, matched as "[status] body.". Most errors
// come as 500, whether or not they can heal, so the body decides.
var replies = []symptom{
	{[]string{"[429]", "rate limit exceeded"}, Problem{
		Class: Throttled, Hop: HopConsul, Heals: true,
		Cause: "The server has too many connections or requests from this address",
		Fix:   "raise limits.http_max_conns_per_client on the servers, or use authMethod.type: jwt, whose logins do not queue.",
	}},
	{[]string{"HTTP request to an HTTPS server"}, Problem{
		Class: WrongScheme, Hop: HopConsul,
		Cause: "That port speaks only HTTPS",
		Fix:   "set global.tls.enabled to true, or externalServers.httpsPort to the servers' HTTP port.",
	}},
	{[]string{"[404]", "[405]"}, notConsul},
	{[]string{"ACL support disabled"}, Problem{
		Class: ACLsDisabled, Hop: HopServers,
		Cause: "These servers run without ACLs, so there is nothing to log in to",
		Fix:   "set global.acls.manageSystemACLs to false, or enable ACLs on the servers.",
	}},
	{[]string{"Token replication is required"}, Problem{
		Class: NoLocalTokens, Hop: HopServers,
		Cause: "This is a secondary datacenter that cannot issue tokens",
		Fix:   "set acl.enable_token_replication on its servers.",
	}},
	{[]string{"No path to datacenter"}, Problem{
		Class: WrongDatacenter, Hop: HopServers,
		Cause: "The servers know no datacenter of that name",
		Fix:   "set global.datacenter to theirs, or leave it unset.",
	}},
	{[]string{"No cluster leader", "leadership", "not the leader", "not ready for consistent reads", "legacy mode", "No known Consul servers"}, Problem{
		Class: NoLeader, Hop: HopServers, Heals: true,
		Cause: "The servers have no leader",
		Fix:   "restore their quorum; consul operator raft list-peers -stale shows who is missing.",
	}},
	{[]string{"not found: auth method"}, Problem{
		Class: NoMethod, Hop: HopMethod, Heals: true,
		Cause: "The auth method does not exist",
		Fix:   "run server-acl-init with the same global.name and authMethod settings as the webhook, and read its log.",
	}},
	{[]string{"error verifying token signature", "no known key successfully validated", "failed to verify id token signature", "fetching keys"}, Problem{
		Class: UnknownSigningKey, Hop: HopMethod, Heals: true,
		Cause: "The auth method does not have the key that signed this token",
		Fix:   "run server-acl-init, which registers the cluster's signing keys; with -watch it follows their rotation.",
	}},
	{[]string{"x509:", "HTTP response to HTTPS client"}, Problem{
		Class: HostUntrusted, Hop: HopAPIServer,
		Cause: "Consul does not trust the certificate of the auth method's Host",
		Fix:   wrongHostFix,
	}},
	{[]string{"Unauthorized", "provide credentials"}, Problem{
		Class: ReviewerRejected, Hop: HopAPIServer,
		Cause: "The auth method's Host rejected the reviewer's token",
		Fix:   "that token is revoked or expired, or " + wrongHostFix,
	}},
	{[]string{"is forbidden"}, Problem{
		Class: ReviewerForbidden, Hop: HopAPIServer,
		Cause: "The reviewer may not check tokens at the auth method's Host",
		Fix:   "give its service account system:auth-delegator and get on service accounts; server-acl-init and the chart both do.",
	}},
	{[]string{"/tokenreviews", "/serviceaccounts/", "tokenreviews.authentication.k8s.io"}, Problem{
		Class: HostUnreachable, Hop: HopAPIServer, Heals: true,
		Cause: "Consul got no answer from the auth method's Host",
		Fix: "the Consul servers must reach this cluster's API server. Open that route, " +
			"set externalServers.k8sAuthMethodHost to an address they can reach, or use authMethod.type: jwt.",
	}},
	{[]string{"annotation lookup failed"}, Problem{
		Class: HostUnreachable, Hop: HopAPIServer, Heals: true,
		Cause: "Consul could not read the pod's service account",
		Fix:   "check that it still exists, and that the API server is healthy.",
	}},
	{[]string{"lookup failed", "failed to parse and validate JWT", "error parsing token", "error validating claims", "error validating token"}, Problem{
		Class: BearerRejected, Hop: HopMethod,
		Cause: "The service account token was rejected",
		Fix:   "it is expired, has the wrong audience or belongs to a deleted pod. If it is none of those, " + wrongHostFix,
	}},
	{[]string{"bind name", "BindName"}, Problem{
		Class: BadBinding, Hop: HopBinding,
		Cause: "A binding rule produced a name that Consul does not allow",
		Fix:   "use a service account whose name has only lower-case letters, digits and dashes.",
	}},
	{[]string{"Permission denied."}, Problem{
		Class: NoBindingRule, Hop: HopBinding, Heals: true,
		Cause: "No binding rule matches this service account",
		Fix:   "label its namespace legate.consul/inject=enabled, then run server-acl-init or check that -watch is running.",
	}},
	{[]string{"Permission denied"}, Problem{
		Class: PermissionDenied, Hop: HopServers,
		Cause: "The token lacks a permission",
		Fix:   "grant it the permission that Consul names.",
	}},
	{[]string{"ACL not found"}, Problem{
		Class: TokenNotFound, Hop: HopServers,
		Cause: "Consul does not know the token",
		Fix:   "it is deleted, expired or from other servers. Supply a valid one.",
	}},
	{[]string{"[400]", "[401]", "[403]"}, Problem{
		Class: Unknown, Hop: HopServers,
		Cause: "The request was refused",
		Fix:   "see the servers' log, and that of any proxy in front of them.",
	}},
	{nil, Problem{
		Class: Unknown, Hop: HopServers, Heals: true,
		Cause: "The request failed",
		Fix:   "see the servers' log, and that of any proxy in front of them.",
	}},
}
