package contract

import (
	"flag"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// Consul holds these names and IDs, so a change would strand running agents.
func TestStoredNamesNeverChange(t *testing.T) {
	const east = Cluster("east")
	assert.Equal(t, "1abb50675f43d0ee-", east.NodePrefix("shop"))
	assert.Equal(t, "a73d3501-dab7-9eaa-fca6-2a7ab538ca50", east.NodeID("node1"))
	assert.Equal(t, "east_ns_shop", east.NamespaceRole("shop"))
	assert.Equal(t, "east-client-acl-role", east.ClientRole())
	assert.Equal(t, "legate/east/gossip-key", east.GossipKeyPath())
}

func TestNodeNamesFitDNSAndStayApart(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		namespace, pod := rapid.StringMatching(`[a-z-]{1,63}`).Draw(t, "namespace"), rapid.StringMatching(`[a-z-]{40,252}`).Draw(t, "pod")
		name := Cluster("east").NodeName(namespace, pod)
		require.LessOrEqual(t, len(name), 63)
		require.True(t, strings.HasPrefix(name, Cluster("east").NodePrefix(namespace)))
		require.False(t, strings.HasPrefix(name, Cluster("west").NodePrefix(namespace)))
		require.NotEqual(t, name, Cluster("east").NodeName(namespace, pod+"x"))
	})
}

func TestSettingsSurviveTheCommandLine(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.Make[Init]().Draw(t, "settings")
		var got Init
		flags := flag.NewFlagSet("", flag.ContinueOnError)
		got.Bind(flags)
		require.NoError(t, flags.Parse(want.Args()))
		// An empty list comes back as none.
		want.Servers, want.Join = append(List(nil), want.Servers...), append(List(nil), want.Join...)
		want.AgentConfig = append(List(nil), want.AgentConfig...)
		require.Equal(t, want, got)
	})
}
