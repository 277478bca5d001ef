package chart

import (
	"encoding/base64"
	"encoding/json"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	psapi "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/legate-k8s/legate/test/harness"
)

func TestTheRenderIsTheSameEveryTime(t *testing.T) {
	t.Parallel()
	for name, variant := range variants {
		assert.Equal(t, render(t, sample(t), variant).text, render(t, sample(t), variant).text, name) //nolint:testifylint // Two runs of Helm.
	}
	// Without a cluster, lookup gives the same nothing each time.
	for _, file := range harness.Must(filepath.Glob(chartFile(t, "templates/*")))(t) {
		assert.NotRegexp(t, `\blookup\b`, read(t, file), file)
	}
	for _, hook := range get[admissionv1.MutatingWebhookConfiguration](render(t, minimal), "MutatingWebhookConfiguration", "webhook").Webhooks {
		assert.Empty(t, hook.ClientConfig.CABundle)
	}
}

func TestHelmLintPasses(t *testing.T) {
	require.NoError(t, helm(t, []string{"lint", "--strict", chartFile(t, "")}, sample(t)).Err())
}

func TestSwitchesChooseWhatIsInstalled(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		values, kind, name string
		want               bool
	}{
		{``, "DaemonSet", "legate-client", false},
		{`client: {enabled: "-"}`, "DaemonSet", "legate-client", true},
		{`{client: {enabled: "-"}, global: {enabled: false}}`, "DaemonSet", "legate-client", false},
		{`global: {enabled: false}`, "Deployment", "legate-webhook", true},
		{`serverACLInit: {enabled: false}`, "Deployment", "legate-server-acl-init", false},
		{`serverACLInit: {enabled: false}`, "ClusterRoleBinding", "legate-server-acl-init", true},
		{`global: {acls: {manageSystemACLs: false}}`, "ServiceAccount", "legate-server-acl-init", false},
		{variants["no TLS or ACLs"], "Deployment", "legate-server-acl-init", true},
		{variants["no TLS or ACLs"], "ClusterRole", "consul-legate-reviewer", false},
	} {
		assert.Equal(t, c.want, render(t, minimal, c.values).find(c.kind, c.name) != nil, "%s %s with %s", c.kind, c.name, c.values)
	}
}

func TestAnInlineCredentialIsOnlyInASecretThatTheWebhookDoesNotMount(t *testing.T) {
	const token, key = "inline-token", "inline-gossip-key"
	m := render(t, sample(t), `global: {acls: {bootstrapToken: {value: `+token+`}}, gossipEncryption: {value: `+key+`}, tls: {caCert: {value: PEM}}}`)
	assert.Equal(t, map[string][]byte{"token": []byte(token), "gossip-key": []byte(key), "ca": []byte("PEM")}, get[corev1.Secret](m, "Secret", "credentials").Data)
	for _, secret := range []string{token, key} {
		assert.NotContains(t, m.text, secret)
		assert.Len(t, regexp.MustCompile(base64.StdEncoding.EncodeToString([]byte(secret))).FindAllString(m.text, -1), 1)
	}
	var mounted []string
	for _, source := range get[appsv1.Deployment](m, "Deployment", "webhook").Spec.Template.Spec.Volumes[0].Projected.Sources[1:] {
		for _, item := range source.Secret.Items {
			mounted = append(mounted, item.Key)
		}
	}
	assert.Equal(t, []string{"ca"}, mounted)
}

func TestTheDeploymentsMeetTheRestrictedLevel(t *testing.T) {
	m := render(t, sample(t), `expose: {enabled: true}`)
	evaluator := harness.Must(policy.NewEvaluator(policy.DefaultChecks(), nil))(t)
	for _, component := range []string{"webhook", "server-acl-init", "controller"} {
		pod := get[appsv1.Deployment](m, "Deployment", component).Spec.Template
		result := policy.AggregateCheckResults(evaluator.EvaluatePod(
			psapi.LevelVersion{Level: psapi.LevelRestricted, Version: psapi.LatestVersion()}, &pod.ObjectMeta, &pod.Spec))
		assert.True(t, result.Allowed, "%s: %s", component, result.ForbiddenDetail())
	}
}

func TestWithCertManagerTheWebhookServesItsSecretAndMayNotTouchTheBundle(t *testing.T) {
	m := render(t, minimal, `webhook: {tls: {certManager: {enabled: true}}}`)
	field := func(kind, name string, path ...string) string {
		require.NotNil(t, m.find(kind, name), "no %s %s", kind, name)
		value, _, err := unstructured.NestedString(m.find(kind, name).Object, path...)
		require.NoError(t, err)
		return value
	}
	const name = release + "-webhook"
	pod := get[appsv1.Deployment](m, "Deployment", "webhook").Spec.Template.Spec
	assert.Contains(t, pod.Containers[0].Args, "--cert-dir="+pod.Containers[0].VolumeMounts[1].MountPath)
	assert.Equal(t, field("Certificate", name, "spec", "secretName"), pod.Volumes[1].Secret.SecretName)
	assert.Equal(t, namespace+"/"+name, field("MutatingWebhookConfiguration", name, "metadata", "annotations", "cert-manager.io/inject-ca-from"))
	issuer := field("Certificate", name, "spec", "issuerRef", "name")
	assert.Equal(t, field("Certificate", name+"-root", "spec", "secretName"), field("Issuer", issuer, "spec", "ca", "secretName"))
	assert.Len(t, get[rbacv1.ClusterRole](m, "ClusterRole", "webhook").Rules, 1)
}

// alertMetrics lists the metrics that the rendered alerts read.
func alertMetrics(t *testing.T) []string {
	m := render(t, minimal, `monitoring: {podMonitor: {enabled: true}, alerts: {enabled: true}}`)
	require.NotNil(t, m.find("PodMonitor", release))
	rules := string(harness.Must(json.Marshal(m.find("PrometheusRule", release)))(t))
	require.Contains(t, rules, `{namespace=\"`+namespace)
	return regexp.MustCompile(`legate_\w+`).FindAllString(rules, -1)
}
