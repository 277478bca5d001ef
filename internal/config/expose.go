package config

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/legate-k8s/legate/internal/contract"
)

// Expose gives each pod of a StatefulSet of servers an address outside the cluster.
type Expose struct {
	Enabled     bool   `json:"enabled"`
	Namespace   string `json:"namespace"`
	StatefulSet string `json:"statefulSet"`
	// Type is ExposeByLoadBalancer, ExposeByNodePort or ExposeByHostPort.
	Type string `json:"type"`
	// Pool is PoolLAN, PoolWAN or PoolBoth.
	Pool string `json:"pool"`
	// NodeAddress is the type of the node's address that node ports and host ports advertise.
	NodeAddress string        `json:"nodeAddress"`
	Ports       ExposePorts   `json:"ports"`
	Service     ExposeService `json:"service"`
}

// Ways to expose a server.
const (
	ExposeByLoadBalancer = "LoadBalancer"
	ExposeByNodePort     = "NodePort"
	ExposeByHostPort     = "HostPort"
)

// The gossip pools that get the outside address.
const (
	PoolLAN  = "lan"
	PoolWAN  = "wan"
	PoolBoth = "both"
)

// MaxExposedServers bounds the ordinals, so that the chart can name each pod and Service in its Role.
const MaxExposedServers = 16

// NodePortsPerServer is RPC, LAN gossip and WAN gossip, in that order.
const NodePortsPerServer = 3

// ExposePorts are the ports that the servers listen on.
type ExposePorts struct {
	Server  int `json:"server"`
	SerfLAN int `json:"serfLAN"`
	SerfWAN int `json:"serfWAN"`
	// FirstNodePort starts the ports that replace those three with ExposeByNodePort.
	FirstNodePort int `json:"firstNodePort"`
	// API lists further TCP ports, which are opened and not advertised.
	API []int `json:"api"`
}

// ExposeService describes each server's Service.
type ExposeService struct {
	Annotations           map[string]string `json:"annotations"`
	Labels                map[string]string `json:"labels"`
	UDP                   bool              `json:"udp"`
	ExternalTrafficPolicy string            `json:"externalTrafficPolicy"`
	LoadBalancerClass     string            `json:"loadBalancerClass"`
	SourceRanges          []string          `json:"loadBalancerSourceRanges"`
	// PerServer is indexed by ordinal.
	PerServer []ServerService `json:"perServer"`
}

// ServerService is what one server's Service has of its own, such as a reserved address.
type ServerService struct {
	Annotations    map[string]string `json:"annotations"`
	LoadBalancerIP string            `json:"loadBalancerIP"`
}

func defaultExpose() Expose {
	return Expose{
		Namespace: "consul", StatefulSet: "consul-server",
		Type: ExposeByLoadBalancer, Pool: PoolBoth, NodeAddress: "InternalIP",
		Ports: ExposePorts{
			Server: contract.ServerPort, SerfLAN: contract.GossipPort, SerfWAN: contract.GossipWANPort,
			// Kubernetes assigns the lowest node ports last.
			FirstNodePort: 30030,
		},
		Service: ExposeService{UDP: true, ExternalTrafficPolicy: "Cluster"},
	}
}

// LAN reports whether client agents get the outside address.
func (e *Expose) LAN() bool { return e.Pool != PoolWAN }

// WAN reports whether other datacenters get the outside address.
func (e *Expose) WAN() bool { return e.Pool != PoolLAN }

// ServersOnly reports whether this install only exposes servers, and so logs no pod in.
func (v *Values) ServersOnly() bool { return v.Expose.Enabled && len(v.ExternalServers.Hosts) == 0 }

// maxStatefulSetName leaves room in a Service's name for "-15-external".
const maxStatefulSetName = 51

func (v *Values) checkExpose(c *checker) {
	e := &v.Expose
	c.oneOf("expose.type", &e.Type, ExposeByLoadBalancer, ExposeByNodePort, ExposeByHostPort)
	c.oneOf("expose.pool", &e.Pool, PoolLAN, PoolWAN, PoolBoth)
	c.oneOf("expose.nodeAddress", &e.NodeAddress, "InternalIP", "ExternalIP")
	c.that(len(validation.IsDNS1123Label(e.Namespace)) == 0, "expose.namespace is %q: name the servers' namespace", e.Namespace)
	c.that(len(validation.IsDNS1035Label(e.StatefulSet)) == 0 && len(e.StatefulSet) <= maxStatefulSetName,
		"expose.statefulSet is %q: it also names Services, so it must be up to %d lower-case letters, digits and dashes, starting with a letter",
		e.StatefulSet, maxStatefulSetName)
	c.that(!v.ServersOnly() || !v.ClientEnabled(), "client.enabled needs externalServers.hosts: list the servers, or turn it off")
	e.Ports.check(c)
	e.Service.check(c)

	balancerOnly := e.Service.LoadBalancerClass != "" || len(e.Service.SourceRanges) > 0 ||
		slices.ContainsFunc(e.Service.PerServer, func(s ServerService) bool { return s.LoadBalancerIP != "" })
	c.that(e.Type == ExposeByLoadBalancer || !balancerOnly,
		"expose.service has loadBalancer settings, which expose.type %s would ignore: remove them", e.Type)
}

func (p *ExposePorts) check(c *checker) {
	c.port("expose.ports.server", p.Server)
	c.port("expose.ports.serfLAN", p.SerfLAN)
	c.port("expose.ports.serfWAN", p.SerfWAN)
	c.port("expose.ports.firstNodePort", p.FirstNodePort)
	for _, port := range p.API {
		c.port("an item of expose.ports.api", port)
	}
	all := append([]int{p.Server, p.SerfLAN, p.SerfWAN}, p.API...)
	c.that(len(slices.Compact(slices.Sorted(slices.Values(all)))) == len(all), "expose.ports has a port twice: give each its own")
}

func (s *ExposeService) check(c *checker) {
	c.oneOf("expose.service.externalTrafficPolicy", &s.ExternalTrafficPolicy, "Cluster", "Local")
	for i, cidr := range s.SourceRanges {
		_, err := netip.ParsePrefix(cidr)
		c.that(err == nil, "expose.service.loadBalancerSourceRanges[%d] is %q: give a range like 192.0.2.0/24", i, cidr)
	}
	keys := slices.Concat(slices.Sorted(maps.Keys(s.Annotations)), slices.Sorted(maps.Keys(s.Labels)))
	for i, own := range s.PerServer {
		_, err := netip.ParseAddr(own.LoadBalancerIP)
		c.that(own.LoadBalancerIP == "" || err == nil, "expose.service.perServer[%d].loadBalancerIP is %q: give an IP address", i, own.LoadBalancerIP)
		keys = append(keys, slices.Sorted(maps.Keys(own.Annotations))...)
	}
	for _, key := range keys {
		c.that(len(validation.IsQualifiedName(strings.ToLower(key))) == 0 && !strings.HasPrefix(key, contract.Prefix),
			"expose.service has the annotation or label %q: use a name like example.com/name, outside %s", key, contract.Prefix)
	}
}
