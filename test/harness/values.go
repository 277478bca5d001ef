package harness

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"sigs.k8s.io/yaml"
)

// Values writes a values file for a cluster of this global.name, with these
// servers' addresses, CA, token and gossip key, and no Host. Each overlay is
// YAML that is merged over it as Helm would; null removes a key.
func (c *Consul) Values(name string, overlays ...string) (string, error) {
	var hosts, join []string
	for _, server := range c.Servers {
		hosts = append(hosts, strconv.Quote(server.Addr()))
		join = append(join, strconv.Quote(Addr(server.SerfPort)))
	}
	if len(hosts) == 1 {
		hosts[0] = Loopback
	}
	layers := []string{
		fmt.Sprintf(`global: {name: %q, datacenter: %s, tls: {enabled: %t, enableAutoEncrypt: %t}, acls: {manageSystemACLs: %t}}`,
			name, Datacenter, c.CA != nil, !c.options.NoAutoEncrypt, c.Token != ""),
		fmt.Sprintf(`externalServers: {enabled: true, hosts: [%s], httpsPort: %d}`, strings.Join(hosts, ", "), c.Servers[0].Port),
		fmt.Sprintf(`client: {enabled: false, join: [%s]}`, strings.Join(join, ", ")),
	}
	if c.CA != nil {
		layers = append(layers, fmt.Sprintf(`global: {tls: {caCert: {file: %q}}}`, c.CAFile))
	}
	if c.Token != "" {
		layers = append(layers, fmt.Sprintf(`global: {acls: {bootstrapToken: {file: %q}}}`, c.TokenFile))
	}
	if c.GossipKey != "" {
		layers = append(layers, fmt.Sprintf(`global: {gossipEncryption: {file: %q}}`, c.GossipKeyFile))
	}
	merged, err := MergeYAML(append(layers, overlays...)...)
	if err != nil {
		return "", err
	}
	path := filepath.Join(c.dir, "values-"+rand.Text()+".yaml")
	return path, os.WriteFile(path, merged, 0o600)
}

// MergeYAML merges documents in order. Maps merge, and all else is replaced.
func MergeYAML(documents ...string) ([]byte, error) {
	merged := []byte("{}")
	for _, document := range documents {
		if document == "" {
			continue
		}
		patch, err := yaml.YAMLToJSON([]byte(document))
		if err == nil {
			merged, err = jsonpatch.MergePatch(merged, patch)
		}
		if err != nil {
			return nil, fmt.Errorf("merging %q: %w", document, err)
		}
	}
	return yaml.JSONToYAML(merged)
}

// Sample returns the path of a file in test/testdata/samples.
func Sample(name string) (string, error) {
	root, err := Root()
	return filepath.Join(root, "test", "testdata", "samples", name), err
}
