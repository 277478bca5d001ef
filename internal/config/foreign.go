package config

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A foreignKey is one of consul-k8s's that legate has no use for.
type foreignKey struct {
	// refusal is why the key must not be on: it would silently not work.
	refusal string
	// warning is what the user loses if the key is on.
	warning string
}

const (
	noEnterprise = "legate does not support Consul Enterprise's partitions and namespaces. Remove it"
	noMesh       = "legate runs no service mesh"
)

var foreignKeys = func() map[string]foreignKey {
	keys := map[string]foreignKey{
		"global.secretsBackend":                {refusal: "legate does not read from Vault. Put the CA, the token and the gossip key in Secrets"},
		"global.adminPartitions":               {refusal: noEnterprise},
		"global.enableConsulNamespaces":        {refusal: noEnterprise},
		"global.gossipEncryption.autoGenerate": {refusal: "a new key would not match the servers'. Name theirs with secretName and secretKey"},

		"connectInject":       {warning: noMesh},
		"meshGateway":         {warning: noMesh},
		"ingressGateways":     {warning: noMesh},
		"terminatingGateways": {warning: noMesh},
		"apiGateway":          {warning: noMesh},
		"syncCatalog":         {warning: "legate does not sync Services with the catalog"},
	}
	for section, names := range map[string]string{
		"": "server ui controller webhookCertManager prometheus tests telemetryCollector fullnameOverride nameOverride",
		"global.": "imageK8S imageEnvoy imageConsulDataplane enablePodSecurityPolicies peering enterpriseLicense " +
			"consulSidecarContainer openshift cloud argocd experiments trustedCAs",
		"global.gossipEncryption.": "logLevel",
		"global.tls.":              "logLevel caKey serverAdditionalDNSSANs serverAdditionalIPSANs annotations",
		"global.acls.":             "logLevel createReplicationToken replicationToken partitionToken annotations",
		"global.metrics.":          "enableGatewayMetrics enableHostMetrics enableTelemetryCollector disableAgentHostName prefixFilter datadog",
		"global.federation.":       "enabled createFederationSecret primaryDatacenter primaryGateways logLevel",
		"dns.":                     "enableRedirection additionalSpec proxy",
		"externalServers.":         "grpcPort skipServerWatch",
		"client.":                  "logLevel extraContainers snapshotAgent",
	} {
		for name := range strings.FieldsSeq(names) {
			keys[section+name] = foreignKey{}
		}
	}
	return keys
}()

func foreignKeysUnder(section string) []string {
	var names []string
	for key := range foreignKeys {
		dot := strings.LastIndex(key, ".")
		if key[:max(dot, 0)] == section {
			names = append(names, key[dot+1:])
		}
	}
	slices.Sort(names)
	return names
}

func (b *binder) applyForeign(rule foreignKey, value *yaml.Node, key string) error {
	switch on := isOn(value); {
	case on && rule.refusal != "":
		return faultAt(value, key, "is on, but %s.", rule.refusal)
	case on && rule.warning != "":
		b.notices = append(b.notices, key+" is on, but "+rule.warning+": it is ignored")
	default:
		b.notices = append(b.notices, key+" is ignored: legate has no use for it")
	}
	return nil
}

// isOn reports whether node is true, or has enabled or vault.enabled that is.
func isOn(node *yaml.Node) bool {
	type toggle struct {
		Enabled string `yaml:"enabled"`
	}
	var section struct {
		toggle `yaml:",inline"`
		Vault  toggle `yaml:"vault"`
	}
	// What does not have this shape is not on, and is ignored like the rest.
	_ = node.Decode(&section)
	return slices.ContainsFunc([]string{resolve(node).Value, section.Enabled, section.Vault.Enabled}, func(text string) bool {
		on, _ := parseBool(strings.TrimSpace(text))
		return on
	})
}

// Foreign reports whether key is one of consul-k8s's that legate has no use
// for. If it is on, a refusal says why that cannot work, and a warning what is lost.
func Foreign(key string) (refusal, warning string, known bool) {
	rule, known := foreignKeys[key]
	return rule.refusal, rule.warning, known
}
