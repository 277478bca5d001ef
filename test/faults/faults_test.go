//go:build faults && linux

package faults

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

// Each fault shows that it took effect, and is undone before it returns.
func TestEveryPodEndsWithExactlyOneToken(t *testing.T) {
	r := newRig(t, 4*time.Second)
	watcher := r.watch(t)

	for _, fault := range []struct {
		name   string
		inject func(*testing.T, *rollout)
	}{
		{"the leader is killed", r.killLeader},
		{"a follower hangs", func(t *testing.T, o *rollout) { hang(t, o, r.follower(t)) }},
		{"the leader hangs", func(t *testing.T, o *rollout) { hang(t, o, harness.Must(r.Consul.Leader(t.Context()))(t)) }},
		{"replies are cut off after the login was committed", r.cutReplies},
		{"Consul is away for a minute", r.dropConsul},
		{"the API server restarts", r.restartAPIServer},
	} {
		passed := t.Run(fault.name, func(t *testing.T) {
			o := r.startRollout(t)
			o.awaitLogins(t, 3)
			fault.inject(t, o)
			o.awaitLogins(t, 3)
			o.finish(t)
			r.requireInvariants(t)
			require.False(t, watcher.Exited(), "server-acl-init -watch has ended")
		})
		if !passed {
			return // Its fault may still be in place.
		}
	}
}

func (r *rig) killLeader(t *testing.T, o *rollout) {
	leader := harness.Must(r.Consul.Leader(t.Context()))(t)
	leader.Kill()
	o.awaitLogins(t, 10)
	require.NoError(t, leader.Start())
}

func (r *rig) follower(t *testing.T) *harness.Agent {
	t.Helper()
	leader := harness.Must(r.Consul.Leader(t.Context()))(t)
	return r.Consul.Servers[slices.IndexFunc(r.Consul.Servers, func(server *harness.Agent) bool { return server != leader })]
}

// hang holds the server until a whole run of pods has got in without it, those
// that tried it first included.
func hang(t *testing.T, o *rollout, server *harness.Agent) {
	t.Helper()
	const run = 10
	require.NoError(t, server.Pause())
	mark := podNumbers.Load()
	require.NoError(t, harness.Await(t.Context(), "pods to get past the server that hangs", func(context.Context) error {
		if o.loginsSince(mark)-o.loginsSince(mark+run) < run {
			return errors.New("some are still waiting")
		}
		return nil
	}))
	require.NoError(t, server.Resume())
}

func (r *rig) cutReplies(t *testing.T, _ *rollout) {
	// A login's reply is several times this margin.
	undo := r.proxies.cutAfter(t, r.proxies.bytesBeforeLogin(t)+150)
	require.NoError(t, harness.Await(t.Context(), "committed logins that no pod heard of", func(ctx context.Context) error {
		tokens, err := r.Consul.Tokens(ctx, r.Cluster.KubernetesMethod())
		if err != nil {
			return err
		}
		pods := map[string]bool{}
		for _, token := range tokens {
			var meta map[string]string
			_, text, _ := strings.Cut(token.Description, ": ")
			if err := json.Unmarshal([]byte(text), &meta); err != nil {
				return err
			}
			pods[meta[contract.MetaPodUID]] = true
		}
		if len(tokens)-len(pods) < 20 {
			return errors.New("too few pods have a second token")
		}
		return nil
	}))
	undo()
}

func (r *rig) dropConsul(t *testing.T, o *rollout) {
	undo := dropPackets(t, r.proxies.ports)
	mark := podNumbers.Load()
	time.Sleep(time.Minute)
	require.Zero(t, o.loginsSince(mark), "Consul was not away")
	undo()
}

func (r *rig) restartAPIServer(t *testing.T, o *rollout) {
	r.Kube.APIServer.Kill()
	mark := podNumbers.Load()
	// Long enough for a reaper that takes silence for absence to act on it.
	time.Sleep(3 * r.grace)
	require.Zero(t, o.loginsSince(mark), "the API server was not away")
	require.NoError(t, r.Kube.Restart(t.Context()))
}
