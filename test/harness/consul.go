package harness

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/uuid"
	"github.com/hashicorp/consul/api"
)

// Datacenter is every Consul's datacenter.
const Datacenter = "dc1"

// ConsulOptions turns off parts of the default: one server with default-deny
// ACLs, TLS, gossip encryption and auto_encrypt.
type ConsulOptions struct {
	Servers            int
	NoACLs             bool
	NoTLS              bool
	NoGossipEncryption bool
	NoAutoEncrypt      bool
	// HCL is further config for each server.
	HCL string
}

// Consul is a datacenter. What its options turned off is empty here.
type Consul struct {
	Servers []*Agent
	// Client is the first server's, with the management token.
	Client *api.Client

	Token, TokenFile         string
	GossipKey, GossipKeyFile string
	CA                       *CA
	CAFile                   string

	options ConsulOptions
	dir     string
}

// StartConsul starts the servers and waits until they take writes.
func StartConsul(ctx context.Context, options ConsulOptions) (*Consul, error) {
	dir, err := os.MkdirTemp("", "legate-consul-")
	if err != nil {
		return nil, err
	}
	options.Servers = max(options.Servers, 1)
	options.NoAutoEncrypt = options.NoAutoEncrypt || options.NoTLS
	c := &Consul{options: options, dir: dir}
	if err := c.start(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Consul) start(ctx context.Context) error {
	if err := c.makeSecrets(); err != nil {
		return err
	}
	for i := range c.options.Servers {
		server, err := c.newAgent(fmt.Sprintf("server-%d", i))
		if err != nil {
			return err
		}
		c.Servers = append(c.Servers, server)
	}
	c.Client = c.Servers[0].Client
	for _, server := range c.Servers {
		if err := errors.Join(c.configure(server, true), server.Start()); err != nil {
			return err
		}
	}
	return c.AwaitReady(ctx)
}

func (c *Consul) makeSecrets() (err error) {
	save := func(name, content string) string {
		path := filepath.Join(c.dir, name)
		err = errors.Join(err, os.WriteFile(path, []byte(content), 0o600))
		return path
	}
	if !c.options.NoTLS {
		if c.CA, err = NewCA("Consul"); err != nil {
			return err
		}
		c.CAFile = save("ca.pem", string(c.CA.PEM))
	}
	if !c.options.NoACLs {
		c.Token = uuid.NewString()
		c.TokenFile = save("token", c.Token)
	}
	if !c.options.NoGossipEncryption {
		key := make([]byte, 32)
		_, _ = rand.Read(key)
		c.GossipKey = base64.StdEncoding.EncodeToString(key)
		c.GossipKeyFile = save("gossip-key", c.GossipKey)
	}
	return err
}

// AwaitReady waits until every server votes and takes a write.
func (c *Consul) AwaitReady(ctx context.Context) error {
	for _, server := range c.Servers {
		err := server.Await(ctx, "Consul's "+server.Name, func(ctx context.Context) error {
			query := new(api.QueryOptions).WithContext(ctx)
			raft, err := server.Client.Operator().RaftGetConfiguration(query)
			if err != nil {
				return err
			}
			voters := 0
			for _, peer := range raft.Servers {
				if peer.Voter {
					voters++
				}
			}
			if voters != len(c.Servers) {
				return fmt.Errorf("%d of %d servers vote", voters, len(c.Servers))
			}
			if !c.options.NoAutoEncrypt {
				roots, _, err := server.Client.Connect().CARoots(query)
				if err != nil || len(roots.Roots) == 0 {
					return errors.Join(errors.New("no Connect CA yet"), err)
				}
			}
			_, err = server.Client.KV().Delete("harness/ready", new(api.WriteOptions).WithContext(ctx))
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Leader waits for a running server that holds itself to be the leader.
func (c *Consul) Leader(ctx context.Context) (leader *Agent, err error) {
	err = Await(ctx, "a Consul leader", func(ctx context.Context) error {
		for _, server := range c.Servers {
			address, _ := server.Client.Status().LeaderWithQueryOptions(new(api.QueryOptions).WithContext(ctx))
			if address == Addr(server.rpcPort) {
				leader = server
				return nil
			}
		}
		return errors.New("none is elected")
	})
	return leader, err
}

// ClientFor returns a client of the first server that uses this token.
func (c *Consul) ClientFor(token string) (*api.Client, error) {
	return c.ClientAt(c.Servers[0].Addr(), token)
}

// ClientAt returns a client of the server at host:port.
func (c *Consul) ClientAt(address, token string) (*api.Client, error) {
	return newClient(address, c.CA, token)
}

func newClient(address string, ca *CA, token string) (*api.Client, error) {
	// Idle connections would count against the server's limit for one address.
	transport := &http.Transport{DisableKeepAlives: true}
	config := &api.Config{Address: address, Scheme: "http", Token: token, HttpClient: &http.Client{Transport: transport}}
	if ca != nil {
		config.Scheme, transport.TLSClientConfig = "https", ca.TLSConfig()
	}
	return api.NewClient(config)
}

// init hides the caller's own Consul from this process. The API client reads
// CONSUL_* wherever its config is empty, and would send a real token to a test.
func init() {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "CONSUL_") {
			_ = os.Unsetenv(name)
		}
	}
}

// Env returns the variables that point the Consul CLI at the first server, as the operator.
func (c *Consul) Env() []string {
	env := []string{"CONSUL_HTTP_ADDR=" + c.Servers[0].URL(), "CONSUL_HTTP_TOKEN=" + c.Token}
	if c.CA != nil {
		env = append(env, "CONSUL_CACERT="+c.CAFile)
	}
	return env
}

// Tokens lists the tokens that logins to an auth method made.
func (c *Consul) Tokens(ctx context.Context, method string) ([]*api.ACLTokenListEntry, error) {
	tokens, _, err := c.Client.ACL().TokenListFiltered(api.ACLTokenFilterOptions{AuthMethod: method}, new(api.QueryOptions).WithContext(ctx))
	return tokens, err
}

// Close ends the servers and deletes their files.
func (c *Consul) Close() {
	if c == nil {
		return
	}
	for _, server := range c.Servers {
		server.Kill()
	}
	_ = os.RemoveAll(c.dir)
}
