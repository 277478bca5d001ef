package bench

import (
	"bytes"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
	"github.com/legate-k8s/legate/webhook"
)

// legateHandler is the whole handler as in production, with a CA in the patch,
// metrics on, and every log line formatted.
func legateHandler(b *testing.B) http.Handler {
	b.Helper()
	values := config.Default()
	values.ExternalServers.Hosts = []string{"consul.example.com"}
	values.Global.TLS.CACert.Value = string(harness.Must(harness.NewCA("consul"))(b).PEM)
	injector := harness.Must(webhook.New(values))(b)
	return webhook.NewHandler(webhook.HandlerOptions{
		Injector: func() *webhook.Injector { return injector },
		Log:      slog.New(slog.NewJSONHandler(io.Discard, nil)), //nolint:sloglint // DiscardHandler would skip the formatting.
		Metrics:  prometheus.NewRegistry(),
	})
}

func samplePod(b *testing.B, size string) []byte {
	b.Helper()
	return harness.Must(os.ReadFile(harness.Must(harness.Sample("pod-" + size + ".json"))(b)))(b)
}

// admissionReview wraps a pod as the API server does.
func admissionReview(b *testing.B, pod []byte) []byte {
	b.Helper()
	kind := metav1.GroupVersionKind{Version: "v1", Kind: "Pod"}
	resource := metav1.GroupVersionResource{Version: "v1", Resource: "pods"}
	return harness.Must(json.Marshal(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
		Request: &admissionv1.AdmissionRequest{
			UID:  "705ab4f5-6393-11e8-b7cc-42010a800002",
			Kind: kind, RequestKind: &kind, Resource: resource, RequestResource: &resource,
			Namespace: "shop", Operation: admissionv1.Create, DryRun: new(false),
			UserInfo: authenticationv1.UserInfo{
				Username: "system:serviceaccount:kube-system:replicaset-controller",
				Groups:   []string{"system:serviceaccounts", "system:serviceaccounts:kube-system", "system:authenticated"},
			},
			Object:  k8sruntime.RawExtension{Raw: pod},
			Options: k8sruntime.RawExtension{Raw: []byte(`{"kind":"CreateOptions","apiVersion":"meta.k8s.io/v1"}`)},
		},
	}))(b)
}

// admitting returns a call of handler, after checking that it really patches the pod.
func admitting(b *testing.B, handler http.Handler, review []byte) func() {
	b.Helper()
	request := httptest.NewRequestWithContext(b.Context(), http.MethodPost, contract.MutatePath, bytes.NewReader(review))
	request.Header.Set("Content-Type", "application/json")
	var answer bytes.Buffer
	call := func() {
		answer.Reset()
		request.Body = io.NopCloser(bytes.NewReader(review))
		recorder := httptest.NewRecorder()
		recorder.Body = &answer
		handler.ServeHTTP(recorder, request)
	}
	call()
	var got admissionv1.AdmissionReview
	require.NoError(b, json.Unmarshal(answer.Bytes(), &got))
	require.True(b, got.Response.Allowed, "%v", got.Response.Result)
	require.Contains(b, string(got.Response.Patch), contract.InitContainer)
	return call
}

// callCost is the median for one call.
type callCost struct {
	time          time.Duration
	bytes, allocs uint64
}

// interleave runs the calls in turn, round after round, so that whatever else
// the machine does falls on all alike. On one core each pays for its own garbage.
func interleave(rounds int, calls ...func()) []callCost {
	const turn = 25 * time.Millisecond
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))

	samples := make([][]callCost, len(calls))
	for range rounds {
		for i, call := range calls {
			var before, after runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&before)
			start, n := time.Now(), uint64(0)
			for ; time.Since(start) < turn; n++ {
				call()
			}
			took := time.Since(start) / time.Duration(n) //nolint:gosec // A small count.
			runtime.ReadMemStats(&after)
			samples[i] = append(samples[i], callCost{took, (after.TotalAlloc - before.TotalAlloc) / n, (after.Mallocs - before.Mallocs) / n})
		}
	}
	medians := make([]callCost, len(calls))
	for i, costs := range samples {
		slices.SortFunc(costs, func(a, b callCost) int { return int(a.time - b.time) })
		medians[i] = costs[len(costs)/2]
	}
	return medians
}
