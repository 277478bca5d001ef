package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/legate-k8s/legate/internal/consul"
	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/internal/discover/query"
	"github.com/legate-k8s/legate/internal/textfile"
)

// Discovery says how the controller resolves the auto-join and exec= strings
// in externalServers.hosts and client.join.
//
// Validate takes the strings out of those two lists and leaves a Service's name
// in their place, so nothing that builds a pod can pass one on.
type Discovery struct {
	// Service stands for the strings in externalServers.hosts. The chart sets it and Namespace.
	Service   string `json:"service"`
	Namespace string `json:"namespace"`
	// GossipPort is where agents join the servers that were found. A DNS name carries no port.
	GossipPort int           `json:"gossipPort"`
	Interval   time.Duration `json:"interval"`
	// Rejoin has the servers join stranded agents. When nil, it is on if there are strings.
	Rejoin Switch `json:"rejoin"`
	// File holds the strings where the chart has already taken them out, since they may hold credentials.
	File string `json:"file"`

	// Taken is the two lists as they were given, where they held strings.
	Taken QueryStrings `json:"-"`
}

// QueryStrings is also the format of Discovery.File.
type QueryStrings struct {
	Hosts []string `json:"hosts"`
	Join  []string `json:"join"`
}

// The keys that may hold strings.
const (
	HostsKey = "externalServers.hosts"
	JoinKey  = "client.join"
)

func defaultDiscovery() Discovery {
	return Discovery{Service: "legate-servers", Namespace: "legate", GossipPort: contract.GossipPort, Interval: 10 * time.Second}
}

// JoinService stands for the strings in client.join.
func (d *Discovery) JoinService() string { return d.Service + "-gossip" }

// Host returns the name that pods have for Service. It leaves out the cluster's domain, which varies.
func (d *Discovery) Host() string { return d.Service + "." + d.Namespace + ".svc" }

// Discovers reports whether there are strings to resolve.
func (v *Values) Discovers() bool {
	return v.Discovery.File != "" || len(v.Discovery.Taken.Hosts)+len(v.Discovery.Taken.Join) > 0
}

// Rejoins reports whether the controller brings stranded agents back.
func (v *Values) Rejoins() bool {
	if v.Discovery.Rejoin == nil {
		return v.Discovers()
	}
	return *v.Discovery.Rejoin
}

// Queries returns the strings of externalServers.hosts and of client.join. It
// reads File on each call, so that a caller sees a rotated Secret.
func (d *Discovery) Queries() (hosts, join []query.Query, err error) {
	texts := d.Taken
	if d.File != "" {
		text, err := textfile.Read(d.File, maxFileSize)
		if err != nil {
			return nil, nil, fmt.Errorf("discovery.file: %w", err)
		}
		if texts = (QueryStrings{}); json.Unmarshal([]byte(text), &texts) != nil {
			return nil, nil, fmt.Errorf(`discovery.file: %s must be JSON like {"hosts": ["provider=..."], "join": []}`, d.File)
		}
	}
	hosts, hostsErr := parseQueries(HostsKey, texts.Hosts)
	join, joinErr := parseQueries(JoinKey, texts.Join)
	return hosts, join, errors.Join(hostsErr, joinErr)
}

func parseQueries(key string, list []string) (queries []query.Query, faults error) {
	for i, text := range list {
		if !query.Is(text) {
			continue
		}
		q, err := query.Parse(text)
		if err != nil {
			faults = errors.Join(faults, fmt.Errorf("%s[%d]: %w", key, i, err))
		}
		queries = append(queries, q)
	}
	return queries, faults
}

func (v *Values) checkDiscovery(c *checker) {
	d, servers := &v.Discovery, &v.ExternalServers
	d.Service, d.Namespace = cmp.Or(d.Service, defaultDiscovery().Service), cmp.Or(d.Namespace, defaultDiscovery().Namespace)
	c.that(len(validation.IsDNS1035Label(d.Service))+len(validation.IsDNS1035Label(d.JoinService())) == 0,
		"discovery.service is %q: use a Service's name, of up to 56 characters", d.Service)
	c.that(len(validation.IsDNS1123Label(d.Namespace)) == 0, "discovery.namespace is %q: name the release's namespace", d.Namespace)
	c.port("discovery.gossipPort", d.GossipPort)
	c.that(d.Interval >= time.Second, "discovery.interval is %s: use 1s or more", d.Interval)

	inHosts, inJoin := slices.ContainsFunc(servers.Hosts, query.Is), slices.ContainsFunc(v.Client.Join, query.Is)
	c.that(d.File == "" || !inHosts && !inJoin, "discovery.file is set, and so are auto-join strings: keep one")
	_, hostsErr := parseQueries(HostsKey, servers.Hosts)
	_, joinErr := parseQueries(JoinKey, v.Client.Join)
	c.faults = append(c.faults, hostsErr, joinErr)

	if inHosts {
		d.Taken.Hosts, servers.Hosts = servers.Hosts, standIn(servers.Hosts, d.Host())
	}
	if inJoin {
		name := net.JoinHostPort(d.JoinService()+"."+d.Namespace+".svc", strconv.Itoa(d.GossipPort))
		d.Taken.Join, v.Client.Join = v.Client.Join, standIn(v.Client.Join, name)
	}
	// No certificate holds the Service's name, and every one that Consul's tools make holds this.
	if v.Global.TLS.Enabled && servers.TLSServerName == "" && slices.Contains(servers.Hosts, d.Host()) {
		c.that(!servers.UseSystemRoots,
			"externalServers.tlsServerName is empty: discovered servers are reached by a Service's name, so give the name in their certificate")
		servers.TLSServerName = "server." + cmp.Or(v.Global.Datacenter, "dc1") + "." + v.Global.Domain
	}
}

// standIn puts name at the end of the list, in place of its strings.
func standIn(list []string, name string) []string {
	return append(slices.DeleteFunc(slices.Clone(list), query.Is), name)
}

// gossipAddress returns where to join one of externalServers.hosts, whose own port is the HTTP API's.
func (v *Values) gossipAddress(address string) (string, error) {
	host, _, err := consul.SplitAddress(address)
	if err != nil {
		return "", err
	}
	if host == v.Discovery.Host() {
		return consul.WithPort(host, v.Discovery.GossipPort)
	}
	return consul.WithPort(host, contract.GossipPort)
}
