package initcontainer

import (
	"github.com/hashicorp/consul/api"
)

// findPredecessor has a node agent keep the ID that this machine has in the
// catalog. consul-k8s's agents have random IDs, and if one ends without
// leaving, Consul refuses its name to any other ID for as long as that name is alive.
func (s *session) findPredecessor(client *api.Client, query *api.QueryOptions) {
	name := s.nodeName()
	if !s.NodeAgent || s.ConfigDir == "" || name == "" || s.pod.hostIP == "" {
		return
	}
	entry, _, err := client.Catalog().Node(name, query)
	if err != nil {
		s.log.Warn("could not look for an earlier agent of this node", "error", err)
		return
	}
	if entry != nil && entry.Node != nil && (entry.Node.Address == s.pod.hostIP || entry.Node.Meta["host-ip"] == s.pod.hostIP) {
		s.inheritedID = entry.Node.ID
	}
}
