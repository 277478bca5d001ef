package serverlist

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/consul/api"
	"k8s.io/client-go/kubernetes"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/consul"
)

const (
	// An agent ignores a server whose name it knows at another address, until 30 s
	// after it has seen the old one fail. The join succeeds all the same, and the
	// server lists the agent as alive. So for settleTime after the servers change,
	// a few agents are joined every settleInterval, whatever the server says.
	settleTime     = 90 * time.Second
	settleInterval = 2 * time.Second
	// batch is small, since one agent brings along every other that it knows.
	batch = 8

	// The pods are listed this often while nothing is amiss.
	relistAfter = 2 * time.Minute
	// retryAfter spaces the joins of an agent that stays away.
	retryAfter  = 30 * time.Second
	joinTimeout = 5 * time.Second

	memberAlive = 1
)

// Rejoiner has a server join the agents that it does not know. The other way
// round is closed: a sidecar's API is on localhost, and no agent can check a
// token while it has no servers.
type Rejoiner struct {
	Values  *config.Values
	Kube    kubernetes.Interface
	Metrics *Metrics
	Log     *slog.Logger

	agents   []agent
	listedAt time.Time
	// tried is when each absent agent's address was last joined.
	tried map[string]time.Time

	servers     string
	settleUntil time.Time
	lastFault   string
}

// Start implements manager.Runnable.
func (r *Rejoiner) Start(ctx context.Context) error {
	r.tried = map[string]time.Time{}
	for {
		err := r.pass(ctx)
		if ctx.Err() == nil {
			r.report(err)
		}
		pause := r.Values.Discovery.Interval
		if err != nil || time.Now().Before(r.settleUntil) {
			pause = min(pause, settleInterval)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
	}
}

func (r *Rejoiner) report(err error) {
	if err == nil {
		r.lastFault = ""
		return
	}
	r.Metrics.errors.WithLabelValues("rejoin").Inc()
	if class := string(consul.Diagnose(err).Class); class != r.lastFault {
		r.lastFault = class
		r.Log.Warn("Cannot look for stranded agents", "error", err)
	}
}

func (r *Rejoiner) pass(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	servers, err := r.connect(ctx)
	if err != nil {
		return err
	}
	defer servers.Close()
	server, err := servers.Connect(ctx)
	if err != nil {
		return err
	}
	alive, err := r.members(ctx, server)
	if err != nil {
		return err
	}
	// An absent agent's pod may be gone, and its address someone else's by now.
	if age := time.Since(r.listedAt); age > relistAfter || age > settleInterval && len(r.due(alive)) > 0 {
		if err := r.relist(ctx); err != nil {
			return err
		}
	}
	if due := r.due(alive); len(due) > 0 {
		return r.join(ctx, server, due, alive)
	}
	if time.Now().Before(r.settleUntil) {
		return r.join(ctx, server, slices.DeleteFunc(slices.Clone(r.agents), func(a agent) bool { return !alive[a.address] }), alive)
	}
	return nil
}

// connect reads the credentials and the addresses afresh.
func (r *Rejoiner) connect(ctx context.Context) (*consul.Servers, error) {
	options, err := r.Values.Consul()
	if err != nil {
		return nil, err
	}
	if options.Token, err = r.Values.Token(); err != nil {
		return nil, err
	}
	d := &r.Values.Discovery
	if i := slices.Index(options.Servers, d.Host()); i >= 0 {
		found, err := Addresses(ctx, r.Kube, d.Namespace, d.Service)
		if err != nil {
			return nil, err
		}
		if options.Servers = slices.Concat(found, options.Servers[:i], options.Servers[i+1:]); len(options.Servers) == 0 {
			return nil, errors.New("no server has been found yet")
		}
	}
	options.Timeout = min(options.Timeout, joinTimeout)
	if err := options.ApplyEnvironment(); err != nil {
		return nil, err
	}
	return consul.NewServers(options)
}

// members returns the gossip addresses that are alive, and notices a change of servers.
func (r *Rejoiner) members(ctx context.Context, server *api.Client) (map[string]bool, error) {
	var members []api.AgentMember
	if _, err := server.Raw().Query("/v1/agent/members", &members, new(api.QueryOptions).WithContext(ctx)); err != nil {
		return nil, fmt.Errorf("listing the members: %w", consul.Diagnose(err))
	}
	alive, servers := map[string]bool{}, []string{}
	for _, member := range members {
		if member.Status != memberAlive {
			continue
		}
		address := net.JoinHostPort(member.Addr, strconv.Itoa(int(member.Port)))
		alive[address] = true
		if member.IsConsulServer() {
			servers = append(servers, address)
		}
	}
	if len(servers) == 0 {
		return nil, errors.New("the server hides even itself from the token: set global.acls.bootstrapToken to one with node:read and agent:write, or discovery.rejoin to false")
	}
	slices.Sort(servers)
	if now := strings.Join(servers, " "); now != r.servers {
		r.servers, r.settleUntil, r.listedAt = now, time.Now().Add(settleTime), time.Time{}
		clear(r.tried)
	}
	return alive, nil
}

func (r *Rejoiner) relist(ctx context.Context) error {
	agents, err := listAgents(ctx, r.Kube, r.Values.Global.Name)
	if err == nil {
		r.agents, r.listedAt = agents, time.Now()
	}
	return err
}

// due returns the absent agents that have not been tried lately.
func (r *Rejoiner) due(alive map[string]bool) []agent {
	for address, at := range r.tried {
		if alive[address] || time.Since(at) > retryAfter {
			delete(r.tried, address)
		}
	}
	return slices.DeleteFunc(slices.Clone(r.agents), func(a agent) bool { return alive[a.address] || !r.tried[a.address].IsZero() })
}

// join takes a batch of the agents, at random.
func (r *Rejoiner) join(ctx context.Context, server *api.Client, agents []agent, alive map[string]bool) error {
	rand.Shuffle(len(agents), func(i, j int) { agents[i], agents[j] = agents[j], agents[i] })
	agents = agents[:min(batch, len(agents))]
	failures := make([]error, len(agents))
	var joins sync.WaitGroup
	for i, a := range agents {
		joins.Go(func() { failures[i] = consul.Join(ctx, server, a.address) })
	}
	joins.Wait()
	for i, a := range agents {
		if reply, ok := errors.AsType[api.StatusError](failures[i]); ok && reply.Code == http.StatusForbidden {
			r.tried[a.address] = time.Now()
			return fmt.Errorf("joining %s needs agent:write on the servers: %w", a.pod, consul.Diagnose(failures[i]))
		}
		if alive[a.address] {
			continue
		}
		r.tried[a.address] = time.Now()
		if failures[i] != nil {
			r.Log.Warn("The server could not join an absent agent", "pod", a.pod, "address", a.address, "error", failures[i])
			continue
		}
		r.Metrics.rejoined.Inc()
		r.Log.Info("The server joined an absent agent", "pod", a.pod, "address", a.address)
	}
	return nil
}
