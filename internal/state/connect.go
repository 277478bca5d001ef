package state

import (
	"context"
	"fmt"
	"reflect"
	"sync"

	"github.com/hashicorp/consul/api"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/consul"
	"github.com/legate-k8s/legate/internal/contract"
)

// Connector reaches the servers that the values name, or the environment does.
// It reads the token and the CA again each time, so that they can rotate.
type Connector struct {
	// Values may be nil, for the Consul CLI's defaults.
	Values *config.Values

	mu      sync.Mutex
	options consul.Options
	servers *consul.Servers
}

// Connect returns a client of a server that has a leader.
func (c *Connector) Connect(ctx context.Context) (*api.Client, error) {
	servers, err := c.current()
	if err != nil {
		return nil, err
	}
	client, err := servers.Connect(ctx)
	if err != nil && c.Values == nil {
		err = fmt.Errorf("%w\nWithout --config, those settings are CONSUL_HTTP_ADDR, CONSUL_CACERT and CONSUL_TLS_SERVER_NAME", err)
	}
	return client, err
}

// Datacenter returns the one that the values name, or "".
func (c *Connector) Datacenter() string {
	if c.Values == nil {
		return ""
	}
	return c.Values.Global.Datacenter
}

func (c *Connector) current() (*consul.Servers, error) {
	options, err := c.read()
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.servers != nil && reflect.DeepEqual(options, c.options) {
		return c.servers, nil
	}
	servers, err := consul.NewServers(options)
	if err != nil {
		return nil, err
	}
	if c.servers != nil {
		c.servers.Close()
	}
	c.options, c.servers = options, servers
	return servers, nil
}

func (c *Connector) read() (options consul.Options, err error) {
	if c.Values == nil {
		options.Servers, options.Port = []string{"127.0.0.1"}, contract.HTTPPort
	} else if options, err = c.Values.Consul(); err != nil {
		return options, err
	}
	if err := options.ApplyEnvironment(); err != nil {
		return options, err
	}
	if options.Token == "" && c.Values != nil {
		options.Token, err = c.Values.Token()
	}
	return options, err
}
