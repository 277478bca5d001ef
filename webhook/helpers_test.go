package webhook

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
)

// newInjector takes values that go on top of a server's address and CA.
func newInjector(tb testing.TB, valuesYAML string) *Injector {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "values.yaml")
	require.NoError(tb, os.WriteFile(path, []byte(valuesYAML), 0o600))
	values, err := config.Load(path)
	require.NoError(tb, err)
	if values.ExternalServers.Hosts == nil {
		values.ExternalServers.Hosts = []string{"consul.test"}
	}
	values.Global.TLS.CACert.File = "../test/testdata/ca.pem"
	injector, err := New(values)
	require.NoError(tb, err)
	return injector
}

const firstHostPort = 22000

func decide(t require.TestingT, in *Injector, podJSON []byte, sidecars bool) verdict {
	var p pod
	require.NoError(t, decode(podJSON, &p))
	next := int32(firstHostPort - 1)
	return in.mutate(&p, placement{namespace: "shop", sidecars: sidecars, hostPort: func() (int32, error) {
		next++
		return next, nil
	}}, nil)
}

func applyPatch(t require.TestingT, document, patch []byte) []byte {
	if patch == nil {
		return document
	}
	operations, err := jsonpatch.DecodePatch(patch)
	require.NoError(t, err)
	patched, err := operations.Apply(document)
	require.NoError(t, err)
	return patched
}

func podJSON(tb testing.TB, podYAML string) []byte {
	tb.Helper()
	data, err := yaml.YAMLToJSON([]byte(podYAML))
	require.NoError(tb, err)
	return data
}

// injectedPod is a pod after its patch.
type injectedPod struct {
	corev1.Pod
	verdict verdict
	t       *testing.T
}

// inject requires that the pod is admitted, and that a second pass adds nothing.
func inject(t *testing.T, valuesYAML, podYAML string) *injectedPod {
	t.Helper()
	in, original := newInjector(t, valuesYAML), podJSON(t, podYAML)
	result := &injectedPod{verdict: decide(t, in, original, false), t: t}
	require.Nil(t, result.verdict.refusal)
	patched := applyPatch(t, original, result.verdict.patch)
	require.NoError(t, json.Unmarshal(patched, &result.Pod))

	again := decide(t, in, patched, false)
	require.Nil(t, again.refusal)
	require.Empty(t, string(again.patch), "the second pass")
	return result
}

// settings parses the init container's arguments as client-acl-init does.
func (p *injectedPod) settings() contract.Init {
	p.t.Helper()
	require.NotEmpty(p.t, p.Spec.InitContainers)
	require.Equal(p.t, contract.InitContainer, p.Spec.InitContainers[0].Name)
	var settings contract.Init
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	settings.Bind(flags)
	require.NoError(p.t, flags.Parse(p.Spec.InitContainers[0].Args))
	return settings
}

func variables(c corev1.Container) map[string]string {
	values := map[string]string{}
	for _, v := range c.Env {
		values[v.Name] = v.Value
	}
	return values
}

func mounts(c corev1.Container) map[string]string {
	volumes := map[string]string{}
	for _, m := range c.VolumeMounts {
		volumes[m.MountPath] = m.Name
	}
	return volumes
}

const (
	hostPorts = "client: {exposeGossipPorts: true}"

	appPod     = "spec: {containers: [{name: app, image: app}]}"
	agentPod   = "spec: {containers: [{name: consul, image: hashicorp/consul, args: [agent]}]}"
	sidecarPod = "metadata: {labels: {legate.consul/inject: sidecar}}\n" + appPod
)

func annotated(annotations, podYAML string) string {
	return "metadata: {annotations: {" + annotations + "}}\n" + podYAML
}
