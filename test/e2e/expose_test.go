//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/legate-k8s/legate/test/harness"
)

// Each subtest has a release and a datacenter of its own in the servers' cluster.
// What is outside runs on the other cluster's node, which has no route to these pods.
func TestExposedServers(t *testing.T) {
	for _, archive := range archives[1:] {
		require.NoError(t, servers.Load(t.Context(), servers.mainNode(), archive))
	}
	routeBalancers(t)
	subtests(t, map[string]func(*testing.T){
		"AgentAndSecondDatacenterOutlastEveryPod": agentAndSecondDatacenterOutlastEveryPod,
		"ByNodePorts":                        exposedByNodePorts,
		"ByHostPortsFromAShell":              exposedByHostPortsFromAShell,
		"ForTheWANAlone":                     exposedForTheWANAlone,
		"WithoutUDPEveryProbeFallsBackToTCP": withoutUDPEveryProbeFallsBackToTCP,
	})
}

func agentAndSecondDatacenterOutlastEveryPod(t *testing.T) {
	dc := expose(t, "balanced", "type=LoadBalancer", 3, nil)
	var lan, wan []string
	for i := range 3 {
		ip := dc.assignBalancer(i, 10+i)
		lan, wan = append(lan, ip+":8301"), append(wan, ip+":8302")
	}
	agent := dc.startOutside("agent", 7100, "-datacenter=balanced", "-retry-join="+lan[0])
	second := dc.startOutside("server", 7110, "-datacenter=second", "-server", "-bootstrap", "-retry-join-wan="+wan[0])
	settled := func(value string) {
		agent.awaitAlive("", lan...)
		agent.awaitWrite("balanced", value)
		second.awaitAlive("-wan", wan...)
		second.awaitWrite("balanced", value)
	}
	settled("before")

	for i := range 3 {
		dc.replace(i)
		settled(fmt.Sprint("after-", i))
		dc.awaitVoters(3)
	}
	await(t, "the servers to read from the second datacenter", func(ctx context.Context) error {
		_, err := dc.sh(ctx, 2, "consul kv put -datacenter=second from balanced")
		return err
	})
	require.Equal(t, "balanced", harness.Must(second.sh("consul kv get from"))(t))
	agent.requireNeverFailed()
}

func exposedByNodePorts(t *testing.T) {
	dc := expose(t, "ported", "type=NodePort,pool=lan", 2, nil)
	lan := []string{consul.ip + ":30031", consul.ip + ":30034"}
	agent := dc.startOutside("agent", 7120, "-datacenter=ported", "-retry-join="+lan[1])
	agent.awaitAlive("", lan...)
	agent.awaitWrite("ported", "value")
	dc.awaitVoters(2)
}

// The server starts as consul-k8s's does, and never loads legate's config.
func exposedByHostPortsFromAShell(t *testing.T) {
	dc := expose(t, "hosted", "type=HostPort,ports.server=7300,ports.serfLAN=7301,ports.serfWAN=7302", 1, func(c *corev1.Container) {
		flags := strings.Join(c.Args[1:], " ") + ` -advertise="${ADVERTISE_IP}" -server-port=7300 -serf-lan-port=7301 -serf-wan-port=7302`
		c.Command, c.Args = []string{"/bin/sh", "-ec", "exec consul agent " + flags}, nil
		c.Env = append(c.Env, downward("ADVERTISE_IP", "status.podIP"))
	})
	agent := dc.startOutside("agent", 7130, "-datacenter=hosted", "-retry-join="+consul.ip+":7301")
	agent.awaitAlive("", consul.ip+":7301")
	agent.awaitWrite("hosted", "value")
}

func exposedForTheWANAlone(t *testing.T) {
	dc := expose(t, "distant", "pool=wan,service.externalTrafficPolicy=Local", 1, nil)
	wan := dc.assignBalancer(0, 20) + ":8302"
	second := dc.startOutside("server", 7140, "-datacenter=second", "-server", "-bootstrap", "-retry-join-wan="+wan)
	second.awaitAlive("-wan", wan)
	second.awaitWrite("distant", "value")
	require.Contains(t, harness.Must(dc.sh(t.Context(), 0, "consul members"))(t), dc.awaitPod(0, "").Status.PodIP+":8301")
}

func withoutUDPEveryProbeFallsBackToTCP(t *testing.T) {
	dc := expose(t, "narrow", "pool=lan,service.udp=false", 1, nil)
	lan := dc.assignBalancer(0, 30) + ":8301"
	agent := dc.startOutside("agent", 7150, "-datacenter=narrow", "-retry-join="+lan)
	agent.awaitWrite("narrow", "value")
	await(t, "ten warnings", func(ctx context.Context) error {
		log, err := agent.logOf(agent.pod, "consul")(ctx)
		count := strings.Count(log, tcpFallback)
		return errors.Join(err, expect(count >= 10, "there are %d", count))
	})
	agent.awaitAlive("", lan)
}
