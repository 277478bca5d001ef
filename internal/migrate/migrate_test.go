package migrate

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"mvdan.cc/sh/v3/syntax"

	"github.com/legate-k8s/legate/internal/config"
)

var usual = Options{Release: "hashi", Namespace: "infra", Chart: "charts/legate"}

const external = "externalServers: {enabled: true, hosts: [consul.example.com]}\nserver: {enabled: false}\n"

func planOf(t *testing.T, theirs string) (*config.Values, *Plan) {
	t.Helper()
	plan, err := New(theirs, usual)
	require.NoError(t, err)
	values, err := config.Parse(string(plan.Values))
	require.NoError(t, err)
	require.Empty(t, values.Notices)
	return values, plan
}

func full(tb testing.TB) string {
	tb.Helper()
	text, err := os.ReadFile("testdata/full.yaml")
	require.NoError(tb, err)
	return string(text)
}

func TestTheirDefaultsAreWrittenOut(t *testing.T) {
	values, plan := planOf(t, external)
	assert.Equal(t, "hashi-consul", values.Global.Name)
	assert.Equal(t, "dc1", values.Global.Datacenter)
	assert.False(t, values.Global.TLS.Enabled)
	assert.False(t, values.Global.ACLs.ManageSystemACLs)
	assert.False(t, values.AuthMethod.Adopt)
	assert.NotContains(t, plan.Report, "server-acl-init")
	assert.NotContains(t, plan.Report, NodeLabel)
}

func TestNameIsWhatConsulK8sWouldUse(t *testing.T) {
	for theirs, want := range map[string]string{
		"global: {name: null}":                                "hashi-consul",
		"global: {name: east}":                                "east",
		"nameOverride: mesh":                                  "hashi-mesh",
		"fullnameOverride: west\nglobal: {name: east}":        "west",
		"global: {name: " + strings.Repeat("a", 62) + "-end}": strings.Repeat("a", 62),
	} {
		values, _ := planOf(t, external+theirs)
		assert.Equal(t, want, values.Global.Name, theirs)
	}
}

func TestAgentsAndDNSAreOnWhereTheyWere(t *testing.T) {
	for theirs, want := range map[string]struct {
		agents, dns bool
		says        string
	}{
		"client: {join: [a]}":                                  {true, true, "client.enabled is unset"},
		"dns: {enabled: true}":                                 {false, false, "only node agents answer DNS"},
		"client: {enabled: '-'}\ndns: {enabled: no}":           {true, false, "global.image is unset"},
		"global: {enabled: false}\nclient: {join: [a]}":        {false, false, "client.enabled: false"},
		"global: {enabled: false}\nclient: {enabled: true}":    {true, false, "hashi-consul-dns"},
		"client: {enabled: true, image: 'consul:1.13.9'}":      {true, true, "need Consul 1.14"},
		"client: {enabled: true}\nglobal: {tls: {enabled: y}}": {true, true, "plain HTTP on 8500"},
	} {
		values, plan := planOf(t, external+theirs)
		assert.Equal(t, want.agents, values.ClientEnabled(), theirs)
		assert.Equal(t, want.dns, values.DNSEnabled(), theirs)
		assert.Contains(t, plan.Report, want.says, theirs)
		assert.Equal(t, want.agents, strings.Contains(plan.Report, "registered through an agent's API"), theirs)
	}
}

func TestAFullReleaseKeepsItsSettingsAndNamesWhatGoes(t *testing.T) {
	values, plan := planOf(t, full(t))
	assert.Equal(t, config.Secret{SecretName: "east-bootstrap-acl-token", SecretKey: "token"}, values.Global.ACLs.BootstrapToken)
	assert.Equal(t, "east-ca-cert", values.Global.TLS.CACert.SecretName)
	assert.Equal(t, []config.ServiceAccount{{Namespace: "infra", Name: "east-client"}}, values.AuthMethod.NodeAgents)
	assert.True(t, values.AuthMethod.Adopt)
	assert.Equal(t, 2, strings.Count(string(plan.Values), NodeLabel), "each term of the affinity needs it")
	assert.Contains(t, string(plan.Values), "runAsUser: 1000680000")
	assert.NotContains(t, string(plan.Values), "10.96.0.53")
	for _, key := range []string{"syncCatalog", "server", "global.imageK8S", "global.tls.caKey", "dns.clusterIP", "client.containerSecurityContext.tlsInit"} {
		assert.Contains(t, plan.Report, "\n  - "+key+": ")
	}
	assert.NotContains(t, plan.Report, "RollingUpdate", "their strategy was OnDelete")
	assert.Equal(t, strings.Count(plan.Report, "\nStep "), strings.Count(plan.Report, "\n  Way back"))
}

