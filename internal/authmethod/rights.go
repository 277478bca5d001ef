package authmethod

import (
	"fmt"
	"strings"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/consul"
)

// role is a Consul role as it should be, with the one policy that it may have.
type role struct {
	name, description string
	policy, rules     string
	// inherited names further policies, which are someone else's.
	inherited []string
}

// An agent reads the catalog to sync with it, and so does a pod that looks for a service.
const readServices = "service_prefix \"\" { policy = \"read\" }\n"

// clientRole may write any node but the servers, whose exact rules override the prefix.
func (o owner) clientRole(servers []string) role {
	var rules strings.Builder
	rules.WriteString(aclRule("node_prefix", "", "write"))
	for _, server := range servers {
		rules.WriteString(aclRule("node", server, "read"))
	}
	rules.WriteString(readServices + aclRule("key", o.cluster.GossipKeyPath(), "read"))
	return role{
		name: o.cluster.ClientRole(), description: o.describe("Node agents", ""),
		policy: clientPolicyName(o.cluster), rules: rules.String(),
	}
}

func (o owner) agentRole(agent config.ServiceAccount) role {
	return role{
		name:        agentRoleName(o.cluster, agent),
		description: o.describe("Tokens of the node agent "+agent.Namespace+"/"+agent.Name, ""),
	}
}

func (o owner) namespaceRole(granted grant) role {
	wanted := role{name: o.cluster.NamespaceRole(granted.namespace), description: o.describe("Pods of namespace "+granted.namespace, "")}
	if granted.agents {
		wanted.policy = namespacePolicyName(o.cluster, granted.namespace)
		wanted.rules = aclRule("node_prefix", o.cluster.NodePrefix(granted.namespace), "write") +
			aclRule("node_prefix", "", "read") + readServices + aclRule("key", o.cluster.GossipKeyPath(), "read")
	}
	return wanted
}

func aclRule(resource, name, access string) string {
	return fmt.Sprintf("%s %s { policy = %q }\n", resource, consul.QuoteHCL(name), access)
}
