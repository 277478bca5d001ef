package chart

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/diff"
	"sigs.k8s.io/yaml"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

// keys is the chart's keys.yaml.
type keys struct {
	Known, Ignored  map[string][]string
	Refused, Warned map[string]string
}

func parse[T any](t *testing.T, name string) (parsed T) {
	require.NoError(t, yaml.Unmarshal([]byte(read(t, chartFile(t, name))), &parsed))
	return parsed
}

func join(section, name string) string { return strings.TrimPrefix(section+"."+name, "top.") }

// setting returns YAML that sets one dotted key.
func setting(key, value string) string {
	for _, name := range slices.Backward(strings.Split(key, ".")) {
		value = fmt.Sprintf("{%s: %s}", name, value)
	}
	return value
}

func requireSameValues(t *testing.T, want, got *config.Values) {
	t.Helper()
	want.Notices, got.Notices = nil, nil
	require.True(t, equality.Semantic.DeepEqual(want, got), diff.Diff(want, got))
}

func TestTheChartsDefaultsAreTheBinaries(t *testing.T) {
	requireSameValues(t, config.Default(), harness.Must(config.Load(chartFile(t, "values.yaml")))(t))
	chart := parse[struct{ Version, AppVersion string }](t, "Chart.yaml")
	assert.Equal(t, contract.Version, chart.Version)
	assert.Equal(t, contract.Version, chart.AppVersion)
	assert.Contains(t, read(t, chartFile(t, "values.yaml")), "image: ghcr.io/legate-k8s/legate:"+contract.Version+"\n")
}

type schema struct{ Properties map[string]schema }

func TestEveryKeyIsInTheValuesTheSchemaTheBinariesAndTheReference(t *testing.T) {
	known := parse[keys](t, "keys.yaml").Known
	reference := read(t, filepath.Join(harness.Must(harness.Root())(t), "docs", "values.md"))
	visited := 0
	var walk func(section string, values any, s schema, goType reflect.Type)
	walk = func(section string, values any, s schema, goType reflect.Type) {
		visited++
		defaults, _ := values.(map[string]any)
		assert.ElementsMatch(t, known[section], slices.Collect(maps.Keys(defaults)), "values.yaml, under %s", section)
		assert.ElementsMatch(t, known[section], slices.Collect(maps.Keys(s.Properties)), "values.schema.json, under %s", section)
		fields := jsonFields(goType)
		if len(fields) > 0 {
			assert.ElementsMatch(t, known[section], slices.Collect(maps.Keys(fields)), "internal/config, under %s", section)
		}
		for _, name := range known[section] {
			if key := join(section, name); known[key] != nil {
				walk(key, defaults[name], s.Properties[name], fields[name])
			} else {
				assert.True(t, strings.Contains(reference, name+"`"), "docs/values.md lacks %s", key) //nolint:testifylint // Contains would print the whole page.
			}
		}
	}
	walk("top", parse[any](t, "values.yaml"), parse[schema](t, "values.schema.json"), reflect.TypeFor[config.Values]())
	assert.Len(t, known, visited)
}

func jsonFields(goType reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	if goType != nil {
		for _, field := range reflect.VisibleFields(goType) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
				fields[name] = field.Type
			}
		}
	}
	return fields
}

func TestTheChartAndTheBinariesIgnoreAndRefuseTheSameKeys(t *testing.T) {
	listed := parse[keys](t, "keys.yaml")
	var all []string
	for section, names := range listed.Ignored {
		for _, name := range names {
			key := join(section, name)
			on := setting(key, "{enabled: true}")
			values, err := config.Load(write(t, "values.yaml", on))
			if why := listed.Refused[key]; why != "" {
				assert.ErrorContains(t, err, why)
				assert.ErrorContains(t, template(t, minimal, on).Err(), key+" is on, but "+why)
				on = setting(key, "{enabled: false}")
			} else if assert.NoError(t, err) {
				assert.Contains(t, strings.Join(values.Notices, ""), listed.Warned[key])
			}
			all = append(all, on)
		}
	}
	everything := string(harness.Must(harness.MergeYAML(all...))(t))
	requireSameValues(t, render(t, minimal).values(), render(t, minimal, everything).values())

	notes := helm(t, []string{"install", release, chartFile(t, ""), "--dry-run=client"}, minimal, everything)
	require.NoError(t, notes.Err())
	assert.Contains(t, notes.Stdout, "\nserver is ignored: legate has no use for it.\n")
	assert.Contains(t, notes.Stdout, "\nWARNING: connectInject is on, but legate runs no service mesh")
	assert.Contains(t, notes.Stdout, "WARNING: global.acls.bootstrapToken is not set")
}