func TestLastTwoStepsStartByCheckingThatTheirAgentsAreGone(t *testing.T) {
	_, plan := planOf(t, full(t))
	for _, step := range []string{"Step 5.", "Step 6."} {
		_, text, _ := strings.Cut(plan.Report, step)
		_, commands, _ := strings.Cut(text, "\n    ")
		assert.Regexp(t, `^LEFT=.*component=client.* &&\n    \{ test -z "\$LEFT" .* &&\n    \w`, commands, step)
	}
}

func TestGossipKeyIsAsSafeAsItWas(t *testing.T) {
	values, _ := planOf(t, external+"global: {gossipEncryption: {secretName: gossip, secretKey: key}}")
	assert.Equal(t, config.GossipKeyBySecret, values.Global.GossipEncryption.Delivery, "anyone could read the KV store")
	values, _ = planOf(t, external+"global: {gossipEncryption: {secretName: gossip}}")
	assert.False(t, values.Global.GossipEncryption.IsSet(), "half a name left gossip in the clear")
}

func TestServersAreTakenFromJoinWhenNoHostsAreGiven(t *testing.T) {
	values, _ := planOf(t, "USER-SUPPLIED VALUES:\nglobal: {enabled: false}\nclient: {enabled: true, join: ['consul.example.com:9301']}")
	assert.Equal(t, []string{"consul.example.com"}, values.ExternalServers.Hosts)
	assert.Equal(t, 8500, values.ExternalServers.HTTPSPort)
}

func TestWhatCannotBeHandedOverIsRefused(t *testing.T) {
	for theirs, want := range map[string]string{
		"":                         "runs Consul servers",
		"global: {enabled: false}": "where the Consul servers are",
		"- a list":                 "not a values file",
		"global:\n\tname: a":       "indented with a tab",
		external + "---\na: b":     "second YAML document",
		external + "global: 3":     "global must hold keys",
		external + "global: {secretsBackend: {vault: {enabled: true}}}":   "Vault",
		external + "global: {name: 'a; reboot'}":                          "global.name is",
		external + "global: {name: legate}":                               "cannot tell them apart",
		external + "client: {annotations: 'a: {{ .Release.Name }}'}":      "client.annotations is a template",
		external + "client: {enabled: true, affinity: 'nodeAfinity: {}'}": "client.affinity cannot be read",
		external + "externalServers: {hosts: [a], httpsPort: soon}":       "refuse these values: externalServers.httpsPort",
	} {
		_, err := New(theirs, usual)
		assert.ErrorContains(t, err, want, theirs)
	}
	for want, options := range map[string]Options{
		"--release":   {Release: "$(id)", Namespace: "a", Chart: "a"},
		"--namespace": {Release: "a", Namespace: "a b", Chart: "a"},
		"--chart":     {Release: "a", Namespace: "a", Chart: "--force"},
	} {
		_, err := New(external, options)
		assert.ErrorContains(t, err, want)
	}
}

// Whatever the file holds, it ends as values that load and as commands that run only the expected programs.
func FuzzNew(f *testing.F) {
	f.Add(full(f), "my charts/it's here")
	f.Add(external+"client: {enabled: true}\n\"x\\n    reboot\": 1", "a; reboot")
	f.Add(external+"global: {acls: {manageSystemACLs: true}}", "oci://example.com/legate")
	f.Fuzz(func(t *testing.T, theirs, chart string) {
		plan, err := New(theirs, Options{Release: "hashi", Namespace: "infra", Chart: chart})
		if err != nil {
			return
		}
		_, err = config.Parse(string(plan.Values))
		require.NoError(t, err)
		var commands strings.Builder
		for line := range strings.Lines(plan.Report) {
			if strings.HasPrefix(line, "    ") {
				commands.WriteString(line)
			}
		}
		script, err := syntax.NewParser(syntax.Variant(syntax.LangPOSIX)).Parse(strings.NewReader(commands.String()), "")
		require.NoError(t, err)
		syntax.Walk(script, func(node syntax.Node) bool {
			if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 {
				assert.Contains(t, strings.Fields("kubectl helm server-acl-init test echo false grep sleep mv awk"), call.Args[0].Lit())
			}
			return true
		})
	})
}
