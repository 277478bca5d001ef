package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/legate-k8s/legate/internal/consul"
	"github.com/legate-k8s/legate/internal/discover/query"
)

var (
	consulName     = regexp.MustCompile(`^[A-Za-z0-9_-]{1,128}$`)
	imageReference = regexp.MustCompile(`^[A-Za-z0-9\[][A-Za-z0-9_.:/@\[\]-]*$`)
	// Without an exponent, with which a few bytes can take minutes to expand.
	plainQuantity = regexp.MustCompile(`^[0-9.]{1,20}[A-Za-z]{0,2}$`)
)

// ParseQuantity parses an amount of CPU or memory.
func ParseQuantity(text string) (resource.Quantity, error) {
	if !plainQuantity.MatchString(text) {
		return resource.Quantity{}, resource.ErrFormatWrong
	}
	return resource.ParseQuantity(text)
}

// Validate reports every fault in v, and puts choices into their usual letter case.
func (v *Values) Validate() error {
	var c checker
	v.checkGlobal(&c)
	v.checkServers(&c)
	v.checkDiscovery(&c)
	v.checkAuthMethod(&c)
	v.checkContainers(&c)
	v.checkCredentials(&c)
	v.checkAgentConfig(&c)
	v.checkDNS(&c)
	v.checkExpose(&c)
	v.checkState(&c)
	return errors.Join(c.faults...)
}

func (v *Values) checkGlobal(c *checker) {
	global := &v.Global
	c.that(len(validation.IsDNS1123Label(global.Name)) == 0,
		"global.name is %q: use up to 63 lower-case letters, digits and dashes", global.Name)
	c.that(global.Datacenter == "" || consulName.MatchString(global.Datacenter),
		"global.datacenter is %q: use letters, digits, dashes and underscores", global.Datacenter)
	c.oneOf("global.logLevel", &global.LogLevel, "trace", "debug", "info", "warn", "error")
	if global.ImagePullPolicy != "" {
		c.oneOf("global.imagePullPolicy", &global.ImagePullPolicy, "Always", "IfNotPresent", "Never")
	}
	for i, secret := range global.ImagePullSecrets {
		c.that(secret.Name != "", "global.imagePullSecrets[%d].name is empty: name the Secret", i)
	}
	c.positive("global.consulAPITimeout", global.ConsulAPITimeout)
	c.that(global.TLS.Enabled || !global.TLS.EnableAutoEncrypt,
		"global.tls.enableAutoEncrypt needs TLS: turn it off, or set global.tls.enabled to true")
}

func (v *Values) checkServers(c *checker) {
	servers := &v.ExternalServers
	c.addresses("externalServers.hosts", servers.Hosts)
	c.addresses("client.join", v.Client.Join)
	c.port("externalServers.httpsPort", servers.HTTPSPort)

	alias := v.Global.Federation.K8sAuthMethodHost
	c.that(alias == "" || servers.K8sAuthMethodHost == "" || alias == servers.K8sAuthMethodHost,
		"global.federation.k8sAuthMethodHost and externalServers.k8sAuthMethodHost differ: they are one setting, so keep one")
	servers.K8sAuthMethodHost = cmp.Or(servers.K8sAuthMethodHost, alias)
	if host := servers.K8sAuthMethodHost; host != "" && !strings.Contains(host, "://") {
		servers.K8sAuthMethodHost = "https://" + host
	}
	c.httpsURL("externalServers.k8sAuthMethodHost", servers.K8sAuthMethodHost)
}

func (v *Values) checkAuthMethod(c *checker) {
	method := &v.AuthMethod
	c.oneOf("authMethod.type", &method.Type, MethodKubernetes, MethodJWT)
	c.that(method.Name == "" || consulName.MatchString(method.Name),
		"authMethod.name is %q: use up to 128 letters, digits, dashes and underscores", method.Name)
	c.httpsURL("authMethod.jwksURL", method.JWKSURL)
	for i, account := range method.NodeAgents {
		c.that(len(validation.IsDNS1123Label(account.Namespace)) == 0 && len(validation.IsDNS1123Subdomain(account.Name)) == 0,
			"authMethod.nodeAgents[%d] is %q in %q: give a service account's name and namespace", i, account.Name, account.Namespace)
	}
}

