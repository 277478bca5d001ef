package webhook

import (
	"encoding/json"
	"flag"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
)

func exposing(settings string) string {
	return "expose: {enabled: true, namespace: shop, " + settings + "}"
}

func serverPod(fields string) string {
	return "metadata: {name: consul-server-1}\nspec: {containers: [{name: consul, image: hashicorp/consul, " + fields + "}]}"
}

var (
	plainServer = serverPod("args: [agent, -server]")
	// shellServer has the shape of consul-k8s's, whose config file says that it is a server.
	shellServer = serverPod(`command: [/bin/sh, -ec, 'exec /usr/local/bin/docker-entrypoint.sh consul agent -advertise="${ADVERTISE_IP}" -config-dir=/consul/config'],
  env: [{name: ADVERTISE_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}],
  ports: [{name: serflan-tcp, containerPort: 8301}, {name: server, containerPort: 8300, hostPort: 8300}]`)
)

func TestAnExposedServerWaitsForItsAddressAndDoesNotLogIn(t *testing.T) {
	for _, pod := range []string{plainServer, serverPod("args: [agent, -config-dir=/etc/consul]")} {
		p := inject(t, exposing(""), pod)
		assert.Equal(t, asServer, p.verdict.reason)
		assert.Equal(t, contract.Init{
			AdvertiseFile: contract.AdvertiseFile, ConfigDir: contract.ConfigDir, Timeout: contract.InitTimeout, LogLevel: "info",
		}, p.settings())
		assert.Equal(t, map[string]string{contract.AdvertiseDir: contract.AdvertiseVolume, contract.ConfigDir: contract.ConfigVolume}, mounts(p.Spec.InitContainers[0]))
		require.Len(t, p.Spec.Volumes, 2)
		assert.Equal(t, "metadata.annotations['legate.consul/advertise']", p.Spec.Volumes[0].DownwardAPI.Items[0].FieldRef.FieldPath)

		server := p.Spec.Containers[0]
		assert.Contains(t, server.Args, configDirFlag)
		assert.Equal(t, map[string]string{contract.ConfigDir: contract.ConfigVolume}, mounts(server))
		assert.Empty(t, server.Env)
		assert.Empty(t, server.Ports)
	}
}

func TestOnlyTheOperatorsStatefulSetIsExposed(t *testing.T) {
	values := config.Default()
	values.Expose.Enabled = true
	in, err := New(values)
	require.NoError(t, err)
	for _, c := range []struct {
		namespace, workload, name string
		exposed, warned           bool
	}{
		{"consul", "StatefulSet/consul-server", "", true, false},
		{"consul", "Pod/consul-server-12", "consul-server-12", true, false},
		{"shop", "StatefulSet/consul-server", "", false, true},
		{"consul", "StatefulSet/consul", "", false, true},
		{"consul", "Deployment/consul-server", "", false, false},
		{"consul", "", "consul-server-acl-init-0", false, false},
		{"consul", "", "consul-server-01", false, false},
		{"consul", "", "consul-server--1", false, false},
	} {
		pod := podJSON(t, fmt.Sprintf("metadata: {name: %q, labels: {legate.consul/inject: sidecar}}\n%s", c.name, agentPod))
		patch, warnings, err := in.Patch(pod, c.namespace, c.workload)
		require.NoError(t, err)
		assert.Equal(t, c.exposed, patch != nil, "%+v", c)
		assert.Equal(t, c.warned, len(warnings) > 0, "%+v", c)
	}
	assert.Equal(t, asWorkload, inject(t, exposing(""), appPod).verdict.reason, "with externalServers, other pods still log in")
}

func TestAServerInAShellGetsItsAddressByItsVariable(t *testing.T) {
	env := inject(t, exposing(""), shellServer).Spec.Containers[0].Env
	require.Len(t, env, 2)
	assert.Equal(t, "status.podIP", env[0].ValueFrom.FieldRef.FieldPath)
	assert.Equal(t, fromField("ADVERTISE_IP", "metadata.annotations['legate.consul/advertise-ip']"), env[1])
}

func TestHostPortsOpenTheChosenPoolsAlone(t *testing.T) {
	for _, c := range []struct {
		settings, pod string
		want          []string
	}{
		{"pool: lan", plainServer, []string{"8300/TCP", "8301/TCP", "8301/UDP"}},
		{"pool: wan, ports: {serfWAN: 9302, api: [8501]}", plainServer, []string{"8300/TCP", "9302/TCP", "9302/UDP", "8501/TCP"}},
		{"pool: both", shellServer, []string{"8300/TCP", "8301/TCP", "8301/UDP", "8302/TCP", "8302/UDP"}},
	} {
		var got []string
		for _, p := range inject(t, exposing("type: HostPort, "+c.settings), c.pod).Spec.Containers[0].Ports {
			assert.Equal(t, p.ContainerPort, p.HostPort)
			if p.Protocol == "" {
				p.Protocol = corev1.ProtocolTCP
			}
			got = append(got, fmt.Sprint(p.HostPort, "/", p.Protocol))
		}
		assert.ElementsMatch(t, c.want, got, c.settings)
	}
}

