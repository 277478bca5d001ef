//go:build e2e

package e2e

import (
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

const (
	serverPod        = "consul-server"
	serverGossipPort = 9301
	serverRPCPort    = 8300
)

// Serf's states, as /v1/agent/members gives them.
const (
	memberAlive = 1
	memberLeft  = 3
)

//go:embed testdata/server.json
var serverConfig string

// consulServer is the server, with a client that holds its management token.
type consulServer struct {
	*api.Client
	ip, address, token, gossipKey string
	ca                            *harness.CA
}

// startConsul replaces any earlier run's server, so that every run begins with an empty Consul.
func startConsul(ctx context.Context) (_ *consulServer, err error) {
	c := &consulServer{token: string(uuid.NewUUID()), gossipKey: base64.StdEncoding.EncodeToString([]byte(rand.Text() + rand.Text())[:32])}
	if c.ip, err = servers.nodeIP(ctx, servers.mainNode()); err != nil {
		return nil, err
	}
	if c.address, err = servers.Address(ctx, contract.HTTPSPort); err != nil {
		return nil, err
	}
	if c.ca, err = harness.NewCA("Consul"); err != nil {
		return nil, err
	}
	if err := c.deploy(ctx); err != nil {
		return nil, err
	}
	c.Client, err = api.NewClient(&api.Config{Address: c.address, Scheme: "https", Token: c.token, TLSConfig: api.TLSConfig{CAPem: c.ca.PEM}})
	if err != nil {
		return nil, err
	}
	return c, harness.Await(ctx, "the Consul server", func(context.Context) error {
		_, _, err := c.ACL().TokenList(nil)
		return err
	})
}

func (c *consulServer) deploy(ctx context.Context) error {
	if _, err := servers.kubectl(ctx, "delete", "pod,secret", serverPod, "--ignore-not-found", "--grace-period=1"); err != nil {
		return err
	}
	if err := servers.forgetUDPFlows(ctx); err != nil {
		return err
	}
	pair, err := c.ca.Issue("server.dc1.consul", c.ip, "127.0.0.1")
	if err != nil {
		return err
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: serverPod}, StringData: map[string]string{
		"ca.crt": string(c.ca.PEM), "tls.crt": string(pair.Cert), "tls.key": string(pair.Key),
		"server.json": serverConfig,
		"secrets.json": fmt.Sprintf(`{"encrypt": %q, "acl": {"tokens": {"initial_management": %q, "agent": %[2]q}}}`,
			c.gossipKey, c.token),
	}}
	if _, err := servers.CoreV1().Secrets(metav1.NamespaceDefault).Create(ctx, secret, metav1.CreateOptions{}); err != nil {
		return err
	}
	pod := newPod(serverPod, corev1.Container{
		Name: "consul", Image: consulImage,
		Args:         []string{"agent", "-config-dir=/consul/server", "-advertise=" + c.ip},
		VolumeMounts: []corev1.VolumeMount{{Name: "config", MountPath: "/consul/server"}},
		Ports: []corev1.ContainerPort{
			{ContainerPort: contract.HTTPSPort, HostPort: contract.HTTPSPort},
			{ContainerPort: serverRPCPort, HostPort: serverRPCPort},
			{ContainerPort: serverGossipPort, HostPort: serverGossipPort},
			{ContainerPort: serverGossipPort, HostPort: serverGossipPort, Protocol: corev1.ProtocolUDP},
		},
	})
	pod.Spec.Volumes = []corev1.Volume{{Name: "config", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: serverPod}}}}
	_, err = servers.CoreV1().Pods(metav1.NamespaceDefault).Create(ctx, pod, metav1.CreateOptions{})
	return err
}

// sh runs a script in the server's pod, and so from its side of the network.
func (c *consulServer) sh(ctx context.Context, script string) (string, error) {
	return servers.kubectl(ctx, "exec", serverPod, "--", "sh", "-ec", script)
}

func (c *consulServer) member(name string, status int) (*api.AgentMember, error) {
	members, err := c.Agent().Members(false)
	if err != nil {
		return nil, err
	}
	for _, member := range members {
		if member.Name == name {
			return member, expect(member.Status == status, "member %s has serf status %d, not %d", name, member.Status, status)
		}
	}
	return nil, errors.New("there is no member " + name)
}

// awaitAgent waits until the agent gossips, and has registered itself by RPC with its token.
func (c *consulServer) awaitAgent(tb testing.TB, name string) (member *api.AgentMember) {
	tb.Helper()
	await(tb, "agent "+name, func(context.Context) (err error) {
		if member, err = c.member(name, memberAlive); err != nil {
			return err
		}
		node, _, err := c.Catalog().Node(name, nil)
		if err != nil {
			return err
		}
		// The leader registers a member with no tagged addresses; the agent adds them.
		return expect(node != nil && len(node.Node.TaggedAddresses) > 0, "the agent has not registered itself")
	})
	return member
}

func (c *consulServer) awaitLeft(tb testing.TB, name string) {
	tb.Helper()
	await(tb, name+" to leave", func(context.Context) error {
		_, err := c.member(name, memberLeft)
		return err
	})
}

// requireReachable shows that the server reaches the member's address by TCP
// and by UDP. A DNS query serves as the datagram: the agent logs that it cannot decrypt it.
func (c *consulServer) requireReachable(tb testing.TB, member *api.AgentMember, agentLog func(context.Context) (string, error)) {
	tb.Helper()
	address := net.JoinHostPort(member.Addr, strconv.Itoa(int(member.Port)))
	await(tb, "TCP and UDP to "+address, func(ctx context.Context) error {
		_, err := c.sh(ctx, fmt.Sprintf("nc -w 5 %s %d </dev/null; timeout 1 nslookup example.test. %s || true", member.Addr, member.Port, address))
		if err != nil {
			return err
		}
		log, err := agentLog(ctx)
		return errors.Join(err, expect(strings.Contains(log, "Decrypt packet failed"), "the agent logged no stray datagram"))
	})
}

// tokensOf returns the tokens that came from a pod's logins.
func (c *consulServer) tokensOf(pod *corev1.Pod) (tokens []*api.ACLTokenListEntry, err error) {
	all, _, err := c.ACL().TokenList(nil)
	for _, token := range all {
		if strings.Contains(token.Description, string(pod.UID)) {
			tokens = append(tokens, token)
		}
	}
	return tokens, err
}

func (c *consulServer) onlyTokenOf(tb testing.TB, pod *corev1.Pod) *api.ACLTokenListEntry {
	tb.Helper()
	tokens := harness.Must(c.tokensOf(pod))(tb)
	require.Len(tb, tokens, 1, "tokens of pod %s", pod.Name)
	return tokens[0]
}

func (c *consulServer) awaitReaped(tb testing.TB, pod *corev1.Pod) {
	tb.Helper()
	await(tb, "the tokens of "+pod.Name+" to be reaped", func(context.Context) error {
		tokens, err := c.tokensOf(pod)
		return errors.Join(err, expect(len(tokens) == 0, "%d remain", len(tokens)))
	})
}
