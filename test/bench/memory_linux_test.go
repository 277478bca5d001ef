package bench

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

// BenchmarkMemory grows a cluster to 10,000 pods and measures both long-running
// processes, with the webhook as the chart runs it. It is the worst case for
// both: every pod has a sidecar, whose host port the webhook tracks, and a token.
func BenchmarkMemory(b *testing.B) {
	const name, few, many = "shop", 100, 10000
	ctx := b.Context()
	c := &growingCluster{Install: &harness.Install{Cluster: name, Kube: harness.NewKube(b), Consul: harness.NewConsul(b, harness.ConsulOptions{})}}
	c.Values = harness.Must(c.Consul.Values(name,
		"{authMethod: {type: jwt}, client: {exposeGossipPorts: true}, sidecar: {hostPorts: {first: 10000, last: 29999}}}"))(b)

	// The webhook replaces this CA with its own.
	address := harness.Addr(harness.Must(harness.FreePort())(b))
	require.NoError(b, c.Kube.RegisterWebhook(ctx, name, "https://"+address, harness.Must(harness.NewCA("placeholder"))(b)))
	startWebhook := func() *harness.Process {
		status := harness.Addr(harness.Must(harness.FreePort())(b))
		process := harness.Start(b, "legate-webhook", "--config", c.Values, "--listen", address, "--status-listen", status,
			"--name", name, "--namespace", "default", "--kubeconfig", c.Kube.Kubeconfig)
		require.NoError(b, process.Await(ctx, "the webhook", func(ctx context.Context) error {
			_, err := harness.Get(ctx, http.DefaultClient, "http://"+status+"/readyz")
			return err
		}))
		return process
	}
	webhook := startWebhook()
	require.NoError(b, c.OptIn(ctx, name, contract.InjectSidecar, nil))
	harness.Must(c.Register(ctx))(b)

	rows := []string{"process\tpods\tresident\tof which not the program's file\tpeak\ttarget"}
	measure := func(title string, process *harness.Process, target string) {
		status := string(harness.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", process.PID())))(b))
		rows = append(rows, fmt.Sprintf("%s\t%d\t%s\t%s\t%s\t%s", title, len(c.pods),
			statusMiB(b, status, "VmRSS"), statusMiB(b, status, "RssAnon"), statusMiB(b, status, "VmHWM"), target))
	}
	for _, size := range []int{few, many} {
		c.grow(b, size+doomed)
		watcher := harness.Start(b, "server-acl-init", harness.Must(c.ServerACLInit("-watch", "-reap-grace", "20s"))(b).Args...)
		c.awaitReaping(b)
		measure("webhook, having admitted them 20 at a time", webhook, "40 MiB")
		measure("server-acl-init -watch, having swept", watcher, "")
		watcher.Kill()
	}
	webhook.Kill()
	measure("webhook, restarted", startWebhook(), "40 MiB")
	printRows("Memory. Every pod has a sidecar with a host port, and a token.", rows...)
}

// doomed pods are deleted, to see that the reaper has been through the cluster.
const doomed = 10

type growingCluster struct {
	*harness.Install
	pods []metav1.ObjectMeta
}

// grow adds pods, and logs each in with the meta that client-acl-init sends.
func (c *growingCluster) grow(b *testing.B, size int) {
	b.Helper()
	ctx, namespace := b.Context(), string(c.Cluster)
	bearer := harness.Must(c.Kube.Token(ctx, namespace, "default", c.Cluster.JWTAudience()))(b)
	transport := &http.Transport{TLSClientConfig: c.Consul.CA.TLSConfig(), MaxIdleConnsPerHost: 20}
	defer transport.CloseIdleConnections()
	client := harness.Must(api.NewClient(&api.Config{Address: c.Consul.Servers[0].URL(), HttpClient: &http.Client{Transport: transport}}))(b)

	added := make([]metav1.ObjectMeta, size-len(c.pods))
	inParallel(b, len(added), 20, func(i int) error {
		spec := harness.AppPod(namespace, fmt.Sprintf("app-%d-%d", size, i))
		pod, err := c.Kube.Client.CoreV1().Pods(namespace).Create(ctx, spec, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		if pod.Labels[contract.HostPortLabel] == "" {
			return fmt.Errorf("%s has no host port", pod.Name)
		}
		added[i] = metav1.ObjectMeta{Namespace: namespace, Name: pod.Name, UID: pod.UID}
		_, _, err = client.ACL().Login(&api.ACLLoginParams{AuthMethod: c.Cluster.JWTMethod(), BearerToken: bearer, Meta: map[string]string{
			contract.MetaPod:     namespace + "/" + pod.Name,
			contract.MetaPodUID:  string(pod.UID),
			contract.MetaAttempt: strconv.FormatInt(time.Now().UnixNano(), 10),
		}}, nil)
		return err
	})
	c.pods = append(c.pods, added...)
}

func (c *growingCluster) awaitReaping(b *testing.B) {
	b.Helper()
	for _, meta := range c.pods[:doomed] {
		require.NoError(b, c.Kube.DeletePod(b.Context(), &corev1.Pod{ObjectMeta: meta}))
	}
	c.pods = c.pods[doomed:]
	require.NoError(b, harness.Await(b.Context(), "as many tokens as pods", func(ctx context.Context) error {
		time.Sleep(2 * time.Second) // The list is large.
		tokens, err := c.Consul.Tokens(ctx, c.Cluster.JWTMethod())
		if err == nil && len(tokens) != len(c.pods) {
			err = fmt.Errorf("%d tokens for %d pods", len(tokens), len(c.pods))
		}
		return err
	}))
}

func statusMiB(b *testing.B, status, field string) string {
	b.Helper()
	match := regexp.MustCompile(field + `:\s+(\d+) kB`).FindStringSubmatch(status)
	require.NotNil(b, match, "no %s in /proc/PID/status", field)
	return fmt.Sprintf("%.1f MiB", harness.Must(strconv.ParseFloat(match[1], 64))(b)/1024)
}
