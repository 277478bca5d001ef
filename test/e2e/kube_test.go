//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/legate-k8s/legate/test/e2e/cluster"
	"github.com/legate-k8s/legate/test/harness"
)

// spareTaint keeps the spare node free for the pods that ask for it.
const spareTaint = "example.test/spare"

// kube is a cluster and a client for it.
type kube struct {
	cluster.Cluster
	*kubernetes.Clientset
}

func startKube(ctx context.Context, provider cluster.Provider, spec cluster.Spec) (*kube, error) {
	started, err := provider.Start(ctx, spec)
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.BuildConfigFromFlags("", started.Kubeconfig())
	if err != nil {
		return nil, err
	}
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	client, err := kubernetes.NewForConfig(config)
	return &kube{Cluster: started, Clientset: client}, err
}

func (k *kube) mainNode() string  { return k.Nodes()[0] }
func (k *kube) spareNode() string { return k.Nodes()[1] }

func (k *kube) kubectl(ctx context.Context, args ...string) (string, error) {
	return cluster.Run(ctx, "kubectl", append([]string{"--kubeconfig", k.Kubeconfig(), "--cache-dir", scratch}, args...)...)
}

func (k *kube) nodeIP(ctx context.Context, name string) (string, error) {
	node, err := k.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP {
			return address.Address, nil
		}
	}
	return "", fmt.Errorf("node %s has no address", name)
}

// forgetUDPFlows is the remedy that the docs give for gossip that still goes to a dead pod.
func (k *kube) forgetUDPFlows(ctx context.Context) error {
	// conntrack fails when there was nothing to delete.
	_, err := k.On(ctx, k.mainNode(), "sh", "-c", "conntrack -D -p udp 2>&1 | grep 'have been deleted'")
	return err
}

// prepareNode readies a node of the client cluster, also one that a test has stopped.
func prepareNode(ctx context.Context, node string) error {
	if err := clients.StartNode(ctx, node); err != nil {
		return err
	}
	patch := `{"spec": {"taints": []}}`
	if node == clients.spareNode() {
		patch = fmt.Sprintf(`{"spec": {"taints": [{"key": %q, "effect": "NoSchedule"}]}}`, spareTaint)
	}
	err := harness.Await(ctx, "node "+node, func(ctx context.Context) error {
		_, err := clients.CoreV1().Nodes().Patch(ctx, node, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		return err
	})
	for _, archive := range archives {
		if err == nil {
			err = clients.Load(ctx, node, archive)
		}
	}
	return err
}

// await polls until check returns nil, gently: many tests wait at once.
func await(tb testing.TB, what string, check func(context.Context) error) {
	tb.Helper()
	require.NoError(tb, harness.Await(tb.Context(), what, func(ctx context.Context) error {
		err := check(ctx)
		if err != nil {
			time.Sleep(500 * time.Millisecond)
		}
		return err
	}))
}

// expect turns a condition into the error that await wants.
func expect(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func isReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// subtests runs the tests side by side, once the caller has returned.
func subtests(t *testing.T, tests map[string]func(*testing.T)) {
	t.Helper()
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}
