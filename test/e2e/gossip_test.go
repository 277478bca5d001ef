//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

// The ways in which people start an agent. Agents on the host's network would
// share the HTTP and DNS ports, so these have none.
func agentStarters() map[string]corev1.Container {
	return map[string]corev1.Container{
		"entrypoint": {Args: []string{"agent", "-http-port=-1", "-dns-port=-1"}},
		"command":    {Command: []string{"consul", "agent", "-data-dir=/consul/data", "-http-port=-1", "-dns-port=-1"}},
		"shell": {
			Command: []string{"/bin/sh", "-ec", "exec consul agent -data-dir=/consul/data -config-dir=/consul/aclconfig -http-port=-1 -dns-port=-1"},
			// The image's own user, who did not write the config.
			SecurityContext: &corev1.SecurityContext{RunAsUser: new(int64(100))},
		},
	}
}

func agentPod(name, starter, mode string, port int) *corev1.Pod {
	agent := agentStarters()[starter]
	agent.Name, agent.Image = "consul", consulImage
	pod := newPod(name, agent)
	pod.Annotations[contract.Prefix+"gossip-mode"] = mode
	pod.Annotations[contract.Prefix+"gossip-port"] = strconv.Itoa(port)
	return pod
}

func ownAgentTests() map[string]func(*testing.T) {
	tests := map[string]func(*testing.T){}
	port := 8310
	for _, mode := range []string{"host-port", "host-network", "pod-ip"} {
		for starter := range agentStarters() {
			port++
			port := port
			tests[mode+"_by_"+starter] = func(t *testing.T) { ownAgentJoins(t, starter, mode, port) }
		}
	}
	return tests
}

func ownAgentJoins(t *testing.T, starter, mode string, port int) {
	t.Helper()
	var pod *corev1.Pod
	var ns namespace
	var advertised string
	if mode == "pod-ip" {
		ns, pod = startRoutedPod(t, agentPod("agent", starter, mode, port), port)
		advertised = pod.Status.PodIP
	} else {
		ns = newNamespace(t, contract.InjectEnabled)
		pod = ns.start(agentPod("agent", starter, mode, port))
		advertised = pod.Status.HostIP
	}

	member := consul.awaitAgent(t, agentName(pod))
	assert.Equal(t, advertised, member.Addr)
	assert.EqualValues(t, port, member.Port)
	assert.Equal(t, mode == "host-network", pod.Spec.HostNetwork)
	consul.requireReachable(t, member, ns.logOf(pod, "consul"))
}

// startRoutedPod gives the servers a route to this one pod, as a flat network
// would: pod-ip mode is for those.
func startRoutedPod(t *testing.T, pod *corev1.Pod, port int) (namespace, *corev1.Pod) {
	t.Helper()
	change := func(k *kube, node, do, undo string) {
		harness.Must(k.On(t.Context(), node, "sh", "-ec", do))(t)
		t.Cleanup(func() { harness.Must(k.On(context.Background(), node, "sh", "-ec", undo))(t) })
	}
	noMasquerade := fmt.Sprintf("POSTROUTING -p udp --sport %d -j ACCEPT", port)
	change(clients, clients.mainNode(), "iptables -w -t nat -I "+noMasquerade, "iptables -w -t nat -D "+noMasquerade)

	ns := newNamespace(t, contract.InjectEnabled)
	pod = ns.awaitPod(ns.create(pod).Name, "given an address", func(pod *corev1.Pod) bool { return pod.Status.PodIP != "" })
	route := pod.Status.PodIP + "/32 via " + pod.Status.HostIP
	change(servers, servers.mainNode(), "ip route replace "+route, "ip route delete "+route)
	return ns, ns.awaitPod(pod.Name, "ready", isReady)
}

// The sample takes the node's name and port 8301, so it runs where the chart's agent does not.
func sampleDaemonSetJoins(t *testing.T) {
	needSpareNode(t)
	ns := createNamespace(t, metav1.ObjectMeta{Name: "own-agents"}, contract.InjectEnabled)
	ns.addServiceAccount("consul-client")
	var sample appsv1.DaemonSet
	require.NoError(t, yaml.UnmarshalStrict(harness.Must(os.ReadFile(samplePath("client-daemonset.yaml")))(t), &sample))
	sample.Spec.Template.Spec.Containers[0].Image = consulImage
	moveToSpareNode(&sample.Spec.Template.Spec)
	harness.Must(clients.AppsV1().DaemonSets(ns.name).Create(t.Context(), &sample, metav1.CreateOptions{}))(t)
	pod := ns.awaitReady("app=consul-client", 1)[0]

	member := consul.awaitAgent(t, clients.spareNode())
	assert.Equal(t, pod.Status.HostIP, member.Addr)
	consul.requireReachable(t, member, ns.logOf(pod, "consul"))
}

func twoAgentsOnOneMachineHaveDifferentIDs(t *testing.T) {
	ns := newNamespace(t, contract.InjectEnabled)
	one := consul.awaitAgent(t, agentName(ns.create(agentPod("one", "command", "host-network", 8331))))
	two := consul.awaitAgent(t, agentName(ns.create(agentPod("two", "command", "host-network", 8332))))

	require.Equal(t, one.Addr, two.Addr)
	assert.NotEqual(t, one.Tags["id"], two.Tags["id"])
}
