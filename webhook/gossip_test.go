package webhook

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/legate-k8s/legate/internal/contract"
)

func gossipPorts(number, hostPort int32) []corev1.ContainerPort {
	return []corev1.ContainerPort{
		{Name: "serflan-tcp", ContainerPort: number, HostPort: hostPort, Protocol: "TCP"},
		{Name: "serflan-udp", ContainerPort: number, HostPort: hostPort, Protocol: "UDP"},
	}
}

func TestGossipIsExposedInEachMode(t *testing.T) {
	for name, c := range map[string]struct {
		values, pod, advertise string
		port, hostPort         int32
		hostNetwork            bool
	}{
		"pod-ip":       {"", agentPod, "$(POD_IP)", 8301, 0, false},
		"host-port":    {hostPorts, agentPod, "$(HOST_IP)", 8301, 8301, false},
		"host-network": {"client: {hostNetwork: true}", agentPod, "$(HOST_IP)", 8301, 8301, true},
		"annotations": {"", annotated("legate.consul/gossip-mode: ' Host-Port', legate.consul/gossip-port: '8311'", agentPod),
			"$(HOST_IP)", 8311, 8311, false},
		"the agent's flag": {hostPorts, withContainer("command: [consul, agent, -serf-lan-port, '9301']"), "$(HOST_IP)", 9301, 9301, false},
		"the agent's HCL":  {hostPorts, withContainer("command: [consul, agent, '-hcl=ports { serf_lan = 9302 }']"), "$(HOST_IP)", 9302, 9302, false},
		"a declared port": {hostPorts, withContainer("command: [consul, agent], ports: [{name: serflan-tcp, containerPort: 9303, protocol: TCP}]"),
			"$(HOST_IP)", 9303, 9303, false},
		"a sidecar":                        {hostPorts, sidecarPod, "$(HOST_IP)", firstHostPort, firstHostPort, false},
		"a sidecar by pod-ip":              {"", sidecarPod, "$(POD_IP)", 8301, 0, false},
		"a sidecar beside host networking": {"client: {hostNetwork: true}", sidecarPod, "$(HOST_IP)", firstHostPort, firstHostPort, false},
		"an agent that is a native sidecar": {hostPorts,
			"spec: {initContainers: [{name: consul, restartPolicy: Always, command: [consul, agent]}], containers: [{name: app}]}",
			"$(HOST_IP)", 8301, 8301, false},
	} {
		t.Run(name, func(t *testing.T) {
			p := inject(t, c.values, c.pod)
			assert.Equal(t, gossipPorts(c.port, c.hostPort), p.Spec.Containers[0].Ports)
			assert.Equal(t, c.advertise, p.settings().Advertise)
			assert.EqualValues(t, c.port, p.settings().GossipPort)
			assert.Equal(t, c.hostNetwork, p.Spec.HostNetwork)
			assert.Equal(t, c.hostNetwork, p.Spec.DNSPolicy == corev1.DNSClusterFirstWithHostNet)
		})
	}
}

func TestHostNetworkKeepsADeliberateDNSPolicy(t *testing.T) {
	p := inject(t, "", "spec: {hostNetwork: true, dnsPolicy: Default, containers: [{name: c, command: [consul, agent]}]}")
	assert.Equal(t, corev1.DNSDefault, p.Spec.DNSPolicy)
	assert.Equal(t, "$(HOST_IP)", p.settings().Advertise)
}

func TestAgentThatAdvertisesItsPodIsWarned(t *testing.T) {
	p := inject(t, hostPorts, withContainer("command: [consul, agent, -advertise=$(IP)], env: [{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]"))
	assert.Contains(t, strings.Join(p.verdict.warnings, ""), "remove -advertise")
}

func TestOwnAgentIsNotTakenForASidecarByAVolumesName(t *testing.T) {
	inject(t, "", annotated("legate.consul/login: 'false'", "spec: {volumes: [{name: consul-agent-data}], containers: [{name: c, command: [consul, agent]}]}"))
}

