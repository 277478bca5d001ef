package contract

import (
	"flag"
	"strings"
	"time"
)

// InitTimeout is the default deadline: enough for a queue of 1,500 logins to
// the kubernetes method.
const InitTimeout = 5 * time.Minute

// Init is client-acl-init's settings. The webhook writes them with Args and
// the binary reads them with Bind, both from the one list of flags below.
type Init struct {
	Servers       List
	ServerPort    int
	UseHTTPS      bool
	TLSServerName string
	CAFile        string
	SystemRoots   bool
	Datacenter    string
	Timeout       time.Duration

	Cluster    string
	AuthMethod string
	BearerFile string
	TokenFile  string
	Component  string
	ConnectCA  bool

	// The rest describes the pod's agent, and applies with ConfigDir.
	ConfigDir     string
	NodeAgent     bool
	NodeName      string
	Advertise     string
	AdvertiseFile string
	GossipPort    int
	Join          List
	GossipKeyKV   bool
	GossipKeyFile string
	AutoEncrypt   bool
	SkipRPCVerify bool
	AgentConfig   List
	Service       string
	DataDir       string
	DNSTokenKey   string
	DefaultToken  bool

	LogLevel string
	LogJSON  bool
}

// Bind declares the settings as flags.
func (s *Init) Bind(fs *flag.FlagSet) {
	fs.Var(&s.Servers, "server-address", "a Consul server, as `host` or host:port; repeat for failover")
	fs.IntVar(&s.ServerPort, "server-port", 0, "the servers' HTTP or HTTPS `port` (default 8500, or 8501 with -use-https)")
	fs.BoolVar(&s.UseHTTPS, "use-https", false, "reach the servers by HTTPS")
	fs.StringVar(&s.TLSServerName, "tls-server-name", "", "the `name` in the servers' certificate, if not their address")
	fs.StringVar(&s.CAFile, "ca-file", "", "`file` with Consul's CA; or set "+EnvCACert)
	fs.BoolVar(&s.SystemRoots, "use-system-roots", false, "verify HTTPS by the system's roots, and keep the CA for the agent's RPC")
	fs.StringVar(&s.Datacenter, "datacenter", "", "the servers' `datacenter` (default: ask them)")
	fs.DurationVar(&s.Timeout, "timeout", 0, "give up after this long (default 5m)")

	fs.StringVar(&s.Cluster, "cluster", "", "this cluster's global.`name`")
	fs.StringVar(&s.AuthMethod, "acl-auth-method", "", "the auth `method` to log in to; without it there is no login")
	fs.StringVar(&s.BearerFile, "bearer-token-file", "", "`file` with the pod's service account token (default: the mounted one)")
	fs.StringVar(&s.TokenFile, "token-sink-file", "", "`file` to write the Consul token to (default "+TokenFile+")")
	fs.StringVar(&s.Component, "component-name", "", "a `name` for the token's description")
	fs.BoolVar(&s.ConnectCA, "connect-ca", false, "give apps the Connect CA, which signs the node agents' HTTPS certificates")

	fs.StringVar(&s.ConfigDir, "acl-dir", "", "`directory` to write the agent's "+ConfigFileName+" to")
	fs.BoolVar(&s.NodeAgent, "node-agent", false, "the pod is a listed node agent, and is named for its node")
	fs.StringVar(&s.NodeName, "node-name", "", "the `name` that the agent gives itself")
	fs.StringVar(&s.Advertise, "advertise", "", "the `IP` address that the agent advertises")
	fs.StringVar(&s.AdvertiseFile, "advertise-file", "", "for an exposed server: wait for its address in this `file`, and write nothing else")
	fs.IntVar(&s.GossipPort, "gossip-port", 0, "the agent's serf `port`")
	fs.Var(&s.Join, "retry-join", "a `host:port` for the agent to join; repeatable")
	fs.BoolVar(&s.GossipKeyKV, "gossip-key-from-kv", false, "fetch the gossip key that server-acl-init published")
	fs.StringVar(&s.GossipKeyFile, "gossip-key-file", "", "`file` with the gossip key")
	fs.BoolVar(&s.AutoEncrypt, "auto-encrypt", false, "have the agent get its certificate by auto_encrypt")
	fs.BoolVar(&s.SkipRPCVerify, "skip-rpc-verify", false, "do not have the agent verify the servers' names")
	fs.Var(&s.AgentConfig, "agent-config", "further agent config, as a `JSON` object, with HOST_IP, POD_IP and HOSTNAME substituted; a later one wins")
	fs.StringVar(&s.Service, "service", "", "a service for the agent to register, as `JSON`")
	fs.StringVar(&s.DataDir, "data-dir", "", "the agent's data `directory`, to put the published gossip keys in")
	fs.StringVar(&s.DNSTokenKey, "dns-token-key", "", "fetch the DNS token that server-acl-init published, and put it under this `key` of acl.tokens")
	fs.BoolVar(&s.DefaultToken, "default-token", false, "make the token the agent's default, for definitions and callers that have none")

	fs.StringVar(&s.LogLevel, "log-level", "", "debug, info, warn or error (default info)")
	fs.BoolVar(&s.LogJSON, "log-json", false, "log as JSON")
}

// Args returns the flags that Bind would parse into s. Unset ones are left out.
func (s Init) Args() []string {
	var bound Init
	fs := flag.NewFlagSet("", flag.ContinueOnError)
	bound.Bind(fs)
	bound = s

	var args []string
	fs.VisitAll(func(f *flag.Flag) {
		if list, ok := f.Value.(*List); ok {
			for _, item := range *list {
				args = append(args, "-"+f.Name+"="+item)
			}
		} else if value := f.Value.String(); value != f.DefValue {
			args = append(args, "-"+f.Name+"="+value)
		}
	})
	return args
}

// Service is what Init.Service holds, as JSON. Without a name, it takes the token's service identity.
type Service struct {
	Name          string            `json:"name,omitempty"`
	Port          int32             `json:"port,omitempty"`
	Tags          []string          `json:"tags,omitempty"`
	Meta          map[string]string `json:"meta,omitempty"`
	CheckPath     string            `json:"checkPath,omitempty"`
	CheckInterval string            `json:"checkInterval,omitempty"`
}

// List is a flag that may be repeated.
type List []string

func (l *List) String() string { return strings.Join(*l, ",") }

// Set implements flag.Value.
func (l *List) Set(value string) error {
	*l = append(*l, value)
	return nil
}
