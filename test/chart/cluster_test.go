package chart

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/test/harness"
)

// cluster is a real API server with stand-ins for two things that it lacks: a
// kubelet for the Deployments, and the routing behind the webhook's Service.
type cluster struct {
	*harness.Kube

	mu sync.Mutex
	// endpoints are the webhook's ready replicas, which take turns.
	endpoints []*replica
	turn      int
}

// replica is a Deployment's pod, as a process with its service account's rights.
type replica struct {
	*harness.Process
	address, status string
}

// startCluster has the API server send its calls to Services through a proxy of ours.
func startCluster(t *testing.T) *cluster {
	// A test's own directory is too long a name for a socket.
	dir := harness.Must(os.MkdirTemp("", "legate-"))(t) //nolint:usetesting // See above.
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "proxy")
	listener := harness.Must(new(net.ListenConfig).Listen(t.Context(), "unix", socket))(t)
	t.Cleanup(func() { _ = listener.Close() })
	c := &cluster{}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go c.forward(t.Context(), conn)
		}
	}()
	c.Kube = harness.NewKube(t, "--egress-selector-config-file="+write(t, "egress.yaml", fmt.Sprintf(`
apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
  - {name: cluster, connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: %q}}}}`, socket)))
	require.NoError(t, c.CreateNamespace(t.Context(), namespace, nil, nil))
	return c
}

func (c *cluster) forward(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	if _, err := http.ReadRequest(bufio.NewReader(conn)); err != nil {
		return
	}
	c.mu.Lock()
	c.turn++
	endpoints, turn := c.endpoints, c.turn
	c.mu.Unlock()
	if len(endpoints) == 0 {
		return
	}
	backend, err := new(net.Dialer).DialContext(ctx, "tcp", endpoints[turn%len(endpoints)].address)
	if err != nil {
		return
	}
	defer backend.Close()
	_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(backend, conn)
		_ = backend.Close()
	}()
	_, _ = io.Copy(conn, backend)
}

func (c *cluster) route(endpoints ...*replica) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endpoints = endpoints
}

func (c *cluster) helm(t *testing.T, verb string, values ...string) {
	args := []string{verb, release, chartFile(t, ""), "--kubeconfig", c.Kubeconfig}
	if verb == "uninstall" {
		args = []string{verb, release, "--kubeconfig", c.Kubeconfig}
	}
	require.NoError(t, helm(t, args, values...).Err())
}

// start runs a stored Deployment's command, with its config volume. The flags come last, and so win.
func (c *cluster) start(t *testing.T, component string, flags ...string) *harness.Process {
	deployment := harness.Must(c.Client.AppsV1().Deployments(namespace).Get(t.Context(), release+"-"+component, metav1.GetOptions{}))(t)
	pod, container := deployment.Spec.Template.Spec, deployment.Spec.Template.Spec.Containers[0]
	dir := c.project(t, pod.Volumes[0].Projected)
	args := container.Command[1:]
	for _, arg := range container.Args {
		args = append(args, strings.Replace(arg, container.VolumeMounts[0].MountPath, dir, 1))
	}
	args = append(args, "--kubeconfig="+harness.Must(c.KubeconfigFor(t.Context(), namespace, pod.ServiceAccountName))(t))
	return harness.Start(t, filepath.Base(container.Command[0]), append(args, flags...)...)
}

func (c *cluster) project(t *testing.T, volume *corev1.ProjectedVolumeSource) string {
	stored := harness.Must(c.Client.CoreV1().ConfigMaps(namespace).Get(t.Context(), volume.Sources[0].ConfigMap.Name, metav1.GetOptions{}))(t)
	dir := filepath.Dir(write(t, "values.yaml", stored.Data["values.yaml"]))
	for _, source := range volume.Sources[1:] {
		item := source.Secret.Items[0]
		require.NoError(t, os.WriteFile(filepath.Join(dir, item.Path), c.secret(t, source.Secret.Name).Data[item.Key], 0o600))
	}
	return dir
}

func (c *cluster) secret(t *testing.T, name string) *corev1.Secret {
	return harness.Must(c.Client.CoreV1().Secrets(namespace).Get(t.Context(), name, metav1.GetOptions{}))(t)
}

func freeAddress(t *testing.T) string { return harness.Addr(harness.Must(harness.FreePort())(t)) }

func (c *cluster) startWebhook(t *testing.T) *replica {
	r := &replica{address: freeAddress(t), status: freeAddress(t)}
	r.Process = c.start(t, "webhook", "--listen="+r.address, "--status-listen="+r.status)
	return r
}

func (r *replica) get(ctx context.Context, path string) (string, error) {
	body, err := harness.Get(ctx, http.DefaultClient, "http://"+r.status+path)
	return string(body), err
}

func (r *replica) awaitReady(t *testing.T) {
	require.NoError(t, r.Await(t.Context(), "readiness", func(ctx context.Context) error {
		_, err := r.get(ctx, "/readyz")
		return err
	}))
}
