package chart

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/test/harness"
)

const discovering = `
global: {acls: {bootstrapToken: {secretName: operator, secretKey: token}}}
externalServers: {hosts: ["provider=aws tag_key=a tag_value=b access_key_id=AKIA secret_access_key=hunter2", consul.example.com]}
client: {enabled: true, join: ["exec=/bin/servers --password=hunter2"]}
discovery: {gossipPort: 9301}`

func TestOnlyTheControllerGetsTheStrings(t *testing.T) {
	t.Parallel()
	m := render(t, discovering)
	for _, text := range []string{"hunter2", "provider=", "exec="} {
		assert.NotContains(t, m.text, text)
	}
	for _, object := range m.objects {
		mounts := strings.Contains(string(harness.Must(json.Marshal(object))(t)), `"path":"discovery"`)
		assert.Equal(t, object.GetKind() == "Deployment" && object.GetName() == release+"-controller", mounts, object.GetName())
	}

	rendered := m.values()
	rendered.Discovery.File = write(t, "discovery", string(get[corev1.Secret](m, "Secret", "credentials").Data["discovery"]))
	hosts, join, err := rendered.Discovery.Queries()
	require.NoError(t, err)
	assert.Equal(t, "hunter2", hosts[0].Secret)
	assert.Equal(t, []string{"/bin/servers", "--password=hunter2"}, join[0].Command)
}

func TestTheChartAndTheBinariesNameTheSameServices(t *testing.T) {
	t.Parallel()
	m := render(t, discovering)
	offline := harness.Must(harness.MergeYAML(discovering, "discovery: {namespace: "+namespace+"}"))(t)
	want, got := harness.Must(config.Load(write(t, "values.yaml", string(offline))))(t), m.values()
	assert.Equal(t, want.ExternalServers, got.ExternalServers)
	assert.Equal(t, want.Client.Join, got.Client.Join)
	for _, name := range []string{"servers", "servers-gossip"} {
		service := get[corev1.Service](m, "Service", name)
		assert.Equal(t, corev1.ClusterIPNone, service.Spec.ClusterIP)
		assert.Empty(t, service.Spec.Selector)
	}
}

func TestRejoiningNeverBringsTheTokenIntoTheClusterUnasked(t *testing.T) {
	t.Parallel()
	for overlay, want := range map[string]bool{
		`{}`:                              true,
		`discovery: {rejoin: false}`:      false,
		`serverACLInit: {enabled: false}`: false,
		`{serverACLInit: {enabled: false}, discovery: {rejoin: true}}`:                        true,
		`{externalServers: {hosts: [a.test]}, client: {join: []}, discovery: {rejoin: true}}`: true,
	} {
		m := render(t, discovering, overlay)
		volumes := harness.Must(json.Marshal(get[appsv1.Deployment](m, "Deployment", "controller").Spec.Template.Spec.Volumes))(t)
		assert.Equal(t, want, strings.Contains(string(volumes), `"operator"`), overlay)
		assert.Equal(t, want, m.values().Rejoins(), overlay)
		assert.Equal(t, want, m.find("ClusterRole", release+"-discovery") != nil, overlay)
	}
}

func TestTheChartRefusesDiscoveryThatCouldNotWork(t *testing.T) {
	t.Parallel()
	for overlay, says := range map[string]string{
		`client: {dnsPolicy: Default}`:            "client.dnsPolicy",
		`externalServers: {useSystemRoots: true}`: "externalServers.tlsServerName is empty",
		`discovery: {namespace: other}`:           "for use without Helm",
	} {
		assert.ErrorContains(t, template(t, discovering, overlay).Err(), says)
	}
}