func TestEveryJoinAddressHasAPort(t *testing.T) {
	assert.Equal(t, contract.List{"a.test:9301", "b.test:8301", "[fd00::1]:8301"},
		inject(t, "client: {join: ['a.test:9301', b.test, 'fd00::1']}", agentPod).settings().Join)
	assert.Equal(t, contract.List{"a.test:8301"},
		inject(t, "externalServers: {hosts: ['a.test:443']}", agentPod).settings().Join)
}

func TestGossipKeyNeverStandsInThePod(t *testing.T) {
	const key = "c2l4dGVlbiBieXRlIGtleQ=="
	const inline = "global: {gossipEncryption: {value: " + key + "}}"
	for name, c := range map[string]struct {
		values, pod    string
		fromKV         bool
		secret, warned string
	}{
		"by KV":        {values: inline, pod: agentPod, fromKV: true},
		"without ACLs": {values: "global: {acls: {manageSystemACLs: false}, gossipEncryption: {value: " + key + "}}", pod: agentPod, fromKV: true},
		"by Secret":    {values: "global: {gossipEncryption: {secretName: s, secretKey: k, delivery: secret}}", pod: agentPod, secret: "s/k"},
		"by the pod's Secret": {values: inline, secret: "mine/key",
			pod: annotated("legate.consul/login: 'false', legate.consul/gossip-key-secret: mine", agentPod)},
		"no login":        {values: inline, pod: annotated("legate.consul/login: 'false'", agentPod), warned: "gossip-key-secret"},
		"the agent's own": {values: inline, pod: withContainer("command: [consul, agent, -encrypt=$(KEY)]")},
	} {
		t.Run(name, func(t *testing.T) {
			p := inject(t, c.values, c.pod)
			stored, err := json.Marshal(p.Pod)
			require.NoError(t, err)
			assert.NotContains(t, string(stored), key)
			assert.Equal(t, c.fromKV, p.settings().GossipKeyKV)
			assert.Contains(t, strings.Join(p.verdict.warnings, ""), c.warned)
			var secret string
			if source := p.Spec.Volumes[len(p.Spec.Volumes)-1].Secret; source != nil {
				secret = source.SecretName + "/" + source.Items[0].Key
			}
			assert.Equal(t, c.secret, secret)
		})
	}
}

func TestGossipWorksWithoutALogin(t *testing.T) {
	p := inject(t, hostPorts, annotated("legate.consul/login: 'False'", agentPod))
	assert.Equal(t, gossipPorts(8301, 8301), p.Spec.Containers[0].Ports)
	assert.Empty(t, p.settings().AuthMethod)
	assert.Equal(t, map[string]string{contract.ConfigDir: contract.ConfigVolume}, mounts(p.Spec.InitContainers[0]))
	assert.Empty(t, p.Spec.Containers[0].Env)
}

func TestSidecarStartsAfterTheLoginAndBeforeTheApp(t *testing.T) {
	p := inject(t, hostPorts, `
metadata: {labels: {legate.consul/inject: sidecar}}
spec: {initContainers: [{name: migrate}], containers: [{name: app, ports: [{containerPort: 22000}]}]}`)
	require.Len(t, p.Spec.InitContainers, 3)
	sidecar := p.Spec.InitContainers[1]
	assert.Equal(t, contract.SidecarContainer, sidecar.Name)
	assert.Equal(t, corev1.ContainerRestartPolicyAlways, *sidecar.RestartPolicy)
	assert.Empty(t, sidecar.Ports, "a host port there would never be mapped")
	assert.Equal(t, "22001", p.Labels[contract.HostPortLabel], "the app has the first port itself")
	assert.Equal(t, "http://127.0.0.1:8500", variables(p.Spec.InitContainers[2])["CONSUL_HTTP_ADDR"])
}
