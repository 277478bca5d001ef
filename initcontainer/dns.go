package initcontainer

import (
	"fmt"

	"github.com/hashicorp/consul/api"

	"github.com/legate-k8s/legate/internal/consul"
	"github.com/legate-k8s/legate/internal/contract"
)

// The keys under acl.tokens that an agent may answer DNS with.
const (
	// dnsKey came in Consul 1.17.
	dnsKey = "dns"
	// defaultKey also serves HTTP callers that have no token.
	defaultKey = "default"
)

func (s *settings) checkDNSTokenKey() error {
	switch {
	case s.DNSTokenKey == "":
	case s.DNSTokenKey != dnsKey && s.DNSTokenKey != defaultKey:
		return fmt.Errorf("-dns-token-key is %q: use %s, or %s before Consul 1.17", s.DNSTokenKey, dnsKey, defaultKey)
	case s.Cluster == "" || s.AuthMethod == "" || s.DefaultToken:
		return fmt.Errorf("-dns-token-key=%s needs -cluster and -acl-auth-method, and no -default-token", s.DNSTokenKey)
	}
	return nil
}

// fetchDNSToken waits out a refusal too: an upgrade that turns DNS on restarts
// the agents while server-acl-init is still granting them this path.
func (s *session) fetchDNSToken(client *api.Client, query *api.QueryOptions) error {
	path := contract.Cluster(s.Cluster).DNSTokenPath()
	pair, _, err := client.KV().Get(path, query)
	if err != nil && consul.Diagnose(err).Class != consul.PermissionDenied {
		return fmt.Errorf("reading %s from the KV store: %w", path, consul.Diagnose(err))
	}
	if pair == nil {
		return &consul.Problem{
			Class: consul.Unknown, Hop: consul.HopServers, Heals: true, Err: err,
			Cause: "The KV store has no DNS token at " + path + " that this pod may read",
			Fix:   "run server-acl-init with dns.enabled, and read its log.",
		}
	}
	if s.dnsToken, err = consul.ParseToken(string(pair.Value)); err != nil {
		return fmt.Errorf("%s in the KV store %w; server-acl-init restores it", path, err)
	}
	return nil
}

func (s *session) tokens() agentTokens {
	tokens := agentTokens{Agent: s.token}
	switch {
	case s.DefaultToken:
		tokens.Default = s.token
	case s.DNSTokenKey == defaultKey:
		tokens.Default = s.dnsToken
	case s.DNSTokenKey == dnsKey:
		tokens.DNS = s.dnsToken
	}
	return tokens
}
