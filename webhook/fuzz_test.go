package webhook

import (
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/contract"
)

func FuzzHandler(f *testing.F) {
	small, err := os.ReadFile("../test/testdata/samples/pod-small.json")
	require.NoError(f, err)
	f.Add(reviewOf(small), false)
	for _, podYAML := range []string{agentPod, sidecarPod, "spec: {containers: [null], initContainers: [{name: client-acl-init, env: [{name: POD_UID}]}]}"} {
		f.Add(reviewOf(podJSON(f, podYAML)), true)
	}
	h := NewHandler(newOptions(f))
	f.Fuzz(func(t *testing.T, body string, sidecars bool) {
		path := contract.MutatePath
		if sidecars {
			path = contract.MutateSidecarPath
		}
		if _, response := post(t, h, path, strings.NewReader(body)); !response.Allowed {
			require.NotEqualValues(t, http.StatusInternalServerError, response.Result.Code, "a recovered panic")
		}
	})
}

// requireSettles checks that a pod is refused, or gets a patch that applies and is the last.
func requireSettles(t *testing.T, in *Injector, p *corev1.Pod) {
	t.Helper()
	original, err := json.Marshal(p)
	require.NoError(t, err)
	if first := decide(t, in, original, true); first.refusal == nil {
		second := decide(t, in, applyPatch(t, original, first.patch), true)
		require.Nil(t, second.refusal)
		require.Nil(t, second.patch)
	}
}

func FuzzAnnotations(f *testing.F) {
	for name := range annotations {
		for _, value := range []string{"app", "false", "host-port", "8311", "64Mi", "a/b"} {
			f.Add(strings.TrimPrefix(name, contract.Prefix), value)
		}
	}
	in := newInjector(f, hostPorts)
	f.Fuzz(func(t *testing.T, name, value string) {
		requireSettles(t, in, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{contract.Prefix + name: value}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app"}}},
		})
	})
}

func FuzzAgentScript(f *testing.F) {
	f.Add(`exec consul agent -node="${N}-$(hostname)" -hcl 'ports { serf_lan = 1 }' -config-dir=/consul/aclconfig "$@"`, "sh")
	f.Add("if x; then su -c 'consul agent'; fi # $$", "")
	in := newInjector(f, hostPorts)
	f.Fuzz(func(t *testing.T, script, parameters string) {
		requireSettles(t, in, &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: "c", Image: "consul", Command: []string{"sh", "-c", script}, Args: strings.Fields(parameters),
		}}}})
	})
}