// inReleaseNamespace is for the binaries. The chart knows its own.
const inReleaseNamespace = "discovery: {namespace: " + namespace + "}"

// loadForRelease loads a user's file, and adds what only the chart knows.
func loadForRelease(t *testing.T, text string) *config.Values {
	values := harness.Must(config.Load(write(t, "values.yaml", text)))(t)
	if values.Discovery.Rejoin = new(values.Discovers()); values.Discovers() {
		values.Discovery.File, values.Discovery.Taken = "/etc/legate/config/discovery", config.QueryStrings{}
	}
	return values
}

func TestTheBinariesReadFromTheConfigMapWhatTheUserWrote(t *testing.T) {
	t.Parallel()
	for name, variant := range variants {
		t.Run(name, func(t *testing.T) {
			got := render(t, sample(t), variant).values()
			merged := string(harness.Must(harness.MergeYAML(sample(t), variant, inReleaseNamespace))(t))
			want := loadForRelease(t, merged)
			want.AuthMethod.NodeAgents = []config.ServiceAccount{{Namespace: namespace, Name: release + "-client"}}
			for file, pair := range map[string][2]*config.Secret{
				"ca":         {&want.Global.TLS.CACert, &got.Global.TLS.CACert},
				"token":      {&want.Global.ACLs.BootstrapToken, &got.Global.ACLs.BootstrapToken},
				"gossip-key": {&want.Global.GossipEncryption.Secret, &got.Global.GossipEncryption.Secret},
			} {
				if pair[0].IsSet() {
					require.Equal(t, file, filepath.Base(pair[1].File))
					pair[0].File, pair[0].Value = pair[1].File, ""
				}
			}
			requireSameValues(t, want, got)
		})
	}
}

func TestANullDropsADefaultResourceForTheBinariesToo(t *testing.T) {
	values := minimal + "\ninit: {resources: {limits: {cpu: null}}}\nsidecar: {resources: {requests: {cpu: 0.05}}}"
	got := render(t, values).values()
	require.Len(t, got.Init.Resources.Limits, 1)
	requireSameValues(t, loadForRelease(t, values+"\n"+inReleaseNamespace), got)
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		`client: {exposeGosipPorts: true}`:                    "client.exposeGosipPorts is not a known key. Did you mean client.exposeGossipPorts?",
		`externalServer: {enabled: true}`:                     "Did you mean externalServers?",
		`global: {tls: {cacert: {secretName: a}}}`:            "Did you mean global.tls.caCert?",
		`webhook: {tls: {certManager: {enable: true}}}`:       "Did you mean webhook.tls.certManager.enabled?",
		`externalServers: {hosts: []}`:                        "externalServers.hosts is empty",
		`externalServers: {hosts: ["https://a.example.com"]}`: "externalServers.hosts[0]",
		`client: {join: ["provider=was"]}`:                    "client.join[0]: provider is missing",
		`global: {gossipEncryption: {secretName: a}}`:         "global.gossipEncryption has only one of",
		`global: {tls: {caCert: {file: ca.pem}}}`:             "--set-file global.tls.caCert.value=ca.pem",
		`global: {tls: {enabled: "false"}}`:                   "enabled",
		`global: {name: Shop}`:                                "name",
		`authMethod: {type: oidc}`:                            "type",
		`sidecar: {hostPorts: {first: 30000}}`:                "sidecar.hostPorts.first is above",
		`webhook: {hostNetwork: true, port: 10250}`:           "the kubelet's",
		`webhook: {tls: {secretName: own}}`:                   "only one of secretName and caBundle",
		`client: {enabled: true, extraConfig: "{"}`:           "client.extraConfig must be a JSON object",
		`client: {enabled: true, extraConfig: {encrypt: a}}`:  "would stand in the pod's spec",
	} {
		assert.ErrorContains(t, template(t, minimal, values).Err(), want, values)
	}
}

func TestAsASubchartItLeavesTheParentsGlobalKeysAlone(t *testing.T) {
	parent := filepath.Dir(write(t, "Chart.yaml", `{apiVersion: v2, name: platform, version: 1.0.0}`))
	require.NoError(t, os.CopyFS(filepath.Join(parent, "charts", "legate"), os.DirFS(chartFile(t, ""))))
	result := helm(t, []string{"template", release, parent}, `{global: {region: north}, legate: {`+minimal+`}}`)
	require.NoError(t, result.Err())
	require.NotContains(t, result.Stdout, "north")
}
