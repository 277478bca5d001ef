package bench

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

// BenchmarkPodCreation times pod creations as a client sees them, in interleaved
// rounds. An injected pod costs the API server more whoever injects it: it
// applies the patch, calls again after its own plugins, and stores a larger pod.
// The webhook that replays legate's patch separates that from legate's own time.
func BenchmarkPodCreation(b *testing.B) {
	const pods, rounds, concurrency = 1000, 10, 20
	ctx, kube := b.Context(), harness.NewKube(b)
	install := harness.NewInstall(b, kube, harness.NewConsul(b, harness.ConsulOptions{}), "legate")
	pod := typicalPod(b)

	variants := []struct {
		namespace, title string
		injects          bool
		times            []time.Duration
	}{
		{namespace: "none", title: "none"},
		{namespace: "idle", title: "does nothing"},
		{namespace: "replay", title: "replays legate's patch", injects: true},
		{namespace: "legate", title: "legate", injects: true},
	}
	idleCalls := serveCanned(b, kube, "idle", nil)
	serveCanned(b, kube, "replay", patchFor(b, install.Webhook, pod))
	for _, variant := range variants {
		labels := map[string]string{contract.InjectLabel: contract.InjectEnabled, harness.WebhookLabel: variant.namespace}
		require.NoError(b, kube.CreateNamespace(ctx, variant.namespace, labels, nil))
		require.NoError(b, kube.EnsureServiceAccount(ctx, variant.namespace, pod.Spec.ServiceAccountName))
	}
	create := func(ctx context.Context, namespace string, injects bool) error {
		stored, err := kube.Client.CoreV1().Pods(namespace).Create(ctx, pod.DeepCopy(), metav1.CreateOptions{})
		if err == nil && (len(stored.Spec.InitContainers) > len(pod.Spec.InitContainers)) != injects {
			err = errors.New("the wrong webhook answered in " + namespace)
		}
		return err
	}
	for _, variant := range variants {
		require.NoError(b, harness.Await(ctx, "the webhooks", func(ctx context.Context) error { return create(ctx, variant.namespace, variant.injects) }))
		inParallel(b, 2*concurrency, concurrency, func(int) error { return create(ctx, variant.namespace, variant.injects) })
	}

	for round := range rounds {
		for turn := range variants {
			variant := &variants[(round+turn)%len(variants)]
			times := make([]time.Duration, pods/rounds)
			inParallel(b, len(times), concurrency, func(i int) error {
				start := time.Now()
				err := create(ctx, variant.namespace, variant.injects)
				times[i] = time.Since(start)
				return err
			})
			variant.times = append(variant.times, times...)
		}
	}
	require.GreaterOrEqual(b, idleCalls.Load(), int64(pods))

	rows := []string{"webhook\tp50\tp99\tp50 added\tp99 added"}
	idle := variants[1].times
	for _, variant := range variants {
		p50, p99 := percentileMS(variant.times, 50), percentileMS(variant.times, 99)
		rows = append(rows, fmt.Sprintf("%s\t%.1f ms\t%.1f ms\t%+.1f ms\t%+.1f ms", variant.title, p50, p99, p50-percentileMS(idle, 50), p99-percentileMS(idle, 99)))
	}
	printRows(fmt.Sprintf("%d typical pods through kube-apiserver, %d at a time. Added is over the webhook that does nothing.", pods, concurrency), rows...)
}

func percentileMS(times []time.Duration, percent int) float64 {
	return slices.Sorted(slices.Values(times))[len(times)*percent/100-1].Seconds() * 1000
}

func typicalPod(b *testing.B) *corev1.Pod {
	b.Helper()
	pod := new(corev1.Pod)
	require.NoError(b, json.Unmarshal(harness.Must(os.ReadFile(harness.Must(harness.Sample("pod-typical.json"))(b)))(b), pod))
	pod.Namespace, pod.Name, pod.GenerateName = "", "", "typical-"
	return pod
}

// patchFor asks legate once.
func patchFor(b *testing.B, webhook *harness.Webhook, pod *corev1.Pod) []byte {
	b.Helper()
	review := admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
		Request: &admissionv1.AdmissionRequest{
			UID: "1", Namespace: "replay", Operation: admissionv1.Create,
			Kind: metav1.GroupVersionKind{Version: "v1", Kind: "Pod"}, Resource: metav1.GroupVersionResource{Version: "v1", Resource: "pods"},
		},
	}
	review.Request.Object.Object = pod
	body := bytes.NewReader(harness.Must(json.Marshal(review))(b))
	request := harness.Must(http.NewRequestWithContext(b.Context(), http.MethodPost, webhook.URL+contract.MutatePath, body))(b)
	request.Header.Set("Content-Type", "application/json")
	response, err := webhook.Client.Do(request)
	require.NoError(b, err)
	defer response.Body.Close()
	require.NoError(b, json.NewDecoder(response.Body).Decode(&review))
	require.NotEmpty(b, review.Response.Patch)
	return review.Response.Patch
}

// serveCanned registers a webhook that answers with a fixed patch, or with none.
// It does not even parse the review, so that nothing could be quicker.
func serveCanned(b *testing.B, kube *harness.Kube, name string, patch []byte) (calls *atomic.Int64) {
	b.Helper()
	calls = new(atomic.Int64)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		body, _ := io.ReadAll(r.Body)
		_, uid, _ := bytes.Cut(body, []byte(`"uid":"`))
		uid, _, _ = bytes.Cut(uid, []byte(`"`))
		response := &admissionv1.AdmissionResponse{UID: types.UID(uid), Allowed: true}
		if patch != nil && !bytes.Contains(body, []byte(contract.InitContainer)) {
			response.Patch, response.PatchType = patch, new(admissionv1.PatchTypeJSONPatch)
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{
			TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"}, Response: response,
		})
	}))
	ca := harness.Must(harness.NewCA(name))(b)
	pair := harness.Must(ca.Issue(harness.Loopback))(b)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{harness.Must(tls.X509KeyPair(pair.Cert, pair.Key))(b)}}
	server.StartTLS()
	b.Cleanup(server.Close)
	require.NoError(b, kube.RegisterWebhook(b.Context(), name, server.URL, ca))
	return calls
}
