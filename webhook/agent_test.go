package webhook

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/legate-k8s/legate/internal/contract"
)

func withContainer(fields string) string { return "spec: {containers: [{name: c, " + fields + "}]}" }

func TestAgentLoadsTheConfigHoweverItStarts(t *testing.T) {
	const ours = "-config-dir=/consul/aclconfig"
	for container, wantArgs := range map[string][]string{
		"image: 'hashicorp/consul:1.14', args: [agent, -ui]":                                               {"agent", "-ui", ours},
		"image: 'mirror.test:5000/consul@sha256:ab'":                                                       {"agent", ours},
		"image: own, command: [/bin/consul, agent]":                                                        {ours},
		"image: own, command: [tini, --], args: [consul, agent]":                                           {"consul", "agent", ours},
		`image: own, command: [sh, -c, 'exec "$@"', --, consul, agent]`:                                    {ours},
		"image: consul, command: [docker-entrypoint.sh, agent]":                                            {ours},
		"image: consul, args: [agent, --config-dir, /consul/aclconfig/]":                                   {"agent", "--config-dir", "/consul/aclconfig/"},
		`image: own, command: [sh, -c, 'exec consul agent "$@"', sh]`:                                      {ours},
		`image: own, command: [sh, -ec, 'exec consul agent -config-dir="/consul/aclconfig"']`:              nil,
		`image: own, command: [bash, -o, pipefail, -c, "consul \\\n agent \\\n ` + ours + `"]`:             nil,
		`image: own, command: [sh, -c, 'A="` + ours + `"; consul agent $A']`:                               nil,
		`image: own, command: [sh, -c, 'su consul -c "consul agent ` + ours + `"']`:                        nil,
		`image: own, command: [bash, -c, 'consul agent ` + ours + ` #` + strings.Repeat("(", 1<<15) + `']`: nil,
	} {
		t.Run(clip(container), func(t *testing.T) {
			p := inject(t, "", withContainer(container))
			assert.Equal(t, asAgent, p.verdict.reason)
			assert.Equal(t, wantArgs, p.Spec.Containers[0].Args)
			assert.Equal(t, mounts(p.Spec.InitContainers[0])[contract.ConfigDir], mounts(p.Spec.Containers[0])[contract.ConfigDir])
		})
	}
}

func TestLookalikesAreNotAgents(t *testing.T) {
	for _, podYAML := range []string{
		withContainer("image: hashicorp/consul, args: [kv, get, agent]"),
		withContainer("image: hashicorp/consul, command: [sleep, infinity]"),
		withContainer("image: hashicorp/vault, args: [agent]"),
		withContainer("image: hashicorp/consul-template"),
		withContainer("image: consul/other"),
		withContainer("image: docker.io/bitnami/consul:1.20"),
		withContainer("image: app, command: [sh, -c, 'log Waiting for consul agent; app']"),
		withContainer(`image: consul, command: [sh, -c, "echo waiting for consul agent; consul members # consul agent"]`),
		withContainer(`image: app, command: [sh, -c, 'until curl $H/v1/agent/self; do echo "no consul agent"; done']`),
		"spec: {initContainers: [{name: i, command: [consul, agent]}], containers: [{name: app}]}",
		annotated("legate.consul/agent-container: none", agentPod),
	} {
		assert.Equal(t, asWorkload, inject(t, "", podYAML).verdict.reason, podYAML)
	}
}

func TestNamedOpaqueAgentGetsAWarningAndNoArguments(t *testing.T) {
	p := inject(t, "", annotated("legate.consul/agent-container: c", withContainer("image: own, command: [/start]")))
	assert.Contains(t, mounts(p.Spec.Containers[0]), contract.ConfigDir)
	assert.Empty(t, p.Spec.Containers[0].Args)
	assert.Contains(t, strings.Join(p.verdict.warnings, ""), "-config-dir=/consul/aclconfig")
}

func TestAgentsOwnEmptyDirIsShared(t *testing.T) {
	p := inject(t, "", `
spec:
  volumes: [{name: aclconfig, emptyDir: {}}]
  containers: [{name: c, command: [consul, agent], volumeMounts: [{name: aclconfig, mountPath: /consul/aclconfig}]}]`)
	assert.Equal(t, "aclconfig", mounts(p.Spec.InitContainers[0])[contract.ConfigDir])
}

func TestInitContainerLearnsTheAgentsOwnName(t *testing.T) {
	const env = `env: [{name: N, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}, {name: L, value: east}, {name: S, valueFrom: {secretKeyRef: {name: s}}}]`
	for flag, want := range map[string]string{
		`-node=fixed`:        "fixed",
		`-node "$N"`:         "$(NODE_NAME)",
		`-node=${L}-$(N)`:    "east-$(NODE_NAME)",
		`-node=$(hostname)`:  "$(POD_NAME)",
		`-node=$S`:           "",
		`-node=${N%%.*}`:     "",
		`-node=$(cat /name)`: "",
	} {
		podYAML := withContainer(strings.Replace(env, "name: N", `name: "N"`, 1) + `, command: [sh, -c, 'consul agent -config-dir=/consul/aclconfig ` + flag + `']`)
		unlisted := inject(t, "", podYAML)
		assert.Equal(t, want, unlisted.settings().NodeName, flag)
		assert.Contains(t, strings.Join(unlisted.verdict.warnings, ""), "authMethod.nodeAgents")

		listed := inject(t, "authMethod: {nodeAgents: [{namespace: shop, name: default}]}", podYAML)
		assert.True(t, listed.settings().NodeAgent)
		assert.Empty(t, listed.verdict.warnings)
	}
}
