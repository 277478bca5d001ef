package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"
)

// markFirstContainer stands in for the webhook, which has tests of its own.
func markFirstContainer(pod []byte, namespace, _ string) ([]byte, []string, error) {
	if bytes.Contains(pod, []byte("refuse-me")) {
		return nil, nil, errors.New("refused")
	}
	patch := `[{"op":"add","path":"/spec/containers/0/args/-","value":"on"},{"op":"add","path":"/spec/marked","value":"` + namespace + `"}]`
	return []byte(patch), nil, nil
}

func run(format, input string) (string, error) {
	var out bytes.Buffer
	err := Inject(&out, []string{"-"}, Options{
		Patch: markFirstContainer, Namespace: "fallback", Format: format, Stdin: strings.NewReader(input), Warnings: io.Discard,
	})
	return out.String(), err
}

const (
	spec = "spec: {containers: [{args: []}]}"
	pod  = "{apiVersion: v1, kind: Pod, " + spec + "}"
)

func TestEveryWorkloadKindIsPatched(t *testing.T) {
	documents := []string{
		pod,
		"{apiVersion: v1, kind: PodTemplate, template: {" + spec + "}}",
		"{apiVersion: batch/v1, kind: CronJob, spec: {jobTemplate: {spec: {template: {" + spec + "}}}}}",
		"{apiVersion: v1, kind: List, items: [{kind: List, items: [" + pod + "]}]}",
		"{apiVersion: v1, kind: PodList, items: [{" + spec + "}]}",
	}
	for _, kind := range []string{"v1 ReplicationController", "apps/v1 Deployment", "apps/v1 ReplicaSet", "apps/v1 StatefulSet", "apps/v1 DaemonSet", "batch/v1 Job"} {
		version, name, _ := strings.Cut(kind, " ")
		documents = append(documents, "{apiVersion: "+version+", kind: "+name+", spec: {template: {"+spec+"}}}")
	}
	for _, format := range []string{"yaml", "JSON"} {
		out, err := run(format, strings.Join(documents, "\n---\n"))
		require.NoError(t, err)
		assert.Equal(t, len(documents), strings.Count(out, "fallback"))
	}
}

func TestOtherDocumentsPassThrough(t *testing.T) {
	const others = `# Source: chart/templates/job.yaml
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
spec:
  size: 12345678901234567890 # kept
  mode: 0755
---
kind: ConfigMap
data:
  script: |
    ---
    echo "yes"
`
	out, err := run("yaml", "\ufeff---\r\n---\r\n"+strings.ReplaceAll(others, "\n", "\r\n")+"---\r\n")
	require.NoError(t, err)
	assert.Equal(t, others, out)
}

func TestContainersThatShareAnAnchorArePatchedApart(t *testing.T) {
	out, err := run("json", "{apiVersion: v1, kind: Pod, metadata: {namespace: shop}, spec: {containers: [&a {args: [x]}, {<<: *a, name: b}]}}")
	require.NoError(t, err)
	assert.JSONEq(t, `{"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "shop"},
		"spec": {"marked": "shop", "containers": [{"args": ["x", "on"]}, {"args": ["x"], "name": "b"}]}}`, out)
}

func TestJSONTextKeepsItsMeaningInYAML(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	require.NoError(t, flag.Set("rapid.checks", "1000"))
	tricky := rapid.SampledFrom([]string{"on", "N", "~", "1:30", "0x1F", "1e3", "1_000", "2026-01-01", "<<", "\n a", "a\n", "\ta\n", "", "#", "😀"})
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.OneOf(tricky, rapid.StringMatching(`[ \t\na:#'"|-]{0,6}`), rapid.StringMatching(`\PC{0,8}`))
		input, err := json.Marshal(map[string]map[string]string{"data": {"k" + text.Draw(t, "key"): text.Draw(t, "value")}})
		require.NoError(t, err)
		out, err := run("yaml", string(input))
		require.NoError(t, err)
		back, err := yaml.YAMLToJSON([]byte(out))
		require.NoError(t, err)
		require.JSONEq(t, string(input), string(back))
	})
}

func TestBadManifestIsNamedAndNothingIsWritten(t *testing.T) {
	bomb := []string{"a: &a [x,x,x,x,x,x,x,x,x]"}
	for c := 'b'; c < 'n'; c++ {
		bomb = append(bomb, string(c)+": &"+string(c)+" ["+strings.Repeat("*"+string(c-1)+",", 9)+"x]")
	}
	for input, says := range map[string]string{
		"kind: [": "standard input: yaml: line",
		"{apiVersion: apps/v1, kind: Deploymnt, spec: {}}": "apps/v1 has no such kind",
		"just text":                   "standard input:3: this is not a Kubernetes object",
		"{" + spec + "}":              "kind is missing",
		"{apiVersion: v1, kind: pod}": "write it as kind: Pod, apiVersion: v1",
		"{kind: Deployment}":          "apiVersion: apps/v1",
		"{apiVersion: batch/v1, kind: Job, metadata: {name: j}}":              "Job j: spec.template is missing",
		"{apiVersion: batch/v1, kind: Job, spec: {template: {a: refuse-me}}}": "in spec.template: refused",
		"{apiVersion: v1, kind: Pod, spec: {}, spec: {}}":                     "spec is given twice",
		"{" + strings.Join(bomb, ", ") + "}":                                  "excessive aliasing",
	} {
		out, err := run("yaml", pod+"\n---\n"+input)
		require.ErrorContains(t, err, says)
		assert.Empty(t, out)
	}
}

func TestEmptyInputIsAFailure(t *testing.T) {
	_, err := run("yaml", "# nothing\n---\n")
	require.ErrorContains(t, err, "standard input has no documents")
}

func FuzzInject(f *testing.F) {
	f.Add(pod)
	f.Add(`{"apiVersion":"v1","kind":"List","items":[{"kind":"Pod","spec":{"containers":[null]}}]} {}`)
	f.Add("a: &a {b: *a}")
	f.Fuzz(func(t *testing.T, input string) {
		if out, err := run("json", input); err == nil {
			require.True(t, json.Valid([]byte(out)))
		} else {
			require.Empty(t, out)
		}
	})
}
