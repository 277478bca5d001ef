package webhook

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRefusalsNameTheFieldAndTheFix(t *testing.T) {
	const sidecars = "metadata: {labels: {legate.consul/inject: sidecar}}\n"
	in := newInjector(t, hostPorts)
	for _, c := range []struct {
		pod  string
		why  reason
		says string
	}{
		{annotated("legate.consul/gosip-port: '1'", appPod), badAnnotation, "legate.consul/gosip-port is unknown. Did you mean legate.consul/gossip-port?"},
		{annotated("Legate.Consul/Login: 'true'", appPod), badAnnotation, "Did you mean legate.consul/login?"},
		{annotated("legate.consul/inject: disabled", appPod), badAnnotation, "move it to metadata.labels"},
		{annotated("legate.consul/roles: admin", appPod), badAnnotation, "for a namespace"},
		{annotated("legate.consul/login: maybe", appPod), badAnnotation, `"true" or "false"`},
		{annotated("legate.consul/gossip-mode: hostport", appPod), badAnnotation, "Did you mean host-port?"},
		{annotated("legate.consul/gossip-port: '65536'", appPod), badAnnotation, "from 1 to 65535"},
		{annotated("legate.consul/init-memory: 64m", appPod), badAnnotation, "like 64Mi"},
		{annotated("legate.consul/init-cpu: '1e999999999'", appPod), badAnnotation, "like 100m"},
		{annotated("legate.consul/gossip-key-secret: a/../b", appPod), badAnnotation, "NAME/KEY"},
		{annotated("legate.consul/token-containers: ap", appPod), badAnnotation, "Did you mean app?"},
		{annotated("legate.consul/agent-container: konsul", agentPod), badAnnotation, "Did you mean consul?"},
		{"metadata: {labels: {legate.consul/inject: disable}}\n" + appPod, badLabel, "Did you mean disabled?"},
		{"spec: {}", badRequest, "spec.containers"},

		{withContainer("command: [sh, -ec, 'exec consul agent -data-dir=/d # -config-dir=/consul/aclconfig']"), configNotLoaded, "spec.containers[0].command"},
		{withContainer("command: [sh, -c, 'ls /consul/aclconfig; consul agent']"), configNotLoaded, "add -config-dir=/consul/aclconfig"},
		{withContainer(`command: [sh, -c, 'consul agent "$@"']`), configNotLoaded, "inside a shell"},

		{"spec: {containers: [{name: a, command: [consul, agent]}, {name: b, command: [consul, agent]}]}", conflict, "legate.consul/agent-container"},
		{"spec: {initContainers: [{name: client-acl-init}], containers: [{name: app}]}", conflict, "spec.initContainers[0].name"},
		{"spec: {volumes: [{name: consul-login}], containers: [{name: app}]}", conflict, "spec.volumes[0].name"},
		{withContainer("volumeMounts: [{name: v, mountPath: /consul/login/}]"), conflict, "spec.containers[0].volumeMounts[0]"},
		{withContainer("command: [consul, agent], volumeMounts: [{name: v, mountPath: /consul/aclconfig}]"), conflict, "whole emptyDir"},
		{withContainer("command: [consul, agent], ports: [{containerPort: 8301, hostPort: 9301}]"), conflict, "spec.containers[0].ports[0].hostPort"},
		{withContainer("command: [consul, agent], ports: [{containerPort: 80, hostPort: 8301}]"), conflict, "spec.containers[0].ports[0].hostPort"},
		{"spec: {containers: [{name: a, command: [consul, agent]}, {name: b, ports: [{containerPort: 8301}]}]}", conflict, "spec.containers[1].ports[0]"},
		{withContainer("command: [consul, agent, -serf-lan-port=$(PORT)]"), conflict, "legate.consul/gossip-port"},
		{annotated("legate.consul/gossip-port: '1'", withContainer("command: [consul, agent, -serf-lan-port=2]")), conflict, "remove one"},
		{annotated("legate.consul/gossip-mode: host-network", "spec: {hostNetwork: false, containers: [{name: c, command: [consul, agent]}]}"), conflict, "spec.hostNetwork"},
		{sidecars + "spec: {hostNetwork: true, containers: [{name: app}]}", conflict, "spec.hostNetwork"},
		{sidecars + withContainer("ports: [{containerPort: 8500}]"), conflict, "spec.containers[0].ports[0]"},
		{sidecars + "spec: {containers: [{name: consul-agent}]}", conflict, "spec.containers[0].name"},
	} {
		got := decide(t, in, podJSON(t, c.pod), false)
		require.NotNil(t, got.refusal, c.pod)
		assert.Equal(t, c.why, got.reason, c.pod)
		assert.Contains(t, got.refusal.Error(), c.says, c.pod)
		assert.Nil(t, got.patch)
	}
}

func TestSomePodsAreLeftAlone(t *testing.T) {
	for podYAML, why := range map[string]reason{
		"metadata: {labels: {legate.consul/inject: disabled}, annotations: {legate.consul/typo: x}}\n" + appPod: optedOut,
		annotated("kubernetes.io/config.mirror: abc", appPod):                                                   mirrorPod,
		"spec: {os: {name: windows}, containers: [{name: app}]}":                                                windowsPod,
		"spec: {nodeSelector: {kubernetes.io/os: windows}, containers: [{name: app}]}":                          windowsPod,
		withContainer("command: [consul, agent, -server, -bootstrap]"):                                          consulServer,
		withContainer("image: consul, args: [agent, -bootstrap-expect=3]"):                                      consulServer,
		withContainer("image: consul, args: [agent, -hcl, 'server = true']"):                                    consulServer,
		withContainer("image: consul, args: [agent, -dev]"):                                                     consulServer,
	} {
		got := inject(t, "", podYAML).verdict
		assert.Equal(t, skipped, got.outcome, podYAML)
		assert.Equal(t, why, got.reason, podYAML)
	}
}

func TestPodLabelOverridesTheNamespacesMode(t *testing.T) {
	in := newInjector(t, "")
	assert.Equal(t, asSidecar, decide(t, in, podJSON(t, appPod), true).reason)
	assert.Equal(t, asAgent, decide(t, in, podJSON(t, agentPod), true).reason, "it has an agent already")
	assert.Equal(t, asWorkload, decide(t, in, podJSON(t, "metadata: {labels: {legate.consul/inject: enabled}}\n"+appPod), true).reason)
}
