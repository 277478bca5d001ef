package authmethod

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
)

// Neither a global.name nor a namespace can hold an underscore, so these names
// are unambiguous, and a global.name with "_" is a prefix of its own objects alone.

const maxPolicyName = 128

func namespacePolicyName(cluster contract.Cluster, namespace string) string {
	name := cluster.NamespaceRole(namespace)
	if len(name) <= maxPolicyName {
		return name
	}
	suffix := "_" + shortHash(namespace)
	return name[:maxPolicyName-len(suffix)] + suffix
}

func clientPolicyName(cluster contract.Cluster) string { return string(cluster) + "_node_agents" }

func agentRolePrefix(cluster contract.Cluster) string { return string(cluster) + "_agent_" }

// agentRoleName names the role, without rights, that says which listed node
// agent a token is from. A service account's name may be too long for a role's.
func agentRoleName(cluster contract.Cluster, agent config.ServiceAccount) string {
	return agentRolePrefix(cluster) + agent.Namespace + "_" + shortHash(agent.Name)
}

// roleNamespace returns the namespace that a role vouches for, or "" if it is not such a role.
func roleNamespace(cluster contract.Cluster, role string) string {
	for _, prefix := range []string{cluster.NamespaceRole(""), agentRolePrefix(cluster)} {
		if rest, ok := strings.CutPrefix(role, prefix); ok {
			namespace, _, _ := strings.Cut(rest, "_")
			return namespace
		}
	}
	return ""
}

// reviewerName is not consul-k8s's NAME-auth-method, so that both charts fit in one namespace.
func reviewerName(cluster contract.Cluster) string { return string(cluster) + "-legate-reviewer" }

func probeName(cluster contract.Cluster) string { return reviewerName(cluster) + "-probe" }

func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:6])
}
