//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

// requireUDPAnswers shows that the node agent answers the server's probes by
// UDP. Only such an answer moves the server's network coordinate, so no other agent may be alive.
func requireUDPAnswers(t *testing.T) {
	t.Helper()
	coordinate := func() string { return fmt.Sprint(harness.Must(consul.Agent().Self())(t)["Coord"]) }
	await(t, "the other agents to go", func(context.Context) error {
		members, err := consul.Agent().Members(false)
		for _, member := range members {
			expected := member.Name == clients.mainNode() || member.Name == serverPod
			err = errors.Join(err, expect(expected || member.Status != memberAlive, "%s is alive", member.Name))
		}
		return err
	})
	before := coordinate()
	await(t, "the answer to a UDP probe", func(context.Context) error {
		harness.Must(consul.member(clients.mainNode(), memberAlive))(t)
		return expect(coordinate() != before, "there was none")
	})
}

func nodeAgentAnswersUDPForAMinute(t *testing.T) {
	pod := nodeAgentPod(t)
	member := consul.awaitAgent(t, clients.mainNode())
	assert.Equal(t, pod.Status.HostIP, member.Addr)
	assert.EqualValues(t, contract.GossipPort, member.Port)
	_, err := consul.sh(t.Context(), fmt.Sprintf("nc -w 2 %s %d </dev/null", pod.Status.PodIP, member.Port))
	require.ErrorContains(t, err, "exit code 1", "the server must have no route to the pod's own address")

	for end := time.Now().Add(time.Minute); time.Now().Before(end); {
		requireUDPAnswers(t)
	}
}

// awaitSuccessor waits for the next node agent, and for Consul to list it in place of old.
func awaitSuccessor(t *testing.T, old *corev1.Pod) *api.AgentMember {
	t.Helper()
	await(t, "a new, healthy node agent", func(context.Context) error {
		pod := nodeAgentPod(t)
		nodes, _, nodesErr := consul.Catalog().Nodes(&api.QueryOptions{NodeMeta: map[string]string{"pod-name": pod.Name}})
		checks, _, checksErr := consul.Health().Node(clients.mainNode(), nil)
		return errors.Join(nodesErr, checksErr,
			expect(pod.UID != old.UID, "it is still the old pod"),
			expect(len(nodes) == 1, "it has not registered itself"),
			expect(len(checks) > 0 && checks.AggregatedStatus() == api.HealthPassing, "its checks are not passing"))
	})
	return consul.awaitAgent(t, clients.mainNode())
}

// When the agent spoke before the server did, the node tracks their gossip as a
// masqueraded flow to the server's port. Unless the successor has that flow
// removed, the server's probes keep it alive, and go to the old pod for good.
func restartedNodeAgentStillAnswersUDP(t *testing.T) {
	old := nodeAgentPod(t)
	consul.awaitAgent(t, clients.mainNode())
	// The server's datagrams are held back, so that the agent speaks first.
	hold := func(verb string) {
		harness.Must(clients.On(context.Background(), clients.mainNode(), "iptables", "-w", "-t", "mangle", verb, "PREROUTING",
			"-p", "udp", "-s", consul.ip, "-m", "conntrack", "--ctstate", "NEW", "-j", "DROP"))(t)
	}
	func() {
		hold("-I")
		defer hold("-D")
		require.NoError(t, clients.forgetUDPFlows(t.Context()))
		await(t, "a flow from the agent to the server", func(ctx context.Context) error {
			flows, err := clients.On(ctx, clients.mainNode(), "conntrack", "-L", "-p", "udp", "--src", old.Status.PodIP, "--dst", consul.ip)
			return errors.Join(err, expect(strings.Contains(flows, "ASSURED"), "there are these: %s", flows))
		})
	}()

	require.NoError(t, release(t).pods().Delete(t.Context(), old.Name, metav1.DeleteOptions{}))
	awaitSuccessor(t, old)
	requireUDPAnswers(t)
}

func forceDeletedNodeAgentRejoinsUnderItsID(t *testing.T) {
	old := nodeAgentPod(t)
	id := consul.awaitAgent(t, clients.mainNode()).Tags["id"]

	// With no chance to leave, the old member is still listed when its successor arrives.
	signal(t, old, "container", "SIGSTOP")
	release(t).forceDelete(old)
	assert.Equal(t, id, awaitSuccessor(t, old).Tags["id"])

	// The old pod held the host port for a while beside the new one, so a flow to it may remain.
	require.NoError(t, clients.forgetUDPFlows(t.Context()))
	requireUDPAnswers(t)
}
