package initcontainer

import (
	"context"
	"fmt"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-k8s/legate/internal/consul"
	"github.com/legate-k8s/legate/internal/contract"
)

func (s *session) needsGossipKey() bool { return s.GossipKeyKV && s.keyring.Primary == "" }

// needsDatacenter is for an agent that would otherwise assume dc1, and be
// turned away by servers in any other.
func (s *session) needsDatacenter() bool {
	return s.datacenter == "" && s.ConfigDir != "" && len(s.Join) > 0 && len(s.consul.Servers) > 0
}

// fetch asks the servers for what the pod's spec does not hold.
func (s *session) fetch(ctx context.Context, client *api.Client) error {
	query := (&api.QueryOptions{Token: s.token}).WithContext(ctx)
	if s.needsGossipKey() {
		if err := s.fetchGossipKey(client, query); err != nil {
			return err
		}
	}
	if s.needsDatacenter() {
		// Nearest first, and the server's own is at no distance.
		datacenters, err := client.Catalog().Datacenters()
		if err != nil {
			return fmt.Errorf("asking for the servers' datacenter: %w", consul.Diagnose(err))
		}
		if len(datacenters) > 0 {
			s.datacenter = datacenters[0]
		}
	}
	s.findPredecessor(client, query)
	if s.DNSTokenKey != "" {
		if err := s.fetchDNSToken(client, query); err != nil {
			return err
		}
	}
	if s.ConnectCA {
		return s.fetchConnectCA(client, query)
	}
	return nil
}

func (s *session) fetchGossipKey(client *api.Client, query *api.QueryOptions) error {
	path := contract.Cluster(s.Cluster).GossipKeyPath()
	pair, _, err := client.KV().Get(path, query)
	if err != nil {
		problem := consul.Diagnose(err)
		if problem.Class == consul.PermissionDenied || problem.Class == consul.NoBindingRule {
			problem.Hop, problem.Heals = consul.HopBinding, false
			problem.Cause = "This pod may not read the gossip key"
			problem.Fix = "remove " + contract.AgentsAnnotation + " from its namespace, or name a Secret with the key in the pod's " +
				contract.Prefix + "gossip-key-secret annotation."
		}
		return fmt.Errorf("reading %s from the KV store: %w", path, problem)
	}
	if pair == nil {
		return &consul.Problem{
			Class: consul.Unknown, Hop: consul.HopServers, Heals: true,
			Cause: "The KV store has no gossip key at " + path,
			Fix:   "run server-acl-init with global.gossipEncryption set, which publishes it.",
		}
	}
	if s.keyring, err = consul.ParseKeyring(string(pair.Value)); err != nil {
		return fmt.Errorf("%s in the KV store %w; server-acl-init restores it", path, err)
	}
	return nil
}

func (s *session) fetchConnectCA(client *api.Client, query *api.QueryOptions) error {
	roots, _, err := client.Connect().CARoots(query)
	if err != nil {
		problem := consul.Diagnose(err)
		if strings.Contains(err.Error(), "Connect must be enabled") {
			problem.Heals = false
			problem.Fix = "enable Connect and auto_encrypt.allow_tls on the servers, or turn global.tls.enableAutoEncrypt off."
		}
		return fmt.Errorf("fetching the CA of the node agents' certificates: %w", problem)
	}
	if len(roots.Roots) == 0 {
		return &consul.Problem{
			Class: consul.Unknown, Hop: consul.HopServers, Heals: true,
			Cause: "The Connect CA, which signs the node agents' certificates, has no root yet",
			Fix:   "see the leader's log.",
		}
	}
	for _, root := range roots.Roots {
		s.connectCA += strings.TrimSpace(root.RootCertPEM) + "\n"
	}
	return nil
}
