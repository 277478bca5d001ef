package webhook

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/internal/contract"
)

func sidecarWith(annotations string) string {
	return "metadata: {labels: {legate.consul/inject: sidecar}, annotations: {" + annotations + "}}\n" +
		withContainer("ports: [{name: http, containerPort: 8080}]")
}

func TestAnnotatedServiceReachesTheInitContainer(t *testing.T) {
	settings := inject(t, "", sidecarWith(`legate.consul/service-port: HTTP, legate.consul/service-tags: "a, $(B),",
  legate.consul/service-meta: "team = shop,url=a=b", legate.consul/service-check: /healthz`)).settings()
	assert.JSONEq(t, `{"port": 8080, "tags": ["a", "$$(B)"], "meta": {"team": "shop", "url": "a=b"}, "checkPath": "/healthz"}`, settings.Service)
	assert.False(t, settings.DefaultToken, "the service carries its own")
}

func TestPodsConfigComesAfterTheOperators(t *testing.T) {
	settings := inject(t, "client: {extraConfig: {log_level: warn}}", sidecarWith(`legate.consul/extra-config: '{"log_level": "debug"}'`)).settings()
	assert.Equal(t, contract.List{`{"log_level":"warn"}`, `{"log_level": "debug"}`}, settings.AgentConfig[len(settings.AgentConfig)-2:])
	assert.False(t, settings.DefaultToken)
}

func TestConfigMapIsLoadedBeforeTheOperatorsPolicy(t *testing.T) {
	const annotation = "legate.consul/config-map: defs"
	sidecar, own := inject(t, "", sidecarWith(annotation)), inject(t, "", annotated(annotation, withContainer("image: consul")))
	want := []string{"agent", "-config-dir=/consul/definitions", "-config-dir=/consul/aclconfig"}
	assert.Equal(t, want, sidecar.Spec.InitContainers[1].Args[:3])
	assert.Equal(t, want, own.Spec.Containers[0].Args)
	assert.Contains(t, mounts(own.Spec.Containers[0]), contract.DefinitionsDir)
	assert.JSONEq(t, `{"enable_local_script_checks": false, "enable_script_checks": false, "auto_reload_config": true}`, own.settings().AgentConfig[0])
	assert.True(t, own.settings().DefaultToken)
}

func TestOperatorsListenersNeverOpenAPodsToken(t *testing.T) {
	const values = "client: {extraConfig: {addresses: {http: 0.0.0.0}, client_addr: 0.0.0.0}}"
	assert.NotContains(t, inject(t, values, sidecarPod).Spec.InitContainers[0].String(), "0.0.0.0")
	own := decide(t, newInjector(t, values), podJSON(t, annotated("legate.consul/config-map: d", agentPod)), false)
	require.NotNil(t, own.refusal)
	assert.Contains(t, own.refusal.message, "client.extraConfig")
}

func TestWhatWouldStopTheAgentIsRefusedByName(t *testing.T) {
	const script = `legate.consul/extra-config: '{"services": [{"name": "a", "check": {"args": ["true"]}}]}'`
	in := newInjector(t, "")
	for podYAML, says := range map[string]string{
		sidecarWith(`legate.consul/extra-config: '{"telemetri": {}}'`):                                                     `"telemetri", which would stop the agent. Did you mean telemetry?`,
		sidecarWith(`legate.consul/extra-config: '{"ui": true,}'`):                                                         "not valid JSON at byte",
		sidecarWith(`legate.consul/extra-config: 'null'`):                                                                  "must be a JSON object",
		sidecarWith(`legate.consul/extra-config: '{"Retry_Join": ["x"]}'`):                                                 "retry_join, which only the operator sets",
		sidecarWith(`legate.consul/extra-config: '{"encrypt": "hunter2"}'`):                                                "secret under encrypt",
		sidecarWith(`legate.consul/extra-config: '{"watches":[{"args":[]}]}'`):                                             "script under watches",
		sidecarWith(`legate.consul/extra-config: '{"services": [{"meta": {"a": "b"}, "Token": "hunter2"}]}'`):              "secret under services",
		sidecarWith(`legate.consul/extra-config: '{"telemetry": {"circonus_api_token": "hunter2"}}'`):                      "secret under telemetry",
		annotated("legate.consul/config-map: d", withContainer(`command: [consul, agent, -hcl, 'client_addr="0.0.0.0"']`)): "lend the pod's token",
		sidecarWith(script):                                                                                  "definitions.allowScripts",
		sidecarWith("legate.consul/service-port: grpc"):                                                      "the name of one of this pod's",
		sidecarWith("legate.consul/service-check: /healthz"):                                                 "needs legate.consul/service-port",
		sidecarWith("legate.consul/service-meta: consul-x=1"):                                                "do not start with consul-",
		annotated("legate.consul/service-port: '80'", appPod):                                                "legate.consul/inject=sidecar",
		annotated("legate.consul/config-map: d", withContainer("command: [consul, agent, -client=0.0.0.0]")): "lend the pod's token",
		annotated("legate.consul/config-map: d", withContainer("command: [sh, -c, 'consul agent -config-dir=/consul/aclconfig']")): "add -config-dir=/consul/definitions",
	} {
		got := decide(t, in, podJSON(t, podYAML), false)
		require.NotNil(t, got.refusal, podYAML)
		assert.Contains(t, got.refusal.message, says)
		assert.NotContains(t, got.refusal.message, "hunter2")
	}
	assert.True(t, inject(t, "definitions: {allowScripts: true}", sidecarWith(script)).settings().DefaultToken)
	inject(t, "", sidecarWith(`legate.consul/extra-config: '{"node_meta": {"token": "a word"}, "service": {"tags": ["token"], "meta": {"token": "x"}}}'`))
	inject(t, "definitions: {newerKeys: [future]}", sidecarWith(`legate.consul/extra-config: '{"future": 1}'`))
}
