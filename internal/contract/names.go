// Package contract holds what legate's three binaries agree on: names, paths,
// the init container's settings and the login's meta. Running pods and objects
// in Consul carry these values, so none of them may change.
//
// It imports only the standard library.
package contract

import (
	"crypto/sha256"
	"encoding/hex"
)

// Version is the release, and the tag of its images.
const Version = "0.1.0"

// Prefix starts every label and annotation that legate reads or writes.
const Prefix = "legate.consul/"

// InjectLabel opts a namespace in, and overrides that choice on a pod.
const InjectLabel = Prefix + "inject"

// Values of InjectLabel.
const (
	InjectEnabled  = "enabled"
	InjectSidecar  = "sidecar"
	InjectDisabled = "disabled"
)

// HostPortLabel holds the host port of a pod's sidecar, so that the allocator
// can watch those pods' metadata alone.
const HostPortLabel = Prefix + "host-port"

// Annotations that a namespace's operator sets to change its grant.
const (
	// BareServiceNamesAnnotation ("true" or "false") overrides authMethod.bareServiceNames.
	BareServiceNamesAnnotation = Prefix + "bare-service-names"
	// RolesAnnotation lists further Consul roles, separated by commas.
	RolesAnnotation = Prefix + "roles"
	// AgentsAnnotation set to "false" withholds node names and the gossip key.
	AgentsAnnotation = Prefix + "agents"
)

// The webhook's routes, one for each namespace mode.
const (
	MutatePath        = "/mutate"
	MutateSidecarPath = "/mutate/sidecar"
)

// Cluster is global.name: what this cluster is called in Consul.
type Cluster string

// KubernetesMethod names the auth method of type kubernetes.
func (c Cluster) KubernetesMethod() string { return string(c) + "-k8s-component-auth-method" }

// JWTMethod names the auth method of type jwt. A method's type cannot change,
// so the two need different names.
func (c Cluster) JWTMethod() string { return string(c) + "-k8s-jwt-auth-method" }

// JWTAudience is the audience of the tokens that pods present to JWTMethod.
func (c Cluster) JWTAudience() string { return Prefix + string(c) }

// ClientRole names the role of the listed node agents.
func (c Cluster) ClientRole() string { return string(c) + "-client-acl-role" }

// NamespaceRole names the role that every token from a namespace holds. Its
// binding rule is made last, so a token that has it has the whole grant.
// Neither name can hold an underscore, which keeps the pair unambiguous.
func (c Cluster) NamespaceRole(namespace string) string { return string(c) + "_ns_" + namespace }

// GossipKeyPath is the KV key that holds the gossip key, in base64.
func (c Cluster) GossipKeyPath() string { return "legate/" + string(c) + "/gossip-key" }

// DNSTokenPath is the KV key that holds the token with which node agents answer DNS.
func (c Cluster) DNSTokenPath() string { return "legate/" + string(c) + "/dns-token" }

// NodePrefix starts the name of every agent in a namespace. Its length is
// fixed, so one namespace's prefix never covers another's.
func (c Cluster) NodePrefix(namespace string) string {
	return hex.EncodeToString(c.hash("namespace", namespace)[:8]) + "-"
}

// maxNodeName is the longest name that Consul's DNS can serve.
const maxNodeName = 63

// NodeName names the agent of a pod that is not a listed node agent.
func (c Cluster) NodeName(namespace, pod string) string {
	name := c.NodePrefix(namespace) + pod
	if len(name) <= maxNodeName {
		return name
	}
	suffix := "-" + hex.EncodeToString(c.hash("pod", pod)[:4])
	return name[:maxNodeName-len(suffix)] + suffix
}

// NodeID derives an agent's ID from its name, so that a successor under the
// same name is not refused as an impostor.
func (c Cluster) NodeID(node string) string {
	id := hex.EncodeToString(c.hash("node", node)[:16])
	return id[:8] + "-" + id[8:12] + "-" + id[12:16] + "-" + id[16:20] + "-" + id[20:]
}

func (c Cluster) hash(kind, name string) []byte {
	sum := sha256.Sum256([]byte(kind + "\x00" + string(c) + "\x00" + name))
	return sum[:]
}
