package config

import (
	"cmp"

	"github.com/legate-k8s/legate/internal/consul"
	"github.com/legate-k8s/legate/internal/contract"
)

// Cluster returns global.name, from which the names in Consul derive.
func (v *Values) Cluster() contract.Cluster { return contract.Cluster(v.Global.Name) }

// MethodName returns the auth method that pods log in to.
func (v *Values) MethodName() string {
	if v.AuthMethod.Type == MethodJWT {
		return cmp.Or(v.AuthMethod.Name, v.Cluster().JWTMethod())
	}
	return cmp.Or(v.AuthMethod.Name, v.Cluster().KubernetesMethod())
}

// ClientEnabled reports whether each node runs an agent.
func (v *Values) ClientEnabled() bool {
	if v.Client.Enabled == nil {
		return v.Global.Enabled
	}
	return *v.Client.Enabled
}

// AgentImage returns the image of the agents that legate runs.
func (v *Values) AgentImage() string { return cmp.Or(v.Client.Image, v.Global.Image) }

// JoinAddresses returns the agents' retry_join. Each has its port, since an
// agent would otherwise assume its own.
func (v *Values) JoinAddresses() ([]string, error) {
	var addresses []string
	for _, address := range v.Client.Join {
		withPort, err := consul.WithPort(address, contract.GossipPort)
		if err != nil {
			return nil, err
		}
		addresses = append(addresses, withPort)
	}
	if len(addresses) > 0 {
		return addresses, nil
	}
	for _, address := range v.ExternalServers.Hosts {
		withPort, err := v.gossipAddress(address)
		if err != nil {
			return nil, err
		}
		addresses = append(addresses, withPort)
	}
	return addresses, nil
}

// Consul returns how to reach the servers, without a token.
func (v *Values) Consul() (consul.Options, error) {
	options, err := v.PublicConsul()
	if err == nil && v.HasClientCertificate() {
		options.CertPEM, options.KeyPEM, err = v.ClientCertificate()
	}
	return options, err
}

// PublicConsul is Consul without the client certificate, and so reads no secret.
func (v *Values) PublicConsul() (consul.Options, error) {
	options := consul.Options{
		Servers:    v.ExternalServers.Hosts,
		Port:       v.ExternalServers.HTTPSPort,
		HTTPS:      v.Global.TLS.Enabled,
		ServerName: v.ExternalServers.TLSServerName,
		Datacenter: v.Global.Datacenter,
		Timeout:    v.Global.ConsulAPITimeout,
	}
	if !options.HTTPS || v.ExternalServers.UseSystemRoots {
		return options, nil
	}
	var err error
	options.CAPEM, err = v.CACertPEM()
	return options, err
}
