//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

// BenchmarkTimeToReady starts one pod of each kind in turn, and reports medians
// from the request to the Ready condition. The pod with an empty init container
// shows what the kubelet charges for any init container.
func BenchmarkTimeToReady(b *testing.B) {
	install(b)
	plain := newNamespace(b, "")
	kinds := []struct {
		name  string
		ns    namespace
		init  []corev1.Container
		times []time.Duration
	}{
		{name: "bare", ns: plain},
		{name: "empty-init", ns: plain, init: []corev1.Container{shell("nothing", "true")}},
		{name: "injected", ns: newNamespace(b, contract.InjectEnabled)},
		{name: "sidecar", ns: newNamespace(b, contract.InjectSidecar)},
	}
	for round := 0; b.Loop(); round++ {
		for i, kind := range kinds {
			pod := newPod(fmt.Sprintf("%s-%d", kind.name, round))
			pod.Spec.InitContainers = kind.init
			// The kubelet looks at its containers once a second. Meet that clock at every phase.
			time.Sleep(time.Duration(round*370%1000) * time.Millisecond)
			kinds[i].times = append(kinds[i].times, timeToReady(kind.ns, pod))
		}
	}

	median := func(times []time.Duration) float64 {
		return slices.Sorted(slices.Values(times))[len(times)/2].Seconds()
	}
	bare := median(kinds[0].times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(bare, "bare-s")
	for _, kind := range kinds[1:] {
		b.ReportMetric(median(kind.times)-bare, kind.name+"-later-s")
		b.ReportMetric(median(kind.times)/bare, kind.name+"/bare")
	}
}

// timeToReady leaves the node as it found it.
func timeToReady(ns namespace, pod *corev1.Pod) time.Duration {
	ns.Helper()
	start := time.Now()
	watch := harness.Must(ns.pods().Watch(ns.Context(), metav1.ListOptions{
		ResourceVersion: ns.create(pod).ResourceVersion,
		FieldSelector:   "metadata.name=" + pod.Name,
		TimeoutSeconds:  new(int64(harness.Patience.Seconds())),
	}))(ns)
	defer watch.Stop()
	for event := range watch.ResultChan() {
		if seen, ok := event.Object.(*corev1.Pod); ok && isReady(seen) {
			elapsed := time.Since(start)
			harness.Must(clients.kubectl(ns.Context(), "delete", "pod", "-n", ns.name, pod.Name))(ns)
			return elapsed
		}
	}
	ns.Fatalf("pod %s never became ready", pod.Name)
	return 0
}
