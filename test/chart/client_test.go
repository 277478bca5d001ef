package chart

import (
	"encoding/json"
	"flag"
	"maps"
	"slices"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/legate-k8s/legate/internal/consul"
	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
	"github.com/legate-k8s/legate/webhook"
)

// agentPod is a pod of the DaemonSet, without the label that hides it from the webhook.
func agentPod(m *manifest) *corev1.Pod {
	template := get[appsv1.DaemonSet](m, "DaemonSet", "client").Spec.Template
	require.Equal(m.t, contract.InjectDisabled, template.Labels[contract.InjectLabel])
	delete(template.Labels, contract.InjectLabel)
	return &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
}

// patchFor is what the webhook, under the chart's ConfigMap, makes of a pod.
func patchFor(m *manifest, pod *corev1.Pod) []byte {
	values := m.values()
	if ca := &values.Global.TLS.CACert; ca.IsSet() {
		ca.File = write(m.t, "ca", string(harness.Must(harness.NewCA("consul"))(m.t).PEM))
	}
	patch, warnings, err := harness.Must(webhook.New(values))(m.t).Patch(harness.Must(json.Marshal(pod))(m.t), namespace, "client")
	require.NoError(m.t, err)
	require.Empty(m.t, warnings)
	return patch
}

func initSettings(t *testing.T, pod *corev1.Pod) contract.Init {
	var settings contract.Init
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	settings.Bind(flags)
	require.NoError(t, flags.Parse(pod.Spec.InitContainers[0].Args))
	for i, address := range settings.Join {
		settings.Join[i] = harness.Must(consul.WithPort(address, contract.GossipPort))(t)
	}
	return settings
}

func TestTheDaemonSetIsAsTheWebhookWouldLeaveIt(t *testing.T) {
	t.Parallel()
	for name, variant := range variants {
		t.Run(name, func(t *testing.T) {
			m := render(t, sample(t), variant)
			rendered := agentPod(m)
			require.Empty(t, string(patchFor(m, rendered)), "the webhook has nothing to add")

			bare := harness.AgentPod(namespace, "client")
			bare.Spec.ServiceAccountName = rendered.Spec.ServiceAccountName
			patch := harness.Must(jsonpatch.DecodePatch(patchFor(m, bare)))(t)
			injected := &corev1.Pod{}
			require.NoError(t, json.Unmarshal(harness.Must(patch.Apply(harness.Must(json.Marshal(bare))(t)))(t), injected))

			// A node agent also serves other pods, and has a CLI that must reach it.
			want, got := initSettings(t, injected), initSettings(t, rendered)
			want.AgentConfig, want.ConnectCA, want.TokenFile = got.AgentConfig, got.ConnectCA, contract.TokenFile
			assert.Equal(t, want, got)
			assert.Equal(t, variableNames(injected), variableNames(rendered))
			assert.Subset(t, rendered.Spec.InitContainers[0].VolumeMounts, injected.Spec.InitContainers[0].VolumeMounts)
			assert.Subset(t, rendered.Spec.Volumes, injected.Spec.Volumes)
			assert.Subset(t, rendered.Spec.Containers[0].Ports, injected.Spec.Containers[0].Ports)
			assert.Equal(t, injected.Spec.HostNetwork, rendered.Spec.HostNetwork)
		})
	}
}

func variableNames(pod *corev1.Pod) (names []string) {
	for _, variable := range pod.Spec.InitContainers[0].Env {
		names = append(names, variable.Name)
	}
	return names
}

func TestYAMLInAStringAndPlainYAMLRenderAlike(t *testing.T) {
	settings := map[string]string{
		"client.tolerations":                `[{"operator": "Exists"}]`,
		"client.nodeSelector":               `{"pool": "general"}`,
		"client.affinity":                   `{"podAntiAffinity": {}}`,
		"client.annotations":                `{"a": "b"}`,
		"client.updateStrategy":             `{"type": "OnDelete"}`,
		"client.serviceAccount.annotations": `{"c": "d"}`,
		"global.acls.tolerations":           `[{"key": "infra", "operator": "Exists"}]`,
		"global.acls.nodeSelector":          `{"pool": "infra"}`,
	}
	plain, quoted := []string{sample(t)}, []string{sample(t)}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		plain = append(plain, setting(key, settings[key]))
		quoted = append(quoted, setting(key, "'"+settings[key]+"'"))
	}
	m := render(t, quoted...)
	assert.Equal(t, render(t, plain...).objects, m.objects)

	daemons := get[appsv1.DaemonSet](m, "DaemonSet", "client").Spec
	assert.Equal(t, appsv1.OnDeleteDaemonSetStrategyType, daemons.UpdateStrategy.Type)
	assert.Equal(t, map[string]string{"a": "b"}, daemons.Template.Annotations)
	assert.Equal(t, map[string]string{"pool": "general", corev1.LabelOSStable: "linux"}, daemons.Template.Spec.NodeSelector)
	assert.Equal(t, []corev1.Toleration{{Operator: corev1.TolerationOpExists}}, daemons.Template.Spec.Tolerations)
	assert.NotNil(t, daemons.Template.Spec.Affinity.PodAntiAffinity)
	assert.Equal(t, map[string]string{"c": "d"}, get[corev1.ServiceAccount](m, "ServiceAccount", "client").Annotations)
	assert.Equal(t, map[string]string{"pool": "infra"}, get[appsv1.Deployment](m, "Deployment", "server-acl-init").Spec.Template.Spec.NodeSelector)
}

func TestExtraConfigInAStringAndAsYAMLMeanTheSame(t *testing.T) {
	plain := render(t, sample(t), `client: {extraConfig: {log_level: warn}}`)
	quoted := render(t, sample(t), `client: {extraConfig: '{"log_level": "warn"}'}`)
	assert.Equal(t, agentPod(plain), agentPod(quoted))
	for _, m := range []*manifest{plain, quoted} {
		assert.JSONEq(t, `{"log_level": "warn"}`, string(m.values().Client.ExtraConfig))
	}
}

func TestExtraConfigAndVariablesReachTheAgentAsWritten(t *testing.T) {
	pod := agentPod(render(t, sample(t), variants["consul-k8s's client keys"]))
	var config struct {
		LogLevel string            `json:"log_level"`
		NodeMeta map[string]string `json:"node_meta"`
	}
	asTheKubeletPassesIt := strings.NewReplacer("$$", "$", "$(POD_UID)", "expanded").Replace(initSettings(t, pod).AgentConfig[0])
	require.NoError(t, json.Unmarshal([]byte(asTheKubeletPassesIt), &config))
	assert.Equal(t, "debug", config.LogLevel)
	assert.Equal(t, map[string]string{"price": "$(POD_UID) $$", "host-ip": "HOST_IP", "pod-name": "HOSTNAME"}, config.NodeMeta)

	agent := pod.Spec.Containers[0]
	assert.Contains(t, agent.Env, corev1.EnvVar{Name: "GOMEMLIMIT", Value: "200000000"})
	assert.Equal(t, "-config-dir=/consul/userconfig/agent.extras", agent.Args[len(agent.Args)-1])
	assert.False(t, *agent.SecurityContext.ReadOnlyRootFilesystem)
}
