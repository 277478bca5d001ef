package harness

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/hashicorp/consul/api"
)

// ServerName is in the servers' certificates, beside localhost and 127.0.0.1.
const ServerName = "server." + Datacenter + ".consul"

// Agent is a Consul server or client. Kill, Stop and Pause it as a Process;
// Start brings it back on the same ports and data.
type Agent struct {
	*Process
	Name string
	// Port serves the API: by HTTPS unless TLS is off.
	Port     int
	SerfPort int
	// Client has the management token.
	Client *api.Client

	rpcPort int
	scheme  string
	dir     string
}

// Addr returns the API's host:port.
func (a *Agent) Addr() string { return Addr(a.Port) }

// URL returns the API's address with its scheme.
func (a *Agent) URL() string { return a.scheme + "://" + a.Addr() }

// Start runs the agent, first killing it if it runs. It does not wait: a server
// is not ready before its peers are.
func (a *Agent) Start() (err error) {
	a.Kill()
	a.Process, err = startProgram("consul", "agent", "-config-dir="+a.dir)
	return err
}

// StartClient joins a client agent that has the management token. The caller kills it.
func (c *Consul) StartClient(ctx context.Context, name string) (*Agent, error) {
	agent, err := c.newAgent(name)
	if err != nil {
		return nil, err
	}
	if err := c.configure(agent, false); err != nil {
		return nil, err
	}
	if err := agent.Start(); err != nil {
		return nil, err
	}
	err = agent.Await(ctx, name+" to join", func(ctx context.Context) error {
		_, _, err := agent.Client.Catalog().Nodes(new(api.QueryOptions).WithContext(ctx))
		return err
	})
	if err != nil {
		agent.Kill()
		return nil, err
	}
	return agent, nil
}

func (c *Consul) newAgent(name string) (_ *Agent, err error) {
	a := &Agent{Name: name, scheme: "https"}
	if c.CA == nil {
		a.scheme = "http"
	}
	if a.dir, err = os.MkdirTemp(c.dir, "agent-"); err != nil {
		return nil, err
	}
	if err := reserve(&a.Port, &a.SerfPort, &a.rpcPort); err != nil {
		return nil, err
	}
	a.Client, err = c.ClientAt(a.Addr(), c.Token)
	return a, err
}

func (c *Consul) configure(a *Agent, server bool) error {
	var hcl strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&hcl, format+"\n", args...) }

	var join []string
	for _, peer := range c.Servers {
		if peer != a {
			join = append(join, strconv.Quote(Addr(peer.SerfPort)))
		}
	}
	httpPort, httpsPort := -1, a.Port
	if c.CA == nil {
		httpPort, httpsPort = a.Port, -1
	}
	line(`node_name = %q, datacenter = %q, data_dir = %q`, a.Name, Datacenter, filepath.Join(a.dir, "data"))
	line(`bind_addr = %[1]q, client_addr = %[1]q, disable_update_check = true`, Loopback)
	line(`retry_join = [%s], retry_interval = "500ms"`, strings.Join(join, ", "))
	line(`ports { http = %d, https = %d, serf_lan = %d, server = %d, serf_wan = -1, dns = -1, grpc = -1, grpc_tls = -1 }`,
		httpPort, httpsPort, a.SerfPort, a.rpcPort)
	if server {
		line(`server = true, bootstrap_expect = %d, connect { enabled = %t }`, len(c.Servers), !c.options.NoAutoEncrypt)
		// One server elects itself sooner this way. Three on a busy machine need the slack.
		line(`performance { raft_multiplier = %d }, autopilot { server_stabilization_time = "1s" }`, len(c.Servers))
		line(`auto_encrypt { allow_tls = %t }`, !c.options.NoAutoEncrypt)
	}
	if c.GossipKey != "" {
		line(`encrypt = %q`, c.GossipKey)
	}
	if c.Token != "" {
		line(`acl { enabled = true, default_policy = "deny", tokens { initial_management = %[1]q, agent = %[1]q } }`, c.Token)
	}
	if c.CA != nil {
		pair, err := c.CA.Issue(ServerName, "localhost", Loopback)
		if err != nil {
			return err
		}
		cert, key, err := pair.Write(a.dir)
		if err != nil {
			return err
		}
		// Without auto_encrypt a client has no certificate to show.
		line(`tls { defaults { ca_file = %q, cert_file = %q, key_file = %q, verify_outgoing = true }`, c.CAFile, cert, key)
		line(`      internal_rpc { verify_server_hostname = true, verify_incoming = %t } }`, !c.options.NoAutoEncrypt)
	}
	if server {
		if err := os.WriteFile(filepath.Join(a.dir, "extra.hcl"), []byte(c.options.HCL+"\n"), 0o600); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(a.dir, "agent.hcl"), []byte(hcl.String()), 0o600)
}
