//go:build faults && linux

package faults

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

const namespace = "shop"

// rig is one cluster and three Consul servers, which it reaches through toxiproxy.
type rig struct {
	*harness.Install
	proxies *proxies
	grace   time.Duration
	// live holds the pods of every finished rollout that were not deleted.
	live []*harness.Pod
}

func newRig(t *testing.T, grace time.Duration) *rig {
	t.Helper()
	consul := harness.NewConsul(t, harness.ConsulOptions{Servers: 3})
	r := &rig{proxies: newProxies(t, consul), grace: grace}
	r.Install = harness.NewInstall(t, harness.NewKube(t), consul, "faults", r.proxies.values())
	require.NoError(t, r.OptIn(t.Context(), namespace, contract.InjectEnabled, nil))
	return r
}

// watch runs server-acl-init -watch until the test ends.
func (r *rig) watch(t *testing.T, flags ...string) *harness.Process {
	t.Helper()
	flags = append(flags, "-watch", "-reap-grace", r.grace.String())
	return harness.Start(t, "server-acl-init", harness.Must(r.ServerACLInit(flags...))(t).Args...)
}

// requireInvariants is for after a rollout has finished.
func (r *rig) requireInvariants(t *testing.T) {
	t.Helper()
	require.NoError(t, r.Consul.AwaitReady(t.Context()))
	require.NotEmpty(t, r.live)
	held := r.requireWorkingTokens(t)

	// A reaper that is wrong about a live pod needs this long to show it.
	time.Sleep(2 * r.grace)
	require.NoError(t, harness.Await(t.Context(), "as many tokens as pods", func(ctx context.Context) error {
		tokens, err := r.Consul.Tokens(ctx, r.Cluster.KubernetesMethod())
		if err != nil {
			return err
		}
		strays := slices.DeleteFunc(tokens, func(token *api.ACLTokenListEntry) bool { return held[token.AccessorID] })
		if len(strays) > 0 {
			return fmt.Errorf("%d tokens belong to no pod, such as %q", len(strays), strays[0].Description)
		}
		return nil
	}))
	require.Len(t, r.requireWorkingTokens(t), len(r.live))
}

// requireWorkingTokens uses every live pod's token for what its grant allows,
// and returns their accessors. A pod's file is written once, so a token that
// works now was never lost.
func (r *rig) requireWorkingTokens(t *testing.T) map[string]bool {
	t.Helper()
	accessors := map[string]bool{}
	for _, pod := range r.live {
		query := &api.QueryOptions{Token: harness.Must(pod.Token())(t), RequireConsistent: true}
		token, _, err := r.Consul.Client.ACL().TokenReadSelf(query)
		require.NoError(t, err, "%s has lost its token", pod.Name)
		require.Len(t, token.ServiceIdentities, 1, "%s has only part of its grant", pod.Name)
		key, _, err := r.Consul.Client.KV().Get(r.Cluster.GossipKeyPath(), query)
		require.NoError(t, err, "%s has only part of its grant", pod.Name)
		require.NotNil(t, key)
		accessors[token.AccessorID] = true
	}
	return accessors
}
