package discover

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/hashicorp/consul/api"
	"golang.org/x/sync/errgroup"

	"github.com/legate-k8s/legate/internal/consul"
	"github.com/legate-k8s/legate/internal/discover/query"
)

// ErrJoinDenied will not heal: the token may not make the agent join.
var ErrJoinDenied = errors.New("the agent refused the token. An agent without servers can check only its own " +
	"acl.tokens.agent_recovery: put that in CONSUL_HTTP_TOKEN_FILE")

// Rejoiner brings an agent back once it has lost every server, which
// retry_join does not: that acts only when the agent starts.
type Rejoiner struct {
	Agent *api.Client
	Query query.Query
	// Port is for servers whose lookup gives none. With 0, the agent assumes its own.
	Port uint16
	// Interval is the time between attempts, and Timeout bounds each.
	Interval, Timeout time.Duration
	Log               *slog.Logger

	finder Finder
}

// Watch keeps the agent joined until ctx ends. It looks nothing up while the agent is well.
func (r *Rejoiner) Watch(ctx context.Context) {
	r.Log.Info("watching the agent", "query", r.Query.String())
	for well := true; ; {
		attempt, cancel := context.WithTimeout(ctx, r.Timeout)
		err := r.attempt(attempt)
		cancel()
		switch {
		case ctx.Err() != nil:
		case err != nil:
			r.Log.Warn("the agent reaches no leader", "error", err)
		case !well:
			r.Log.Info("the agent reaches a leader again")
		}
		if well = err == nil; !r.pause(ctx) {
			return
		}
	}
}

// Once returns as soon as the agent answers an RPC, or with the reason why it did not within Timeout.
func (r *Rejoiner) Once(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	var last error
	for {
		err := r.attempt(ctx)
		if err == nil || errors.Is(err, ErrJoinDenied) {
			return err
		}
		// An attempt that the deadline cut short says less than the one before it.
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if !r.pause(ctx) {
			return last
		}
	}
}

func (r *Rejoiner) pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(r.Interval):
		return true
	}
}

func (r *Rejoiner) attempt(ctx context.Context) error {
	err := r.askLeader(ctx)
	if failed, ok := errors.AsType[*url.Error](err); ok && !failed.Timeout() {
		return fmt.Errorf("calling the agent: %w. Check that it runs, and CONSUL_HTTP_ADDR", err)
	}
	if err == nil {
		return nil
	}
	servers, err := r.finder.Lookup(ctx, r.Query)
	if err != nil {
		return err
	}
	if err := r.join(ctx, servers); err != nil {
		return err
	}
	// A join succeeds even while the agent rejects a server whose name it knows at another address.
	if err := r.askLeader(ctx); err != nil {
		return fmt.Errorf("the agent joined, but its RPC still fails: %w. It accepts a moved server 30 s after the old one has failed", err)
	}
	return nil
}

// askLeader makes an RPC that needs no token.
func (r *Rejoiner) askLeader(ctx context.Context) error {
	// The agent itself waits 7 s for a leader.
	ctx, cancel := context.WithTimeout(ctx, min(10*time.Second, r.Timeout/3))
	defer cancel()
	leader, err := r.Agent.Status().LeaderWithQueryOptions(new(api.QueryOptions).WithContext(ctx))
	if err == nil && leader == "" {
		return errors.New("the servers have no leader")
	}
	return err
}

// join succeeds if any server answers.
func (r *Rejoiner) join(ctx context.Context, servers []query.Server) error {
	failures := make([]error, len(servers))
	var joins errgroup.Group
	joins.SetLimit(8)
	for i, server := range servers {
		joins.Go(func() error {
			if failures[i] = consul.Join(ctx, r.Agent, server.Address(r.Port)); failures[i] == nil {
				r.Log.Info("joined", "server", server.Address(r.Port))
			}
			return failures[i]
		})
	}
	err := joins.Wait()
	if slices.Contains(failures, nil) {
		return nil
	}
	if reply, ok := errors.AsType[api.StatusError](err); ok && reply.Code == http.StatusForbidden {
		return fmt.Errorf("%w (%s)", ErrJoinDenied, reply.Body)
	}
	return fmt.Errorf("the agent could join none of %d servers: %w. Check --port, the route and the gossip key", len(servers), err)
}
