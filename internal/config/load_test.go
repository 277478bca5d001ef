package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const sample = "../../test/testdata/samples/values-serverless.yaml"

func load(t *testing.T, text string) (*Values, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "values.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return Load(path)
}

func TestSampleMeansHTTPSAndALogin(t *testing.T) {
	values, err := Load(sample)
	require.NoError(t, err)
	assert.Equal(t, "consul-cluster-2-k8s-component-auth-method", values.MethodName())
	assert.True(t, values.ClientEnabled())
	assert.True(t, values.Global.ACLs.ManageSystemACLs)
	assert.Empty(t, values.Notices)
	options, err := values.Consul()
	require.NoError(t, err)
	urls, err := options.URLs()
	require.NoError(t, err)
	assert.Equal(t, []string{"https://consul.example.com:8501"}, urls)
}

func TestFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	data, err := os.ReadFile(sample)
	require.NoError(t, err)
	clean := string(data)
	want, err := load(t, clean)
	require.NoError(t, err)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)

	for name, text := range map[string]string{
		"CRLF and BOM":    "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":          utf16,
		"empty documents": "---\n# nothing\n---\n" + clean + "---\n",
		"quoted":          strings.NewReplacer("8501", `" 8501"`, "true", `"True"`, "false", "no").Replace(clean),
		"stray spaces":    strings.ReplaceAll(clean, `"consul.example.com"`, `" consul.example.com "`),
		"letter case":     clean + "authMethod: {type: Kubernetes}\n",
		"empty section":   clean + "init:\n",
		"merge key":       strings.Replace(clean, "  enabled: false\n", "  <<: {enabled: false}\n", 1),
	} {
		got, err := load(t, text)
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)
	}
}

func TestFaultsNameTheKeyAndTheFix(t *testing.T) {
	for text, says := range map[string]string{
		"client:\n  exposeGossipPort: true":        "line 2: client.exposeGossipPort is not a setting. Did you mean client.exposeGossipPorts?",
		"externalservers: {}":                      "Did you mean externalServers?",
		"conectInject: {}":                         "Did you mean connectInject?",
		"global: {name: a}\nglobal: {name: b}":     "already defined",
		"global: {}\n---\nclient: {}":              "second YAML document",
		"global:\n  name:\n":                       "global.name is empty",
		"global:\n\tname: a":                       "line 2 is indented with a tab",
		"global:\n  name:\u00a0a\n  enabled: true": "line 2 has a non-breaking space",
		"- a":                              "the file must hold keys",
		"global: [":                        "values.yaml: yaml: line",
		"externalServers: {hosts: a.test}": "externalServers.hosts must be a list",
		"externalServers: {hosts: ['https://a.test']}":       "externalServers.hosts[0]",
		"externalServers: {httpsPort: https}":                "whole number",
		"externalServers: {httpsPort: 70000}":                "from 1 to 65535",
		"externalServers: {k8sAuthMethodHost: 'http://a'}":   "https://",
		"client: {enabled: perhaps}":                         `true, false or "-"`,
		"global: {name: 'a\"b'}":                             "global.name",
		"global: {gossipEncryption: {secretName: k}}":        "set both",
		"global: {gossipEncryption: {autoGenerate: true}}":   "would not match",
		"global: {secretsBackend: {vault: {enabled: true}}}": "Vault",
		"global: {adminPartitions: {enabled: 'true'}}":       "Enterprise",
		"global: {enableConsulNamespaces: true}":             "Enterprise",
		"init: {resources: {requests: {cpu: 2}}}":            "raise the limit too",
		"init: {timeout: 300}":                               "like 30s",
		"sidecar: {hostPorts: {first: 30000}}":               "swap them",
		"authMethod: {nodeAgents: [{name: a}]}":              "authMethod.nodeAgents[0]",
		"# " + strings.Repeat("x", maxFileSize):              "limit of 1024 KiB",
		"global: {federation: {k8sAuthMethodHost: 'https://a'}}\nexternalServers: {k8sAuthMethodHost: 'https://b'}": "keep one",
	} {
		_, err := load(t, text)
		require.ErrorContains(t, err, says)
		require.ErrorContains(t, err, "values.yaml")
	}
}

func TestUnusedSectionsGetALineEach(t *testing.T) {
	values, err := load(t, "server: {replicas: 3}\nconnectInject: {enabled: true}\nglobal: {adminPartitions: {enabled: false}}")
	require.NoError(t, err)
	assert.Equal(t, []string{
		"server is ignored: legate has no use for it",
		"connectInject is on, but legate runs no service mesh: it is ignored",
		"global.adminPartitions is ignored: legate has no use for it",
	}, values.Notices)
}

func TestConsulK8sSpellingsKeepTheirMeaning(t *testing.T) {
	for text, want := range map[string]bool{"client: {enabled: '-'}": true, "client: {enabled: '-'}\nglobal: {enabled: false}": false, "": false} {
		values, err := load(t, text)
		require.NoError(t, err)
		assert.Equal(t, want, values.ClientEnabled(), text)
	}
	values, err := load(t, "global: {consulAPITimeout: 5s, federation: {k8sAuthMethodHost: 'api.test:6443'}}\ninit: {resources: {limits: {cpu: null}}}")
	require.NoError(t, err)
	assert.Equal(t, "https://api.test:6443", values.ExternalServers.K8sAuthMethodHost)
	assert.Equal(t, 5*time.Second, values.Global.ConsulAPITimeout)
	assert.Len(t, values.Init.Resources.Limits, 1)
}

func TestCredentialErrorsNameTheKeyAndNeverTheSecret(t *testing.T) {
	values, err := load(t, `
global:
  tls: {caCert: {file: missing.pem}}
  acls: {bootstrapToken: {value: "SecretID: hunter2"}}
  gossipEncryption: {secretName: gossip, secretKey: key}`)
	require.NoError(t, err)
	assert.True(t, filepath.IsAbs(values.Global.TLS.CACert.File), "relative to the values file")

	_, err = values.CACertPEM()
	require.ErrorContains(t, err, "global.tls.caCert.file")
	_, err = values.GossipKey()
	require.ErrorContains(t, err, "set global.gossipEncryption.file")
	_, err = values.Token()
	require.ErrorContains(t, err, "global.acls.bootstrapToken.value")
	assert.NotContains(t, err.Error(), "hunter2")
}

func FuzzParse(f *testing.F) {
	data, err := os.ReadFile(sample)
	require.NoError(f, err)
	f.Add(string(data))
	f.Add("global: &a {<<: *a, secretsBackend: *a, imagePullSecrets: [*a]}\ninit: {resources: {limits: {cpu: 1}}}")
	f.Fuzz(func(t *testing.T, text string) {
		if values, err := Parse(text); err == nil {
			_, err := values.JoinAddresses()
			require.NoError(t, err, "valid values must be usable")
		}
	})
}
