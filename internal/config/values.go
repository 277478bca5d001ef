// Package config reads the values file: one schema for the chart and the
// binaries, with consul-k8s's key names wherever it has one.
//
// A field of type ChartOnly is for the chart's templates: the binaries accept
// it and do not look inside.
package config

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Values is a values file over the defaults.
type Values struct {
	Global          Global          `json:"global"`
	ExternalServers ExternalServers `json:"externalServers"`
	AuthMethod      AuthMethod      `json:"authMethod"`
	Client          Client          `json:"client"`
	Init            Init            `json:"init"`
	Sidecar         Sidecar         `json:"sidecar"`
	Expose          Expose          `json:"expose"`
	DNS             DNS             `json:"dns"`
	Definitions     Definitions     `json:"definitions"`
	Discovery       Discovery       `json:"discovery"`
	State           State           `json:"state"`

	// The Deployments get their own settings as flags.
	Webhook           ChartOnly `json:"webhook"`
	ServerACLInit     ChartOnly `json:"serverACLInit"`
	ControllerManager ChartOnly `json:"controllerManager"`
	Monitoring        ChartOnly `json:"monitoring"`

	// Notices say which keys were ignored. Whoever loads the file shows them.
	Notices []string `json:"-"`
}

// Global is the section of that name.
type Global struct {
	Name             string                        `json:"name"`
	Enabled          bool                          `json:"enabled"`
	Datacenter       string                        `json:"datacenter"`
	Domain           string                        `json:"domain"`
	Image            string                        `json:"image"`
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets"`
	ImagePullPolicy  string                        `json:"imagePullPolicy"`
	LogLevel         string                        `json:"logLevel"`
	LogJSON          bool                          `json:"logJSON"`
	ExtraLabels      ChartOnly                     `json:"extraLabels"`
	Recursors        []string                      `json:"recursors"`
	// ConsulAPITimeout bounds every request but a login, which may be queued for minutes.
	ConsulAPITimeout time.Duration    `json:"consulAPITimeout"`
	GossipEncryption GossipEncryption `json:"gossipEncryption"`
	TLS              TLS              `json:"tls"`
	ACLs             ACLs             `json:"acls"`
	Metrics          Metrics          `json:"metrics"`
	Federation       Federation       `json:"federation"`
}

// Secret says where a credential is: in a Secret beside the release, or,
// outside a cluster, in a file or inline. The chart mounts the Secret and sets File.
type Secret struct {
	SecretName string `json:"secretName"`
	SecretKey  string `json:"secretKey"`
	File       string `json:"file"`
	Value      string `json:"value"`
}

// GossipEncryption locates the gossip key.
type GossipEncryption struct {
	Secret
	// Delivery is GossipKeyByKV or GossipKeyBySecret.
	Delivery string   `json:"delivery"`
	Rotation Rotation `json:"rotation"`
}

// Rotation has server-acl-init carry a changed gossip key to every agent.
type Rotation struct {
	// Enabled is off by default, because the keyring is that of every federated datacenter.
	Enabled bool `json:"enabled"`
	// Overlap is how long each stage lasts. An agent must start within it of its init container.
	Overlap time.Duration `json:"overlap"`
}

// How agents get the gossip key.
const (
	// GossipKeyByKV has server-acl-init publish it in Consul's KV store.
	GossipKeyByKV = "kv"
	// GossipKeyBySecret has each pod mount secretName from its own namespace.
	GossipKeyBySecret = "secret"
)

// TLS is global.tls.
type TLS struct {
	Enabled           bool   `json:"enabled"`
	CACert            Secret `json:"caCert"`
	ClientCert        Secret `json:"clientCert"`
	ClientKey         Secret `json:"clientKey"`
	EnableAutoEncrypt bool   `json:"enableAutoEncrypt"`
	Verify            bool   `json:"verify"`
	HTTPSOnly         bool   `json:"httpsOnly"`
}

// ACLs is global.acls.
type ACLs struct {
	ManageSystemACLs bool      `json:"manageSystemACLs"`
	BootstrapToken   Secret    `json:"bootstrapToken"`
	Resources        ChartOnly `json:"resources"`
	Tolerations      ChartOnly `json:"tolerations"`
	NodeSelector     ChartOnly `json:"nodeSelector"`
}

