package webhook

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/legate-k8s/legate/internal/contract"
)

type portFunc func(dryRun bool) (int32, error)

func (f portFunc) Next(_ context.Context, dryRun bool) (int32, error) { return f(dryRun) }

func newOptions(tb testing.TB) HandlerOptions {
	tb.Helper()
	in := newInjector(tb, hostPorts)
	return HandlerOptions{
		Injector: func() *Injector { return in },
		Ports:    portFunc(func(bool) (int32, error) { return firstHostPort, nil }),
		Log:      slog.New(slog.DiscardHandler),
	}
}

func reviewOf(pod []byte) string {
	return `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"u1","kind":{"group":"","kind":"Pod"},` +
		`"namespace":"shop","operation":"CREATE","dryRun":false,"object":` + string(pod) + `}}`
}

// post requires that the answer is a valid review, whatever was sent.
func post(t *testing.T, h http.Handler, path string, body io.Reader) (int, *admissionv1.AdmissionResponse) {
	t.Helper()
	recorder := httptest.NewRecorder()
	h.ServeHTTP(recorder, httptest.NewRequestWithContext(t.Context(), http.MethodPost, path, body))
	var answer admissionv1.AdmissionReview
	decoder := json.NewDecoder(recorder.Body)
	decoder.DisallowUnknownFields()
	require.NoError(t, decoder.Decode(&answer))
	require.Equal(t, "admission.k8s.io/v1 AdmissionReview", answer.APIVersion+" "+answer.Kind)
	response := answer.Response
	require.NotNil(t, response)
	require.Equal(t, response.Patch != nil, response.PatchType != nil)
	require.True(t, response.Patch == nil || response.Allowed && json.Valid(response.Patch))
	require.True(t, response.Allowed || response.Result.Message != "")
	return recorder.Code, response
}

func TestRouteChoosesTheModeAndBothAreLoggedAndCounted(t *testing.T) {
	var log bytes.Buffer
	registry, options := prometheus.NewRegistry(), newOptions(t)
	options.Log, options.Metrics = slog.New(slog.NewTextHandler(&log, nil)), registry
	h, body := NewHandler(options), reviewOf(podJSON(t, "metadata: {generateName: web-}\n"+appPod))

	for path, hasSidecar := range map[string]bool{contract.MutatePath: false, contract.MutateSidecarPath: true} {
		code, response := post(t, h, path, strings.NewReader(body))
		assert.Equal(t, http.StatusOK, code)
		assert.EqualValues(t, "u1", response.UID)
		assert.Equal(t, hasSidecar, bytes.Contains(response.Patch, []byte(`"`+contract.SidecarContainer+`"`)))
	}
	assert.Contains(t, log.String(), "outcome=injected reason=workload namespace=shop generateName=web-")
	require.NoError(t, testutil.GatherAndCompare(registry, strings.NewReader(`
# HELP legate_admissions_total Admission requests, by what became of them and why.
# TYPE legate_admissions_total counter
legate_admissions_total{outcome="error",reason="internal"} 0
legate_admissions_total{outcome="error",reason="no-host-port"} 0
legate_admissions_total{outcome="injected",reason="sidecar"} 1
legate_admissions_total{outcome="injected",reason="workload"} 1
`), "legate_admissions_total"))
}

func TestOnlyNewPodsOutsideKubeSystemArePatched(t *testing.T) {
	h, body := NewHandler(newOptions(t)), reviewOf(podJSON(t, appPod))
	for from, to := range map[string]string{"CREATE": "UPDATE", `"Pod"`: `"Service"`, "shop": "kube-system"} {
		_, response := post(t, h, contract.MutatePath, strings.NewReader(strings.Replace(body, from, to, 1)))
		assert.True(t, response.Allowed, to)
		assert.Nil(t, response.Patch, to)
	}
}

func TestBadRequestsAreRefusedAndServingGoesOn(t *testing.T) {
	h, good := NewHandler(newOptions(t)), reviewOf(podJSON(t, appPod))
	for says, body := range map[string]string{
		"not valid JSON":                 good[:len(good)/2],
		"apiVersion and kind":            "{}",
		"request.uid":                    strings.Replace(good, "u1", "", 1),
		"request.object is missing":      reviewOf([]byte("null")),
		"the document: it must be an ob": "[]",
		"request.object.spec.containers[0].env[0].value: it must be text": reviewOf([]byte(`{"spec":{"containers":[{"env":[{"value":1}]}]}}`)),
		"request.object.spec.containers: it must be a list":               reviewOf([]byte(`{"spec":{"containers":{}}}`)),
		"max depth":                 reviewOf([]byte(`{"x":` + strings.Repeat("[", 1<<20))),
		"limit of 7 MiB":            good + strings.Repeat(" ", maxBody),
		"limit is 10000 containers": reviewOf([]byte(`{"spec":{"containers":[` + strings.Repeat("{},", maxContainers) + `{}]}}`)),
		"over 1000000 values":       reviewOf([]byte(`{"spec":{"volumes":[` + strings.Repeat("{},", maxValues) + `{}]}}`)),
	} {
		// Wrapped, the reader's length is unknown, as in a chunked request.
		for _, reader := range []io.Reader{strings.NewReader(body), io.MultiReader(strings.NewReader(body))} {
			_, response := post(t, h, contract.MutatePath, reader)
			require.False(t, response.Allowed, says)
			assert.Contains(t, response.Result.Message, says)
		}
	}
	_, response := post(t, h, contract.MutatePath, strings.NewReader(good+strings.Repeat(" ", maxBody-len(good))))
	assert.True(t, response.Allowed, "a request of exactly the limit")
}

func TestStalledRequestIsCutOffWhileOthersAreServed(t *testing.T) {
	t.Parallel()
	h := NewHandler(newOptions(t))
	server := httptest.NewServer(h)
	defer server.Close()
	var stalled []net.Conn
	for range maxLarge + 1 {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", server.Listener.Addr().String())
		require.NoError(t, err)
		defer func() { _ = conn.Close() }()
		_, err = fmt.Fprintf(conn, "POST /mutate HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%s", maxBody, strings.Repeat(" ", smallBody))
		require.NoError(t, err)
		stalled = append(stalled, conn)
	}
	_, response := post(t, h, contract.MutatePath, strings.NewReader(reviewOf(podJSON(t, appPod))))
	assert.True(t, response.Allowed)
	for _, conn := range stalled {
		status, err := bufio.NewReader(conn).ReadString('\n')
		require.NoError(t, err)
		assert.Contains(t, status, "408")
	}
}

func TestFailuresFailClosed(t *testing.T) {
	body := strings.Replace(reviewOf(podJSON(t, sidecarPod)), `"dryRun":false`, `"dryRun":true`, 1)
	for says, ports := range map[string]portFunc{
		"dry run: true":         func(dryRun bool) (int32, error) { return 0, fmt.Errorf("dry run: %t", dryRun) },
		"see the webhook's log": func(bool) (int32, error) { panic(errors.ErrUnsupported) },
	} {
		options := newOptions(t)
		options.Ports = ports
		_, response := post(t, NewHandler(options), contract.MutatePath, strings.NewReader(body))
		require.False(t, response.Allowed)
		assert.EqualValues(t, http.StatusInternalServerError, response.Result.Code)
		assert.Contains(t, response.Result.Message, says)
	}
}