func TestAServerThatWouldAdvertiseSomethingElseIsRefused(t *testing.T) {
	for _, c := range []struct{ settings, pod, want string }{
		{"", serverPod("args: [agent, -advertise=$(POD_IP)]"), "sets an address by -advertise "},
		{"", serverPod("args: [agent, -advertise=$(ADVERTISE_IP), -bind=$(ADVERTISE_IP)]"), "sets an address by -advertise "},
		{"pool: wan", serverPod("args: [agent, -advertise-wan, $(POD_IP)]"), "-advertise-wan"},
		{"", serverPod(`args: [agent, '-hcl=advertise_addr_wan = "127.0.0.1"']`), "-advertise-wan or -hcl"},
		{"", serverPod("args: [agent, -serf-lan-port=9301]"), "expose.ports.serfLAN is 8301"},
		{"", serverPod("args: [agent, '-hcl=ports { server = 9300 }']"), "expose.ports.server is 8300"},
		{"", serverPod("args: [agent, -serf-wan-port=$(UNKNOWN)]"), "expose.ports.serfWAN is 8302"},
		{"ports: {serfLAN: 9301}", shellServer, "ports[0] is serflan-tcp on 8301"},
		{"type: NodePort", serverPod("args: [agent, -server-port=8300]"), "its own node ports"},
		{"type: HostPort", serverPod("args: [agent], ports: [{containerPort: 8300, hostPort: 9300}]"), "make them equal"},
		{"type: NodePort", shellServer, "add -config-dir=/consul/aclconfig"},
		{"pool: lan", shellServer, "add -config-dir=/consul/aclconfig"},
		{"pool: wan", shellServer, "add -config-dir=/consul/aclconfig"},
		{"", serverPod("command: [/start.sh]"), "legate.consul/agent-container"},
		{"", "metadata: {name: consul-server-0, annotations: {legate.consul/gossip-port: '9301'}}\n" + agentPod, "not for an exposed server"},
	} {
		got := decide(t, newInjector(t, exposing(c.settings)), podJSON(t, c.pod), false)
		if assert.NotNil(t, got.refusal, c.pod) {
			assert.Contains(t, got.refusal.message, c.want)
		}
	}
	inject(t, exposing("pool: wan"), serverPod("args: [agent, -advertise=$(POD_IP), -serf-lan-port=9301, -server-port=8300, -hcl=server=true]"))
}

func TestARestoredServerIsAdmittedAsItIs(t *testing.T) {
	p := inject(t, exposing(""), plainServer)
	p.Annotations = map[string]string{contract.AdvertiseAnnotation: "{}", contract.AdvertiseIPAnnotation: "192.0.2.1"}
	p.Spec.Containers = append(p.Spec.Containers, corev1.Container{Name: "metrics"})
	restored, err := json.Marshal(p.Pod)
	require.NoError(t, err)
	for _, values := range []string{exposing(""), ""} {
		assert.Equal(t, skip(alreadyInjected), decide(t, newInjector(t, values), restored, true))
	}
}

func TestAServersPatchOnlyAddsAndOnlyOnce(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	var injectors []*Injector
	for _, settings := range []string{"type: LoadBalancer", "type: NodePort, pool: lan", "type: HostPort"} {
		injectors = append(injectors, newInjector(t, exposing(settings)+"\nglobal: {imagePullSecrets: [{name: pull}]}"))
	}
	patches := 0
	rapid.Check(t, func(t *rapid.T) {
		in, p := injectors[rapid.IntRange(0, len(injectors)-1).Draw(t, "values")], drawPod(t)
		p["metadata"] = object{"name": "consul-server-0"}
		original, err := json.Marshal(p)
		require.NoError(t, err)
		first := decide(t, in, original, rapid.Bool().Draw(t, "sidecars"))
		if first.refusal != nil {
			require.Regexp(t, `no container runs|\.ports\[`, first.refusal.message)
			return
		}
		patches++
		patched := applyPatch(t, original, first.patch)
		var before, after any
		require.NoError(t, json.Unmarshal(original, &before))
		require.NoError(t, json.Unmarshal(patched, &after))
		requireKept(t, "", before, after)
		require.Equal(t, skip(alreadyInjected), decide(t, in, patched, true))
	})
	require.Greater(t, patches, 10)
}