// Metrics is global.metrics.
type Metrics struct {
	Enabled                   bool          `json:"enabled"`
	EnableAgentMetrics        bool          `json:"enableAgentMetrics"`
	AgentMetricsRetentionTime time.Duration `json:"agentMetricsRetentionTime"`
}

// Federation holds the second name of externalServers.k8sAuthMethodHost.
// Loading copies it there.
type Federation struct {
	K8sAuthMethodHost string `json:"k8sAuthMethodHost"`
}

// ExternalServers says how to reach Consul, and how Consul reaches this cluster.
type ExternalServers struct {
	Enabled           bool     `json:"enabled"`
	Hosts             []string `json:"hosts"`
	HTTPSPort         int      `json:"httpsPort"`
	TLSServerName     string   `json:"tlsServerName"`
	UseSystemRoots    bool     `json:"useSystemRoots"`
	K8sAuthMethodHost string   `json:"k8sAuthMethodHost"`
}

// AuthMethod describes the auth method and what it grants.
type AuthMethod struct {
	// Type is MethodKubernetes or MethodJWT.
	Type string `json:"type"`
	// Name replaces the method's name, for server-acl-init and the pods alike.
	Name string `json:"name"`
	// Adopt allows taking over a method and role that legate did not make.
	Adopt bool `json:"adopt"`
	// CACert is the CA behind the Host or the JWKS URL, if not the cluster's own.
	CACert           Secret           `json:"caCert"`
	JWKSURL          string           `json:"jwksURL"`
	BareServiceNames bool             `json:"bareServiceNames"`
	NodeAgents       []ServiceAccount `json:"nodeAgents"`
}

// Types of auth method.
const (
	MethodKubernetes = "kubernetes"
	MethodJWT        = "jwt"
)

// ServiceAccount names one service account.
type ServiceAccount struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// Client describes the node agents, and the gossip of every injected agent.
type Client struct {
	Enabled           Switch            `json:"enabled"`
	Join              []string          `json:"join"`
	ExposeGossipPorts bool              `json:"exposeGossipPorts"`
	HostNetwork       bool              `json:"hostNetwork"`
	Image             string            `json:"image"`
	NodeMeta          map[string]string `json:"nodeMeta"`
	ExtraConfig       AgentConfig       `json:"extraConfig"`

	GRPC                     ChartOnly `json:"grpc"`
	DNSPolicy                ChartOnly `json:"dnsPolicy"`
	DataDirectoryHostPath    ChartOnly `json:"dataDirectoryHostPath"`
	ExtraVolumes             ChartOnly `json:"extraVolumes"`
	ExtraEnvironmentVars     ChartOnly `json:"extraEnvironmentVars"`
	Resources                ChartOnly `json:"resources"`
	PriorityClassName        ChartOnly `json:"priorityClassName"`
	ExtraLabels              ChartOnly `json:"extraLabels"`
	SecurityContext          ChartOnly `json:"securityContext"`
	ContainerSecurityContext ChartOnly `json:"containerSecurityContext"`
	Tolerations              ChartOnly `json:"tolerations"`
	NodeSelector             ChartOnly `json:"nodeSelector"`
	Affinity                 ChartOnly `json:"affinity"`
	Annotations              ChartOnly `json:"annotations"`
	UpdateStrategy           ChartOnly `json:"updateStrategy"`
	ServiceAccount           ChartOnly `json:"serviceAccount"`
}

// Init describes the injected client-acl-init container.
type Init struct {
	Image     string        `json:"image"`
	Resources Resources     `json:"resources"`
	Timeout   time.Duration `json:"timeout"`
}

// Sidecar describes the injected agent.
type Sidecar struct {
	Resources Resources `json:"resources"`
	HostPorts PortRange `json:"hostPorts"`
}

// Resources is a container's requests and limits. A null removes a default.
type Resources struct {
	Requests corev1.ResourceList `json:"requests,omitempty"`
	Limits   corev1.ResourceList `json:"limits,omitempty"`
}

// PortRange includes both of its ends.
type PortRange struct {
	First int `json:"first"`
	Last  int `json:"last"`
}

// ChartOnly stands for a value that only the chart reads.
type ChartOnly struct{}

// Switch is true, false or, when nil, "-": as global.enabled.
type Switch *bool
