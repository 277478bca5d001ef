package contract

// Containers that the webhook adds.
const (
	InitContainer    = "client-acl-init"
	SidecarContainer = "consul-agent"
)

// Volumes that the webhook adds.
const (
	LoginVolume     = "consul-login"
	ConfigVolume    = "consul-aclconfig"
	BearerVolume    = "consul-bearer-token"
	GossipKeyVolume = "consul-gossip-key"
	DataVolume      = "consul-agent-data"

	DefinitionsVolume = "consul-definitions"
	ClientCertVolume  = "consul-client-cert"
)

// Files and directories in a pod.
const (
	LoginDir  = "/consul/login"
	TokenFile = LoginDir + "/acl-token"

	ConfigDir      = "/consul/aclconfig"
	ConfigFileName = "acl-config.json"

	// CAFileName is written beside the token, for apps, and beside the agent's config.
	CAFileName = "ca.pem"

	// BearerDir is Kubernetes's own path. Finding it taken, the API server adds no
	// mount to the init container, and so has no cause to call the webhook again.
	BearerDir  = "/var/run/secrets/kubernetes.io/serviceaccount"
	BearerFile = BearerDir + "/token"

	GossipKeyDir  = "/consul/gossip"
	GossipKeyFile = GossipKeyDir + "/key"

	DataDir = "/consul/data"

	// DefinitionsDir holds the ConfigMap that a pod names for its agent.
	DefinitionsDir = "/consul/definitions"

	ClientCertDir = "/consul/client-cert"
)

// ClientCertSecret is the copy of global.tls.clientCert in each opted-in namespace.
const ClientCertSecret = "legate-consul-client-cert"

// TrustedCAs starts the termination message of an init container that succeeded.
// The fingerprints of the CAs that it handed on follow, separated by spaces.
const TrustedCAs = "trusted CAs:"

// Variables of the init container. All but EnvCACert come from the downward API.
const (
	EnvPodName      = "POD_NAME"
	EnvPodNamespace = "POD_NAMESPACE"
	EnvPodUID       = "POD_UID"
	EnvPodIP        = "POD_IP"
	EnvHostIP       = "HOST_IP"
	EnvNodeName     = "NODE_NAME"
	EnvCACert       = "CONSUL_CACERT_PEM"
)

// Consul's well-known ports.
const (
	GossipPort = 8301
	HTTPPort   = 8500
	HTTPSPort  = 8501
	GRPCPort   = 8502
)

// BearerLifetimeSeconds is the shortest life that Kubernetes gives a projected token.
const BearerLifetimeSeconds = 600

// ImageUser is the user and group of legate's images.
const ImageUser = 65532

// Keys of the meta that a pod sends with its login. Consul copies the meta
// into the token's description, and checks none of it.
const (
	// MetaPod is "namespace/name", as consul-k8s writes it.
	MetaPod    = "pod"
	MetaPodUID = "pod-uid"
	// MetaAttempt is the pod's clock, in Unix nanoseconds, when it sent the
	// login. A pod keeps the token of its last attempt; earlier ones are strays.
	MetaAttempt   = "attempt"
	MetaComponent = "component"
)
