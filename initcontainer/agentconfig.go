package initcontainer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/legate-k8s/legate/internal/contract"
)

// agentConfig uses only keys that Consul has from 1.14 on: an unknown one is
// fatal. That is why the TLS keys are the flat ones.
type agentConfig struct {
	Datacenter string `json:"datacenter,omitempty"`
	NodeName   string `json:"node_name,omitempty"`
	NodeID     string `json:"node_id,omitempty"`

	BindAddr      string      `json:"bind_addr,omitempty"`
	AdvertiseAddr string      `json:"advertise_addr,omitempty"`
	Ports         *agentPorts `json:"ports,omitempty"`
	RetryJoin     []string    `json:"retry_join,omitempty"`
	RetryInterval string      `json:"retry_interval,omitempty"`
	Encrypt       string      `json:"encrypt,omitempty"`

	CAFile               string       `json:"ca_file,omitempty"`
	CAPath               string       `json:"ca_path,omitempty"`
	VerifyOutgoing       bool         `json:"verify_outgoing,omitempty"`
	VerifyServerHostname bool         `json:"verify_server_hostname,omitempty"`
	AutoEncrypt          *autoEncrypt `json:"auto_encrypt,omitempty"`

	ACL      *agentACL           `json:"acl,omitempty"`
	Services []serviceDefinition `json:"services,omitempty"`
}

type agentPorts struct {
	SerfLAN int `json:"serf_lan"`
}

type autoEncrypt struct {
	TLS   bool     `json:"tls"`
	IPSAN []string `json:"ip_san,omitempty"`
}

type agentACL struct {
	Enabled       bool        `json:"enabled"`
	DefaultPolicy string      `json:"default_policy"`
	DownPolicy    string      `json:"down_policy"`
	Tokens        agentTokens `json:"tokens"`
}

type agentTokens struct {
	Agent string `json:"agent"`
	// Default serves every caller that has no token, so it is set only on request.
	Default string `json:"default,omitempty"`
	DNS     string `json:"dns,omitempty"`
}

// systemRoots is where Consul's own images keep them.
const systemRoots = "/etc/ssl/certs"

func (s *session) agentConfig() agentConfig {
	config := agentConfig{
		Datacenter:    s.datacenter,
		NodeName:      s.nodeName(),
		AdvertiseAddr: s.Advertise,
		RetryJoin:     s.Join,
		Encrypt:       s.keyring.Primary,
		Services:      s.services(),
	}
	if config.NodeName != "" {
		config.NodeID = cmp.Or(s.inheritedID, contract.Cluster(s.Cluster).NodeID(config.NodeName))
	}
	if strings.Contains(s.Advertise, ":") {
		config.BindAddr = "[::]"
	}
	if s.GossipPort != 0 {
		config.Ports = &agentPorts{SerfLAN: s.GossipPort}
	}
	if len(s.Join) > 0 {
		// A pod waits for its sidecar to join, and the default is 30 s.
		config.RetryInterval = "3s"
		s.configureTLS(&config)
	}
	if s.token != "" {
		config.ACL = &agentACL{Enabled: true, DefaultPolicy: "deny", DownPolicy: "extend-cache", Tokens: s.tokens()}
	}
	return config
}

// configureTLS is only for an agent whose joining is legate's job. One under a
// consul-k8s manifest has TLS settings of its own.
func (s *session) configureTLS(config *agentConfig) {
	if !s.consul.HTTPS {
		return
	}
	if s.ca != "" {
		config.CAFile = filepath.Join(s.ConfigDir, contract.CAFileName)
	} else {
		config.CAPath = systemRoots
	}
	config.VerifyOutgoing = true
	config.VerifyServerHostname = !s.SkipRPCVerify
	if s.AutoEncrypt {
		config.AutoEncrypt = &autoEncrypt{TLS: true}
		for _, ip := range []string{s.pod.hostIP, s.pod.ip} {
			if ip != "" {
				config.AutoEncrypt.IPSAN = append(config.AutoEncrypt.IPSAN, ip)
			}
		}
	}
}

func (s *session) nodeName() string {
	switch {
	case s.NodeName != "" || s.Cluster == "":
		return s.NodeName
	case s.NodeAgent && s.pod.node != "":
		// The port tells two node agents on one machine apart.
		if port := cmp.Or(s.GossipPort, contract.GossipPort); port != contract.GossipPort {
			return s.pod.node + "-" + strconv.Itoa(port)
		}
		return s.pod.node
	case s.pod.name != "":
		return contract.Cluster(s.Cluster).NodeName(s.pod.namespace, s.pod.name)
	}
	return ""
}

var placeholder = regexp.MustCompile(`\b(HOST_IP|POD_IP|HOSTNAME)\b`)

// fillAgentConfig replaces the placeholders in each -agent-config.
func (s *settings) fillAgentConfig() error {
	values := map[string]string{"HOST_IP": s.pod.hostIP, "POD_IP": s.pod.ip, "HOSTNAME": s.pod.name}
	for i, config := range s.AgentConfig {
		s.AgentConfig[i] = placeholder.ReplaceAllStringFunc(config, func(name string) string { return values[name] })
		if err := json.Unmarshal([]byte(s.AgentConfig[i]), new(map[string]json.RawMessage)); err != nil {
			return fmt.Errorf("-agent-config (client.extraConfig) must be a JSON object: %w", err)
		}
	}
	return nil
}
