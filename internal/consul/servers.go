package consul

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/hashicorp/consul/api"
)

// Servers is a set of servers to fail over between. It is safe for concurrent use.
type Servers struct {
	urls    []string
	clients []*api.Client
	http    *http.Client
	first   atomic.Int64
	shunned *shunned
}

// anonymous is the secret of Consul's anonymous token. Given no token at all,
// the API client would go looking for one in the environment.
const anonymous = "anonymous"

// NewServers checks the options. It makes no request.
func NewServers(o Options) (*Servers, error) {
	if len(o.Servers) == 0 {
		return nil, errors.New("no Consul server is named: set externalServers.hosts, -server-address or CONSUL_HTTP_ADDR")
	}
	urls, err := o.URLs()
	if err != nil {
		return nil, err
	}
	skip := new(shunned)
	httpClient, err := o.httpClient(skip)
	if err != nil {
		return nil, err
	}
	servers := &Servers{urls: urls, http: httpClient, shunned: skip}
	for _, url := range urls {
		client, err := api.NewClient(&api.Config{
			Address: url, Scheme: "http", HttpClient: httpClient, HttpAuth: o.BasicAuth,
			Datacenter: o.Datacenter, Token: cmp.Or(o.Token, anonymous),
		})
		if err != nil {
			return nil, fmt.Errorf("making a client for %s: %w", url, err)
		}
		servers.clients = append(servers.clients, client)
	}
	return servers, nil
}

// URLs returns each server's base URL.
func (s *Servers) URLs() []string { return s.urls }

// Connect returns a client for the first server that knows a leader, starting
// with the one that answered last. If none does, the error is a *Problem, which
// heals if any server's failure can.
func (s *Servers) Connect(ctx context.Context) (*api.Client, error) {
	var worst *Problem
	first := int(s.first.Load())
	for offset := range s.clients {
		i := (first + offset) % len(s.clients)
		err := s.askLeader(ctx, i)
		if err == nil {
			s.first.Store(int64(i))
			return s.clients[i], nil
		}
		problem := Diagnose(err)
		problem.Server = s.urls[i]
		switch {
		case worst == nil:
			worst = problem
		case problem.Heals && !worst.Heals:
			problem.Others, worst.Others = slices.Concat(worst.Others, []*Problem{worst}), nil
			worst = problem
		default:
			worst.Others = append(worst.Others, problem)
		}
		if ctx.Err() != nil {
			break
		}
	}
	return nil, worst
}

// Rotate makes the next Connect start n servers further on, and drops idle
// connections, which count against a server's limit for this source address.
func (s *Servers) Rotate(n int) {
	s.first.Store((s.first.Load() + int64(n)) % int64(len(s.clients)))
	s.Close()
}

// Close drops idle connections.
func (s *Servers) Close() { s.http.CloseIdleConnections() }
