package integration

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/serverlist"
	"github.com/legate-k8s/legate/test/harness"
)

// publishing is a namespace with the two Services. Nothing dials the addresses in them.
type publishing struct {
	*testing.T
	kube      *harness.Kube
	namespace string
}

func newPublishing(t *testing.T) publishing {
	p := publishing{t, otherKube(t), uniqueName("discovery")}
	require.NoError(t, p.kube.CreateNamespace(t.Context(), p.namespace, nil, nil))
	for _, name := range []string{"legate-servers", "legate-servers-gossip"} {
		service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}}
		harness.Must(p.kube.Client.CoreV1().Services(p.namespace).Create(t.Context(), service, metav1.CreateOptions{}))(t)
	}
	return p
}

func (p publishing) start(lists string) *harness.Process {
	values := filepath.Join(p.TempDir(), "values.yaml")
	require.NoError(p, os.WriteFile(values, fmt.Appendf(nil, "%s\ndiscovery: {namespace: %s, interval: 1s, rejoin: false}", lists, p.namespace), 0o600))
	return harness.Start(p, "legate", "controller", "--config", values, "--kubeconfig", p.kube.Kubeconfig,
		"--namespace", p.namespace, "--name", uniqueName("lease"))
}

func (p publishing) addresses(service string) string {
	return strings.Join(harness.Must(serverlist.Addresses(p.Context(), p.kube.Client, p.namespace, service))(p), " ")
}

func (p publishing) await(controller *harness.Process, service, want string) {
	p.Helper()
	require.NoError(p, controller.Await(p.Context(), service+" to hold "+want, func(context.Context) error {
		if got := p.addresses(service); got != want {
			return fmt.Errorf("it holds %q", got)
		}
		return nil
	}))
}

func (p publishing) awaitWarning(controller *harness.Process, reason string) {
	p.Helper()
	require.NoError(p, controller.Await(p.Context(), "the event "+reason, func(ctx context.Context) error {
		events, err := p.kube.Client.CoreV1().Events(p.namespace).List(ctx, metav1.ListOptions{FieldSelector: "type=Warning,reason=" + reason})
		if err == nil && len(events.Items) == 0 {
			err = os.ErrNotExist
		}
		return err
	}))
}

func TestControllerFollowsTheServersAndKeepsTheLastGoodList(t *testing.T) {
	t.Parallel()
	p, list := newPublishing(t), newServerList(t, "echo 192.0.2.1 192.0.2.2 2001:db8::1")
	controller := p.start(fmt.Sprintf("externalServers: {hosts: ['%s']}\nclient: {join: ['exec=echo 198.51.100.1:9301']}", list))
	p.await(controller, "legate-servers", "192.0.2.1 192.0.2.2 2001:db8::1")
	p.await(controller, "legate-servers-gossip", "198.51.100.1")
	p.awaitWarning(controller, "PortDiffers")

	list.set("echo 192.0.2.3")
	p.await(controller, "legate-servers", "192.0.2.3")
	for _, fault := range [][2]string{{"exit 1", "LookupFailed"}, {"true", "NoServersFound"}, {"echo 127.0.0.1", "NotPublished"}} {
		list.set(fault[0])
		p.awaitWarning(controller, fault[1])
		assert.Equal(t, "192.0.2.3", p.addresses("legate-servers"), fault[1])
	}

	list.set("exit 1")
	require.NoError(t, p.kube.Client.DiscoveryV1().EndpointSlices(p.namespace).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	p.await(controller, "legate-servers", "192.0.2.3")
}

func TestAFailingStringKeepsItsAnswerThroughARestartWhileTheOthersGoOn(t *testing.T) {
	t.Parallel()
	p, east, west := newPublishing(t), newServerList(t, "echo 192.0.2.1"), newServerList(t, "echo 198.51.100.1")
	both := fmt.Sprintf("externalServers: {hosts: ['%s', '%s']}", east, west)
	controller := p.start(both)
	p.await(controller, "legate-servers", "192.0.2.1 198.51.100.1")

	controller.Kill()
	east.set("echo 192.0.2.2")
	west.set("exit 1")
	controller = p.start(both)
	p.awaitWarning(controller, "LookupFailed")
	p.await(controller, "legate-servers", "192.0.2.2 198.51.100.1")

	controller.Kill()
	p.await(p.start(fmt.Sprintf("externalServers: {hosts: ['%s']}", east)), "legate-servers", "192.0.2.2")
}

func TestPodsGetTheServicesNameAndNoString(t *testing.T) {
	t.Parallel()
	values := harness.Must(sharedConsul(t).Values("shop", `
externalServers: {tlsServerName: null, hosts: ["provider=aws tag:key=a,value=b access_key_id=k secret_access_key=hunter2"]}
client: {join: ["exec=servers hunter2"]}`))(t)
	result := harness.Run(t, "legate", "inject", "--config", values, "-f", harness.Must(harness.Sample("client-daemonset.yaml"))(t))
	require.NoError(t, result.Err())
	assert.NotRegexp(t, "provider=|exec=|hunter2", result.Output)
	for _, flag := range []string{
		"-server-address=legate-servers.legate.svc", "-retry-join=legate-servers-gossip.legate.svc:8301", "-tls-server-name=" + harness.ServerName,
	} {
		assert.Contains(t, result.Stdout, flag)
	}
}

func TestControllerHasTheServerJoinAnAgentThatCannotFindIt(t *testing.T) {
	t.Parallel()
	ctx, nowhere := t.Context(), harness.Addr(harness.Must(harness.FreePort())(t))
	s := newRegisteredSite(t, harness.NewConsul(t, harness.ConsulOptions{NoAutoEncrypt: true, NoTLS: true}),
		fmt.Sprintf("{client: {join: ['%s']}, discovery: {rejoin: true, interval: 1s}}", nowhere))
	spec, _ := s.agentPod(t)
	pod := s.create(t, spec)
	require.True(t, slices.Contains(pod.Spec.InitContainers[0].Args, "-retry-join="+nowhere))
	require.NoError(t, pod.Init(ctx))
	agent := harness.Must(pod.Start("consul"))(t)
	running := harness.Must(s.Kube.Client.CoreV1().Pods(s.namespace).Get(ctx, pod.Name, metav1.GetOptions{}))(t)
	running.Status.Phase, running.Status.PodIP, running.Status.HostIP = corev1.PodRunning, pod.IP, s.Node.IP
	harness.Must(s.Kube.Client.CoreV1().Pods(s.namespace).UpdateStatus(ctx, running, metav1.UpdateOptions{}))(t)
	require.NoError(t, agent.Await(ctx, "the agent to fail to join", func(context.Context) error {
		if !strings.Contains(agent.Output(), "Join cluster failed") {
			return os.ErrNotExist
		}
		return nil
	}))

	harness.Start(t, "legate", "controller", "--config", s.Values, "--kubeconfig", s.Kube.Kubeconfig, "--namespace", s.namespace)
	client := harness.Must(pod.AgentClient(""))(t)
	require.NoError(t, agent.Await(ctx, "the agent to answer an RPC", func(context.Context) error {
		_, err := client.Status().Leader()
		return err
	}))
}
