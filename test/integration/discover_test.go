package integration

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/test/harness"
)

func runDiscover(t *testing.T, args ...string) harness.Result {
	t.Helper()
	return harness.Run(t, "legate", append([]string{"discover"}, args...)...)
}

func TestDiscoverFindsTheReadyPodsOfAnotherCluster(t *testing.T) {
	t.Parallel()
	kube, namespace := otherKube(t), uniqueName("servers")
	require.NoError(t, kube.CreateNamespace(t.Context(), namespace, nil, nil))
	for i, server := range []struct {
		env, port string
		phase     corev1.PodPhase
		ready     corev1.ConditionStatus
	}{
		{"prod", "", corev1.PodRunning, corev1.ConditionTrue},
		{"prod", "serflan", corev1.PodRunning, corev1.ConditionTrue},
		{"dev", "7301", corev1.PodRunning, corev1.ConditionTrue},
		{"prod", "no-such-port", corev1.PodRunning, corev1.ConditionTrue},
		{"prod", "", corev1.PodRunning, corev1.ConditionFalse},
		{"prod", "", corev1.PodPending, corev1.ConditionTrue},
	} {
		pod := harness.AppPod(namespace, fmt.Sprint("consul-", i))
		pod.Labels = map[string]string{"app": "consul", "env": server.env}
		pod.Annotations = map[string]string{"consul.hashicorp.com/auto-join-port": server.port}
		pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{Name: "serflan", ContainerPort: 8301, HostPort: 9301}}
		pod = harness.Must(kube.Client.CoreV1().Pods(namespace).Create(t.Context(), pod, metav1.CreateOptions{}))(t)
		pod.Status.Phase, pod.Status.PodIP, pod.Status.HostIP = server.phase, fmt.Sprint("192.0.2.", i+1), fmt.Sprint("198.51.100.", i+1)
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: server.ready}}
		harness.Must(kube.Client.CoreV1().Pods(namespace).UpdateStatus(t.Context(), pod, metav1.UpdateOptions{}))(t)
	}
	consul := "provider=k8s label_selector=app=consul namespace=" + namespace
	admin := consul + " kubeconfig=" + kube.Kubeconfig

	assert.Equal(t, "192.0.2.1 192.0.2.2 192.0.2.3\n", runDiscover(t, admin).Stdout)
	assert.Equal(t, "192.0.2.1 192.0.2.2:8301 192.0.2.3:7301\n", runDiscover(t, "--ports", admin).Stdout)
	assert.Equal(t, "198.51.100.1:8302 198.51.100.2:9301\n", runDiscover(t, "--port=8302", admin, "label=env=prod", "host_network=true").Stdout)
	assert.JSONEq(t, `{"provider": "k8s", "servers": [{"address": "192.0.2.3", "port": 7301, "name": "consul-2"}]}`,
		runDiscover(t, "-o", "json", admin+" field_selector=metadata.name=consul-2").Stdout)

	for text, want := range map[string]struct {
		code int
		says string
	}{
		consul + " kubeconfig=" + harness.Must(kube.KubeconfigFor(t.Context(), namespace, "default"))(t): {1, "is forbidden"},
		consul + " kubeconfig=" + os.DevNull: {1, "no cluster is named"},
		admin + " labels=env=qa":             {2, "the nearest is label"},
		admin + " label=env=qa":              {3, "no server matches"},
	} {
		result := runDiscover(t, text)
		assert.Equal(t, want.code, result.ExitCode, text)
		assert.Contains(t, result.Output, want.says)
		assert.Empty(t, result.Stdout)
	}
}

func TestDiscoverSuitsAnExecCaller(t *testing.T) {
	t.Parallel()
	legate := harness.Must(harness.Binary("legate"))(t)
	assert.Equal(t, "192.0.2.1 2001:db8::1\n", runDiscover(t, "exec="+legate+" discover exec=echo [2001:db8::1]:1 192.0.2.1:1 192.0.2.1:2").Stdout)
}