func (v *Values) checkContainers(c *checker) {
	for _, image := range [][2]string{{"global.image", v.Global.Image}, {"client.image", v.AgentImage()}, {"init.image", v.Init.Image}} {
		c.that(imageReference.MatchString(image[1]), "%s is %q: name an image, like registry/name:tag", image[0], image[1])
	}
	c.resources("init.resources", v.Init.Resources)
	c.resources("sidecar.resources", v.Sidecar.Resources)
	c.positive("init.timeout", v.Init.Timeout)

	ports := v.Sidecar.HostPorts
	c.port("sidecar.hostPorts.first", ports.First)
	c.port("sidecar.hostPorts.last", ports.Last)
	c.that(ports.First <= ports.Last, "sidecar.hostPorts.first is above sidecar.hostPorts.last: swap them")
}

func (v *Values) checkCredentials(c *checker) {
	for _, credential := range v.credentials() {
		c.that(credential.File == "" || credential.Value == "", "%[1]s.file and %[1]s.value are both set: keep one", credential.key)
	}
	gossip := &v.Global.GossipEncryption
	c.oneOf("global.gossipEncryption.delivery", &gossip.Delivery, GossipKeyByKV, GossipKeyBySecret)
	c.that((gossip.SecretName == "") == (gossip.SecretKey == ""),
		"global.gossipEncryption has only one of secretName and secretKey: set both, or gossip would not be encrypted")
	c.that(gossip.Delivery != GossipKeyBySecret || gossip.SecretName != "",
		"global.gossipEncryption.delivery is secret: set secretName and secretKey too")
	c.that(!gossip.Rotation.Enabled || gossip.IsSet() && gossip.Delivery == GossipKeyByKV,
		"global.gossipEncryption.rotation needs a key, and delivery: kv")
	c.positive("global.gossipEncryption.rotation.overlap", gossip.Rotation.Overlap)
	c.that(v.Global.TLS.ClientCert.IsSet() == v.Global.TLS.ClientKey.IsSet(), "global.tls has only one of clientCert and clientKey: set both")
	token := v.Global.ACLs.BootstrapToken
	c.that((token.SecretName == "") == (token.SecretKey == ""),
		"global.acls.bootstrapToken has only one of secretName and secretKey: set both")
}

type checker struct{ faults []error }

func (c *checker) that(ok bool, format string, args ...any) {
	if !ok {
		c.faults = append(c.faults, fmt.Errorf(format, args...))
	}
}

func (c *checker) oneOf(key string, value *string, choices ...string) {
	i := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, *value) })
	c.that(i >= 0, "%s is %q: use one of %s", key, *value, strings.Join(choices, ", "))
	if i >= 0 {
		*value = choices[i]
	}
}

func (c *checker) port(key string, port int) {
	c.that(port >= 1 && port <= 65535, "%s is %d: use a port from 1 to 65535", key, port)
}

func (c *checker) positive(key string, duration time.Duration) {
	c.that(duration > 0, "%s is %s: it must be above zero", key, duration)
}

func (c *checker) httpsURL(key, text string) {
	parsed, err := url.Parse(text)
	c.that(text == "" || err == nil && parsed.Scheme == "https" && parsed.Hostname() != "",
		"%s is %q: give a URL that starts with https://", key, text)
}

func (c *checker) addresses(key string, addresses []string) {
	for i, address := range addresses {
		if query.Is(address) { // checkDiscovery's.
			continue
		}
		_, _, err := consul.SplitAddress(address)
		c.that(err == nil, "%s[%d]: %v. Give it like consul.example.com or 10.0.0.5:8301, with no scheme", key, i, err)
	}
}

func (c *checker) resources(key string, resources Resources) {
	for _, name := range slices.Sorted(maps.Keys(resources.Requests)) {
		request := resources.Requests[name]
		limit, limited := resources.Limits[name]
		c.that(!limited || request.Cmp(limit) <= 0,
			"%[1]s.requests.%[2]s is above %[1]s.limits.%[2]s, which is %[3]s: raise the limit too", key, name, &limit)
	}
	known := []string{"cpu", "memory", "ephemeral-storage"}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(resources.Requests)), slices.Sorted(maps.Keys(resources.Limits))) {
		c.that(slices.Contains(known, string(name)), "%s has %q: use one of %s", key, name, strings.Join(known, ", "))
	}
}
