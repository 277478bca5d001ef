package webhook

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/legate-k8s/legate/internal/contract"
)

func TestWorkloadIsPointedAtConsul(t *testing.T) {
	const token, ca = "/consul/login/acl-token", "/consul/login/ca.pem"
	for name, c := range map[string]struct {
		values string
		want   map[string]string
	}{
		"the servers": {"externalServers: {hosts: [a.test, b.test], tlsServerName: server.dc1.consul}", map[string]string{
			"CONSUL_HTTP_ADDR": "https://a.test:8501", "CONSUL_TLS_SERVER_NAME": "server.dc1.consul", "CONSUL_CACERT": ca, "CONSUL_HTTP_TOKEN_FILE": token,
		}},
		"servers with a public certificate": {"externalServers: {hosts: ['fd00::1'], httpsPort: 443, useSystemRoots: true}", map[string]string{
			"CONSUL_HTTP_ADDR": "https://[fd00::1]:443", "CONSUL_HTTP_TOKEN_FILE": token,
		}},
		"servers without TLS or ACLs": {"global: {tls: {enabled: false}, acls: {manageSystemACLs: false}}", map[string]string{
			"CONSUL_HTTP_ADDR": "http://consul.test:8501",
		}},
		"the node's agent": {"client: {enabled: true}", map[string]string{
			"LEGATE_HOST_IP": "", "CONSUL_HTTP_ADDR": "http://$(LEGATE_HOST_IP):8500", "CONSUL_HTTP_TOKEN_FILE": token,
		}},
		"the node's agent by HTTPS": {"client: {enabled: true}\nglobal: {tls: {enableAutoEncrypt: true}}", map[string]string{
			"LEGATE_HOST_IP": "", "CONSUL_HTTP_ADDR": "https://$(LEGATE_HOST_IP):8501", "CONSUL_CACERT": ca, "CONSUL_HTTP_TOKEN_FILE": token,
		}},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, c.want, variables(inject(t, c.values, appPod).Spec.Containers[0]))
		})
	}
}

func TestWhatTheAppSetWins(t *testing.T) {
	p := inject(t, "externalServers: {tlsServerName: server.dc1.consul}", `
spec:
  containers:
  - {name: app, env: [{name: CONSUL_HTTP_ADDR, value: mine}, {name: CONSUL_HTTP_TOKEN, value: own}, {name: CONSUL_CAPATH, value: /ca}]}`)
	assert.Equal(t, map[string]string{"CONSUL_HTTP_ADDR": "mine", "CONSUL_HTTP_TOKEN": "own", "CONSUL_CAPATH": "/ca"}, variables(p.Spec.Containers[0]))
}

func TestOnlyTheNamedContainersGetTheToken(t *testing.T) {
	p := inject(t, "", annotated("legate.consul/token-containers: ' migrate, App '",
		"spec: {initContainers: [{name: migrate}], containers: [{name: app}, {name: logs}]}"))
	assert.Contains(t, mounts(p.Spec.InitContainers[1]), contract.LoginDir)
	assert.Contains(t, mounts(p.Spec.Containers[0]), contract.LoginDir)
	assert.Equal(t, corev1.Container{Name: "logs"}, p.Spec.Containers[1])
}

func TestContainerFromALaterWebhookIsConnected(t *testing.T) {
	p := inject(t, hostPorts, sidecarPod)
	p.Spec.InitContainers = append([]corev1.Container{{Name: "earlier"}}, p.Spec.InitContainers...)
	p.Spec.Containers = append(p.Spec.Containers, corev1.Container{Name: "later"})
	changed, err := json.Marshal(p.Pod)
	require.NoError(t, err)

	again := inject(t, hostPorts, string(changed))
	assert.Equal(t, p.Spec.InitContainers, again.Spec.InitContainers)
	assert.Equal(t, p.Spec.Containers[0], again.Spec.Containers[0])
	assert.Equal(t, variables(p.Spec.Containers[0]), variables(again.Spec.Containers[1]))
	assert.Contains(t, mounts(again.Spec.Containers[1]), contract.LoginDir)
}

func TestRestoredPodIsLeftAloneUnderOtherValues(t *testing.T) {
	for _, podYAML := range []string{appPod, agentPod, sidecarPod} {
		stored, err := json.Marshal(inject(t, hostPorts, podYAML).Pod)
		require.NoError(t, err)
		again := inject(t, "client: {enabled: true, hostNetwork: true}\nauthMethod: {type: jwt}", string(stored))
		assert.Equal(t, alreadyInjected, again.verdict.reason)
		assert.Empty(t, again.verdict.patch)
	}
}

func TestBearerTokenSuitsTheMethod(t *testing.T) {
	for values, want := range map[string][2]string{
		"global: {name: east}":                          {"east-k8s-component-auth-method", ""},
		"global: {name: east}\nauthMethod: {type: jwt}": {"east-k8s-jwt-auth-method", "legate.consul/east"},
		"authMethod: {name: made-by-hand}":              {"made-by-hand", ""},
	} {
		p := inject(t, values, appPod)
		assert.Equal(t, want, [2]string{p.settings().AuthMethod, p.Spec.Volumes[1].Projected.Sources[0].ServiceAccountToken.Audience})
		assert.NotContains(t, mounts(p.Spec.Containers[0]), contract.BearerDir)
	}
}

func TestInitContainerOverridesOnlyARootUser(t *testing.T) {
	user := func(podUser string) *int64 {
		return inject(t, "", "spec: {securityContext: {runAsUser: "+podUser+"}, containers: [{name: app}]}").Spec.InitContainers[0].SecurityContext.RunAsUser
	}
	assert.Nil(t, user("1000"))
	assert.Equal(t, new(int64(contract.ImageUser)), user("0"))
}

func TestAnnotatedResourcesKeepAPodGuaranteed(t *testing.T) {
	got := inject(t, "", annotated("legate.consul/init-memory: 1Gi", appPod)).Spec.InitContainers[0].Resources
	assert.Equal(t, "1Gi", got.Limits.Memory().String())
	assert.Equal(t, "100m", got.Limits.Cpu().String())
	assert.Equal(t, got.Limits, got.Requests)
}

func TestPodsOwnAmountsCoverOurContainers(t *testing.T) {
	for _, labels := range []string{"{}", "{legate.consul/inject: sidecar}"} {
		for _, c := range inject(t, "", "metadata: {labels: "+labels+"}\nspec: {resources: {limits: {cpu: 50m}}, containers: [{name: app}]}").Spec.InitContainers {
			assert.Zero(t, c.Resources)
		}
	}
}

func TestOperatorsTextIsNotExpandedByTheKubelet(t *testing.T) {
	p := inject(t, "client: {nodeMeta: {owner: $(POD_NAME)}}", agentPod)
	assert.JSONEq(t, `{"node_meta": {"owner": "$$(POD_NAME)"}}`, p.settings().AgentConfig[0])
}

func TestPullSecretsAreAddedOnce(t *testing.T) {
	p := inject(t, "global: {imagePullSecrets: [{name: a}, {name: b}]}", "spec: {imagePullSecrets: [{name: b}], containers: [{name: app}]}")
	assert.Equal(t, []corev1.LocalObjectReference{{Name: "b"}, {Name: "a"}}, p.Spec.ImagePullSecrets)
}
