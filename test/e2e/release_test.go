//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/e2e/cluster"
	"github.com/legate-k8s/legate/test/harness"
)

const (
	releaseName      = "legate"
	releaseNamespace = "legate"
	webhookName      = releaseName + "-webhook"
	// clusterName is the sample's global.name.
	clusterName contract.Cluster = "consul-cluster-2"
	reapGrace                    = 5 * time.Second
)

// installed is the release's own arguments to Helm, or nil when there is no release.
var installed []string

func samplePath(name string) string { return filepath.Join(root, "test", "testdata", "samples", name) }

func helm(ctx context.Context, args ...string) error {
	_, err := cluster.Run(ctx, "helm", append(args, "--kubeconfig", clients.Kubeconfig(), "--namespace", releaseNamespace, "--timeout", "4m")...)
	return err
}

// install leaves the sample values installed, with these further arguments. A
// release that differs is removed first, and one that does not is kept.
func install(tb testing.TB, extra ...string) {
	tb.Helper()
	tb.Cleanup(func() {
		if tb.Failed() {
			release(tb).dump(context.Background())
			log, err := servers.kubectl(context.Background(), "logs", serverPod, "--tail", "40")
			tb.Logf("the server's log (error: %v)\n%s", err, log)
		}
	})
	args := append([]string{
		"--values", samplePath("values-serverless.yaml"), "--values", filepath.Join("testdata", "values.yaml"),
		"--set", "global.image=" + consulImage,
		"--set", fmt.Sprintf("externalServers.hosts={%s},client.join={%[1]s:%d}", consul.ip, serverGossipPort),
		"--set", "serverACLInit.reaper.gracePeriod=" + reapGrace.String(),
	}, extra...)
	if strings.Join(args, " ") == strings.Join(installed, " ") {
		return
	}
	require.NoError(tb, uninstall(tb.Context()))
	putSecret(tb, "consul", map[string]string{"ca.crt": string(consul.ca.PEM), "token": consul.token, "gossip-key": consul.gossipKey})
	require.NoError(tb, helm(tb.Context(), append([]string{"install", releaseName, chartPath(), "--wait"}, args...)...))
	installed = args
}

// upgrade changes the release in place, and waits for the rollout.
func upgrade(tb testing.TB, extra ...string) {
	tb.Helper()
	require.NoError(tb, helm(tb.Context(), append(append([]string{"upgrade", releaseName, chartPath(), "--wait"}, installed...), extra...)...))
}

func uninstall(ctx context.Context) error {
	installed = nil
	return helm(ctx, "uninstall", releaseName, "--ignore-not-found", "--wait", "--cascade", "foreground")
}

func chartPath() string { return filepath.Join(root, "charts", "legate") }

// removeLeftovers empties a cluster that an earlier run kept.
func removeLeftovers(ctx context.Context) error {
	_, err := clients.kubectl(ctx, "delete", "namespaces", "--selector", suiteLabel)
	if err = errors.Join(err, uninstall(ctx)); err != nil {
		return err
	}
	_, err = clients.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: releaseNamespace}}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		_, err = clients.kubectl(ctx, "delete", "secrets", "--all", "--namespace", releaseNamespace)
	}
	return err
}

func putSecret(tb testing.TB, name string, data map[string]string) {
	tb.Helper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: data}
	secrets := clients.CoreV1().Secrets(releaseNamespace)
	_, err := secrets.Update(tb.Context(), secret, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = secrets.Create(tb.Context(), secret, metav1.CreateOptions{})
	}
	require.NoError(tb, err)
}

func release(tb testing.TB) namespace {
	tb.Helper()
	return namespace{TB: tb, name: releaseNamespace}
}

func component(name string) string { return "app.kubernetes.io/component=" + name }

// webhookPods waits for both replicas.
func webhookPods(tb testing.TB) []*corev1.Pod {
	tb.Helper()
	return release(tb).awaitReady(component("webhook"), 2)
}

// nodeAgentPod waits for the main node's agent, which is named for its node.
func nodeAgentPod(tb testing.TB) *corev1.Pod {
	tb.Helper()
	return release(tb).awaitReady(component("client"), 1)[0]
}

// needSpareNode brings the spare node back, if a test has stopped it.
func needSpareNode(tb testing.TB) {
	tb.Helper()
	_, err := clients.CoreV1().Nodes().Get(tb.Context(), clients.spareNode(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		err = prepareNode(tb.Context(), clients.spareNode())
	}
	require.NoError(tb, err)
}

// signal goes around the kubelet, to the pod's running containers of one kind: sandbox or container.
func signal(tb testing.TB, pod *corev1.Pod, kind, name string) {
	tb.Helper()
	const script = `for id in $(ctr -n k8s.io containers list -q "$1"); do ctr -n k8s.io tasks kill --signal "$2" "$id" && sent=yes; done; [ "$sent" ]`
	filter := fmt.Sprintf(`labels."io.kubernetes.pod.uid"==%s,labels."io.cri-containerd.kind"==%s`, pod.UID, kind)
	harness.Must(clients.On(tb.Context(), pod.Spec.NodeName, "sh", "-c", script, "sh", filter, name))(tb)
}
