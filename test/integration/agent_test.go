package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

var gossipModes = []string{"host-port", "host-network", "pod-ip"}

// agentStarts lists the ways in which people start an agent.
var agentStarts = map[string]struct{ command, args []string }{
	"entrypoint":           {nil, []string{"agent"}},
	"consul agent":         {[]string{"consul", "agent", "-data-dir=/consul/data"}, nil},
	"command and args":     {[]string{"/bin/consul"}, []string{"agent", "-data-dir", "/consul/data"}},
	"shell":                {[]string{"/bin/sh", "-ec", "exec consul agent -data-dir=/consul/data -config-dir=/consul/aclconfig"}, nil},
	"shell script in args": {[]string{"sh", "-ec"}, []string{"echo starting\nexec consul agent \\\n  -data-dir=/consul/data \\\n  -config-dir \"/consul/aclconfig\"\n"}},
}

func TestAgentIsAliveHoweverItIsStartedAndInEveryMode(t *testing.T) {
	t.Parallel()
	s := newRegisteredSite(t, sharedConsul(t))

	check := func(start, mode string) {
		t.Run(start+", "+mode, func(t *testing.T) {
			spec, port := s.agentPod(t)
			annotate(spec, "gossip-mode", mode)
			spec.Spec.Containers[0].Command, spec.Spec.Containers[0].Args = agentStarts[start].command, agentStarts[start].args
			pod := s.create(t, spec)

			member := s.runAgent(t, pod, "consul", s.nodeName(pod))
			want := s.Node.IP
			if mode == "pod-ip" {
				want = pod.IP
			}
			assert.Equal(t, want, member.Addr)
			assert.EqualValues(t, port, member.Port)
			assert.NotContains(t, string(harness.Must(json.Marshal(pod.Pod))(t)), s.Consul.GossipKey)
		})
	}
	for start := range agentStarts {
		check(start, "host-port")
	}
	for _, mode := range gossipModes[1:] {
		check("entrypoint", mode)
		check("shell", mode)
	}
}

func TestSuccessorRejoinsUnderTheSameNodeID(t *testing.T) {
	t.Parallel()
	s := newRegisteredSite(t, sharedConsul(t), "client: {exposeGossipPorts: true}")
	spec, _ := s.agentPod(t)

	first := s.create(t, spec)
	id := s.runAgent(t, first, "consul", s.nodeName(first)).Tags["id"]
	first.Close()
	require.NoError(t, s.Kube.DeletePod(t.Context(), first.Pod))

	second := s.create(t, spec)
	require.NoError(t, second.Init(t.Context()))
	agent := harness.Must(second.Start("consul"))(t)
	// The servers may still take the first for alive, so ask the second itself.
	client := harness.Must(second.AgentClient(s.Consul.Token))(t)
	require.NoError(t, agent.Await(t.Context(), "an RPC through the successor", func(context.Context) error {
		_, err := client.Catalog().Datacenters()
		return err
	}))
	self := harness.Must(client.Agent().Self())(t)
	assert.Equal(t, id, self["Config"]["NodeID"])
}

func TestSidecarServesItsAppOnLocalhost(t *testing.T) {
	t.Parallel()
	s := newSite(t, sharedConsul(t))
	namespace := uniqueName("sidecar")
	require.NoError(t, s.OptIn(t.Context(), namespace, contract.InjectSidecar, nil))
	harness.Must(s.Register(t.Context()))(t)

	spec := harness.AppPod(namespace, "web")
	annotate(spec, "gossip-port", fmt.Sprint(harness.Must(harness.FreePort())(t)))
	pod := s.create(t, spec)
	s.runAgent(t, pod, contract.SidecarContainer, s.nodeName(pod))

	probe := pod.Container(contract.SidecarContainer).StartupProbe.Exec.Command
	assert.NoError(t, harness.Must(pod.Exec(t.Context(), contract.SidecarContainer, probe...))(t).Err(), "the startup probe")

	register := func(service string) harness.Result {
		return harness.Must(pod.Exec(t.Context(), "app", "consul", "services", "register", "-name="+service))(t)
	}
	assert.NoError(t, register("default-"+namespace).Err())
	assert.Contains(t, register("another").Output, "Permission denied")
}

func TestGossipWorksWithoutALogin(t *testing.T) {
	t.Parallel()
	s := newSite(t, sharedConsul(t), "global: {tls: {enableAutoEncrypt: false}}")
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "gossip"}, StringData: map[string]string{"key": s.Consul.GossipKey}}
	harness.Must(s.Kube.Client.CoreV1().Secrets(s.namespace).Create(t.Context(), secret, metav1.CreateOptions{}))(t)

	spec, port := s.agentPod(t)
	annotate(spec, "login", "false")
	annotate(spec, "gossip-mode", "host-port")
	annotate(spec, "gossip-key-secret", "gossip")
	pod := s.create(t, spec)
	require.NoError(t, pod.Init(t.Context()), "no auth method exists, so a login would fail")

	// With no token it cannot sync to the catalog, but it is a member.
	agent := harness.Must(pod.Start("consul"))(t)
	require.NoError(t, agent.Await(t.Context(), "the agent to join", func(context.Context) error {
		member, err := s.Consul.Member(s.nodeName(pod))
		if err == nil {
			assert.Equal(t, s.Node.IP, member.Addr)
			assert.EqualValues(t, port, member.Port)
		}
		return err
	}))
}

func TestAgentJoinsAConsulWithoutACLs(t *testing.T) {
	t.Parallel()
	t.Run("or anything else", func(t *testing.T) {
		consul := harness.NewConsul(t, harness.ConsulOptions{NoACLs: true, NoTLS: true, NoGossipEncryption: true})
		s := newSite(t, consul, "client: {exposeGossipPorts: true}")
		spec, _ := s.agentPod(t)
		pod := s.create(t, spec)
		assert.Equal(t, s.Node.IP, s.runAgent(t, pod, "consul", s.nodeName(pod)).Addr)
	})

	t.Run("but with TLS and a gossip key", func(t *testing.T) {
		consul := harness.NewConsul(t, harness.ConsulOptions{NoACLs: true})
		s := newSite(t, consul, "client: {exposeGossipPorts: true}")
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "gossip"}, StringData: map[string]string{"key": consul.GossipKey}}
		harness.Must(s.Kube.Client.CoreV1().Secrets(s.namespace).Create(t.Context(), secret, metav1.CreateOptions{}))(t)

		spec, _ := s.agentPod(t)
		annotate(spec, "gossip-key-secret", "gossip")
		pod := s.create(t, spec)
		assert.Equal(t, s.Node.IP, s.runAgent(t, pod, "consul", s.nodeName(pod)).Addr)
	})
}