// serverList is a program whose answer a test changes.
type serverList struct {
	t    *testing.T
	path string
}

func newServerList(t *testing.T, script string) serverList {
	list := serverList{t, filepath.Join(t.TempDir(), "servers")}
	list.set(script)
	return list
}

func (l serverList) String() string { return "exec=sh " + l.path }

func (l serverList) set(script string) {
	require.NoError(l.t, os.WriteFile(l.path+".new", []byte(script), 0o600))
	require.NoError(l.t, os.Rename(l.path+".new", l.path))
}

func TestRejoinBringsAStrandedAgentBack(t *testing.T) {
	t.Parallel()
	const recoveryToken = "0c8b6b0e-5a3c-4f5e-9a57-2f0f1b6f7d11"
	ctx := t.Context()
	startServer := func() *harness.Consul {
		return harness.NewConsul(t, harness.ConsulOptions{
			NoTLS: true, NoAutoEncrypt: true, NoGossipEncryption: true, HCL: "node_name = " + strconv.Quote(uniqueName("server")),
		})
	}
	first, second, third := startServer(), startServer(), startServer()
	gossip := func(c *harness.Consul) string { return harness.Addr(c.Servers[0].SerfPort) }

	port := harness.Must(harness.FreePort())(t)
	agent := harness.Must(harness.Command{Path: harness.Must(harness.Program("consul"))(t), Args: []string{
		"agent", "-node=vm", "-data-dir=" + t.TempDir(), "-bind=" + harness.Loopback, "-retry-join=" + gossip(first),
		"-hcl", fmt.Sprintf(`disable_update_check = true, ports { http = %d, serf_lan = %d, dns = -1 }
			acl { enabled = true, default_policy = "deny", tokens { agent_recovery = %q } }`, port, harness.Must(harness.FreePort())(t), recoveryToken),
	}}.Start())(t)
	t.Cleanup(agent.Kill)
	client := harness.Must(api.NewClient(&api.Config{Address: harness.Addr(port)}))(t)
	// Only that server knows its own management token.
	writeThrough := func(c *harness.Consul) func(context.Context) error {
		return func(ctx context.Context) error {
			_, err := client.KV().Put(&api.KVPair{Key: "back"}, (&api.WriteOptions{Token: c.Token}).WithContext(ctx))
			return err
		}
	}
	require.NoError(t, agent.Await(ctx, "the agent to join", writeThrough(first)))

	list := newServerList(t, "exit 9")
	rejoin := func(token string, flags ...string) harness.Command {
		command := harness.Must(harness.Legate("legate", append([]string{"discover", "--rejoin", "--interval=200ms", list.String()}, flags...)...))(t)
		command.Env = []string{"CONSUL_HTTP_ADDR=" + harness.Addr(port), "CONSUL_HTTP_TOKEN=" + token}
		return command
	}
	require.NoError(t, harness.Must(rejoin(recoveryToken, "--once").Run(ctx))(t).Err(), "an agent that is well needs no lookup")

	first.Servers[0].Kill()
	list.set("echo " + gossip(second))
	refused := harness.Must(rejoin(second.Token, "--once").Run(ctx))(t)
	assert.Equal(t, 1, refused.ExitCode)
	assert.Contains(t, refused.Output, "acl.tokens.agent_recovery")
	require.NoError(t, harness.Must(rejoin(recoveryToken, "--once").Run(ctx))(t).Err())
	assert.Equal(t, harness.Must(second.Client.Status().Leader())(t), harness.Must(client.Status().Leader())(t))

	watcher := harness.Must(rejoin(recoveryToken).Start())(t)
	t.Cleanup(watcher.Kill)
	list.set("echo " + gossip(second) + " " + gossip(third))
	second.Servers[0].Kill()
	require.NoError(t, watcher.Await(ctx, "a write through the agent", writeThrough(third)))
}
