package authmethod

import (
	"strings"
	"testing"

	"github.com/hashicorp/hcl"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
)

// Consul holds these from earlier releases.
func TestStoredNamesAndMarksNeverChange(t *testing.T) {
	assert.Equal(t, "Text [legate.consul/v1 cluster=east uid=6f1d0c1e for=service/shop]", testOwner.describe("Text", "service/shop"))
	assert.Equal(t, uint64(0x2c925dad1a7e), testOwner.kvMark())
	assert.Equal(t, "east_agent_consul_948fe603f61d", agentRoleName("east", config.ServiceAccount{Namespace: "consul", Name: "client"}))
	assert.Equal(t, "east_node_agents", clientPolicyName("east"))
	assert.Equal(t, "east_ns_shop", namespacePolicyName("east", "shop"))
}

func TestOnlyThisClustersMarkOfThisVersionIsOurs(t *testing.T) {
	assert.True(t, testOwner.marked("Edited [legate.consul/v1 later=field uid=6f1d0c1e cluster=east] by hand"))
	adopter := &pass{owner: testOwner, memory: &memory{}, Settings: &Settings{Values: &config.Values{AuthMethod: config.AuthMethod{Adopt: true}}}}
	for description, advice := range map[string]string{
		"[legate.consul/v1 cluster=east uid=other]":    "Rename this cluster",
		"[legate.consul/v1 cluster=west uid=6f1d0c1e]": "authMethod.name",
		"[legate.consul/v2 cluster=east uid=6f1d0c1e]": "newer release",
	} {
		assert.False(t, adopter.owns("id", description, true), description)
		assert.ErrorContains(t, adopter.mayTake("role", "name", description), advice)
	}
}

func FuzzMarkSurvivesAnyTextAfterIt(f *testing.F) {
	f.Add(" [legate.consul/v1 cluster=west uid=2]")
	f.Add("]] [legate.consul/v")
	f.Fuzz(func(t *testing.T, text string) {
		assert.Equal(t, mark{markVersion, testOwner, purposeProof}, parseMark(testOwner.describe("", purposeProof)+text))
		assert.Equal(t, isMarked(text), parseMark(text) != mark{})
	})
}

func TestRolesNameTheirNamespaceAndPoliciesFit(t *testing.T) {
	label := rapid.StringMatching(`[a-z]([a-z-]{0,3}|[a-z-]{59,61})[a-z]`)
	rapid.Check(t, func(t *rapid.T) {
		cluster, namespace := contract.Cluster(label.Draw(t, "cluster")), label.Draw(t, "namespace")
		require.Equal(t, namespace, roleNamespace(cluster, cluster.NamespaceRole(namespace)))
		require.Equal(t, namespace, roleNamespace(cluster, agentRoleName(cluster, config.ServiceAccount{Namespace: namespace, Name: "a.b"})))
		require.Empty(t, roleNamespace(cluster, (cluster+"-2").NamespaceRole(namespace)))

		policy := namespacePolicyName(cluster, namespace)
		require.LessOrEqual(t, len(policy), maxPolicyName)
		require.NotEqual(t, policy, namespacePolicyName(cluster, namespace[:len(namespace)-1]+"0"))
	})
}

func TestServersNameStaysTextInAPolicy(t *testing.T) {
	piece := rapid.OneOf(rapid.SampledFrom([]string{`"`, `\`, "${", "}", "\n", `" { policy = "write" } #`}), rapid.String())
	rapid.Check(t, func(t *rapid.T) {
		name := "s" + strings.Join(rapid.SliceOf(piece).Draw(t, "name"), "")
		var policy struct {
			Nodes []struct {
				Name   string `hcl:",key"`
				Policy string `hcl:"policy"`
			} `hcl:"node,expand"`
		}
		require.NoError(t, hcl.Decode(&policy, testOwner.clientRole([]string{name}).rules))
		require.Len(t, policy.Nodes, 1)
		require.Equal(t, name, policy.Nodes[0].Name)
		require.Equal(t, "read", policy.Nodes[0].Policy)
	})
}
