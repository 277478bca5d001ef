//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

// suiteLabel marks the tests' namespaces, so that the next run on kept clusters can remove them.
const suiteLabel = "example.test/e2e"

// namespace is one test's place in the client cluster.
type namespace struct {
	testing.TB
	name string
}

// newNamespace makes a namespace that lasts as long as the test. mode may be empty, for no label.
func newNamespace(tb testing.TB, mode string) namespace {
	tb.Helper()
	return createNamespace(tb, metav1.ObjectMeta{GenerateName: "test-"}, mode)
}

func createNamespace(tb testing.TB, meta metav1.ObjectMeta, mode string) namespace {
	tb.Helper()
	meta.Labels = map[string]string{suiteLabel: "true"}
	if mode != "" {
		meta.Labels[contract.InjectLabel] = mode
	}
	created := harness.Must(clients.CoreV1().Namespaces().Create(tb.Context(), &corev1.Namespace{ObjectMeta: meta}, metav1.CreateOptions{}))(tb)
	ns := namespace{TB: tb, name: created.Name}
	tb.Cleanup(ns.remove)
	await(tb, "the default service account", func(ctx context.Context) error {
		_, err := clients.CoreV1().ServiceAccounts(ns.name).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
	return ns
}

// remove waits for the pods to go, so that the next test meets none of their agents.
func (ns namespace) remove() {
	ctx := context.Background()
	if ns.Failed() {
		ns.dump(ctx)
	}
	require.NoError(ns, clients.CoreV1().Namespaces().Delete(ctx, ns.name, metav1.DeleteOptions{}))
	require.NoError(ns, harness.Await(ctx, "the pods of "+ns.name+" to go", func(ctx context.Context) error {
		pods, err := ns.list(ctx, "")
		return errors.Join(err, expect(len(pods) == 0, "%d remain", len(pods)))
	}))
}

func (ns namespace) dump(ctx context.Context) {
	show := func(args ...string) {
		output, err := clients.kubectl(ctx, append(args, "-n", ns.name)...)
		ns.Logf("kubectl %v (error: %v)\n%s", args, err, output)
	}
	show("get", "pods", "-o", "wide")
	show("events", "--types", "Warning")
	pods, _ := ns.list(ctx, "")
	// The pods that are not ready tell the most.
	slices.SortStableFunc(pods, func(a, b corev1.Pod) int {
		rank := map[bool]int{true: 1}
		return rank[isReady(&a)] - rank[isReady(&b)]
	})
	for _, pod := range pods[:min(len(pods), 5)] {
		show("logs", pod.Name, "--all-containers", "--prefix", "--ignore-errors", "--tail", "25")
	}
}

func (ns namespace) label(key, value string) {
	ns.Helper()
	patch := fmt.Appendf(nil, `{"metadata": {"labels": {%q: %q}}}`, key, value)
	harness.Must(clients.CoreV1().Namespaces().Patch(ns.Context(), ns.name, types.MergePatchType, patch, metav1.PatchOptions{}))(ns)
}

func (ns namespace) addServiceAccount(name string) {
	ns.Helper()
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}
	harness.Must(clients.CoreV1().ServiceAccounts(ns.name).Create(ns.Context(), account, metav1.CreateOptions{}))(ns)
}

func (ns namespace) pods() typedcorev1.PodInterface { return clients.CoreV1().Pods(ns.name) }

func (ns namespace) list(ctx context.Context, selector string) ([]corev1.Pod, error) {
	list, err := ns.pods().List(ctx, metav1.ListOptions{LabelSelector: selector})
	return list.Items, err
}

func (ns namespace) create(pod *corev1.Pod) *corev1.Pod {
	ns.Helper()
	return harness.Must(ns.pods().Create(ns.Context(), pod, metav1.CreateOptions{}))(ns)
}

// start creates a pod and waits until it is ready.
func (ns namespace) start(pod *corev1.Pod) *corev1.Pod {
	ns.Helper()
	return ns.awaitPod(ns.create(pod).Name, "ready", isReady)
}

func (ns namespace) forceDelete(pod *corev1.Pod) {
	ns.Helper()
	require.NoError(ns, ns.pods().Delete(ns.Context(), pod.Name, *metav1.NewDeleteOptions(0)))
}

func (ns namespace) awaitPod(name, state string, reached func(*corev1.Pod) bool) (pod *corev1.Pod) {
	ns.Helper()
	await(ns, "pod "+name+" to be "+state, func(ctx context.Context) (err error) {
		if pod, err = ns.pods().Get(ctx, name, metav1.GetOptions{}); err != nil {
			return err
		}
		return expect(reached(pod), "it is %s", pod.Status.Phase)
	})
	return pod
}

// awaitReady waits until exactly count pods match the selector, all of them ready.
func (ns namespace) awaitReady(selector string, count int) (ready []*corev1.Pod) {
	ns.Helper()
	await(ns, fmt.Sprintf("%d ready pods with %q", count, selector), func(ctx context.Context) error {
		pods, err := ns.list(ctx, selector)
		ready = nil
		for i := range pods {
			if isReady(&pods[i]) {
				ready = append(ready, &pods[i])
			}
		}
		return errors.Join(err, expect(len(pods) == count && len(ready) == count, "%d of %d are ready", len(ready), len(pods)))
	})
	return ready
}

func (ns namespace) try(pod *corev1.Pod, container, script string) (string, error) {
	return clients.kubectl(ns.Context(), "exec", "-n", ns.name, pod.Name, "-c", container, "--", "sh", "-ec", script)
}

// sh runs a script that must succeed in the pod's first container.
func (ns namespace) sh(pod *corev1.Pod, script string) string {
	ns.Helper()
	return harness.Must(ns.try(pod, pod.Spec.Containers[0].Name, script))(ns)
}

func (ns namespace) logOf(pod *corev1.Pod, container string) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		log, err := ns.pods().GetLogs(pod.Name, &corev1.PodLogOptions{Container: container}).DoRaw(ctx)
		return string(log), err
	}
}

// requireWorkingToken has the container show its token to Consul with the plain CLI.
func (ns namespace) requireWorkingToken(pod *corev1.Pod, container string) {
	ns.Helper()
	self := harness.Must(ns.try(pod, container, readOwnToken))(ns)
	require.Contains(ns, self, consul.onlyTokenOf(ns, pod).AccessorID)
}
