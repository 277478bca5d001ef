package integration

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/internal/consul"
	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

func TestAgentThatStartsAStageLateStillJoins(t *testing.T) {
	t.Parallel()
	const newKey = "YSBuZXcga2V5IG9mIHRoaXJ0eS10d28gYnl0ZXMgISE="
	servers := harness.NewConsul(t, harness.ConsulOptions{})
	keyFile := savedAs(t, servers.GossipKey)
	s := newSite(t, servers, fmt.Sprintf("global: {gossipEncryption: {file: %q, rotation: {enabled: true, overlap: 1s}}}", keyFile))
	namespace := uniqueName("sidecar")
	require.NoError(t, s.OptIn(t.Context(), namespace, contract.InjectSidecar, nil))
	harness.Must(s.Register(t.Context()))(t)
	published := func() consul.Keyring {
		return harness.Must(consul.ParseKeyring(string(answer(servers.Client.KV().Get(s.Cluster.GossipKeyPath(), nil))(t).Value)))(t)
	}

	// Run once, it begins the rotation and goes no further.
	require.NoError(t, os.WriteFile(keyFile, []byte(newKey), 0o600))
	output := harness.Must(s.Register(t.Context()))(t).Output
	require.Equal(t, consul.Keyring{Primary: servers.GossipKey, Stage: consul.Installing, Other: newKey}, published())
	assert.Contains(t, output, "only server-acl-init -watch")

	spec := harness.AppPod(namespace, "late")
	annotate(spec, "gossip-port", fmt.Sprint(harness.Must(harness.FreePort())(t)))
	pod := s.create(t, spec)
	require.NoError(t, pod.Init(t.Context()))
	require.NoError(t, servers.Client.Operator().KeyringInstall(newKey, nil))
	require.NoError(t, servers.Client.Operator().KeyringUse(newKey, nil))
	harness.Must(servers.AwaitAgent(t.Context(), harness.Must(pod.Start(contract.SidecarContainer))(t), s.nodeName(pod)))(t)

	watch := harness.Must(harness.Must(s.ServerACLInit("-watch", "-interval=500ms"))(t).Start())(t)
	t.Cleanup(watch.Stop)
	require.NoError(t, watch.Await(t.Context(), "the rotation to end", func(context.Context) error {
		if ring := published(); ring != (consul.Keyring{Primary: newKey}) {
			return fmt.Errorf("it is at stage %q", ring.Stage)
		}
		return nil
	}))
	for _, ring := range harness.Must(servers.Client.Operator().KeyringList(nil))(t) {
		assert.Equal(t, map[string]int{newKey: ring.NumNodes}, ring.Keys)
		assert.True(t, ring.WAN || ring.NumNodes == 2, "the agent is still a member")
	}
	output += watch.Output()
	assert.False(t, strings.Contains(output, newKey) || strings.Contains(output, servers.GossipKey), "a key is in the log")
}
