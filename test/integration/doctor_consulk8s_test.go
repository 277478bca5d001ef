package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/doctor"
	"github.com/legate-k8s/legate/test/harness"
)

// doctorMeetsConsulK8s has the real Helm install workloads shaped like consul-k8s's, and gives doctor no flag.
func doctorMeetsConsulK8s(t *testing.T, kube *harness.Kube, consul *harness.Consul) {
	ctx, acl, server := t.Context(), consul.Client.ACL(), consul.Servers[0]
	require.NoError(t, kube.CreateNamespace(ctx, "consul", nil, nil))
	for name, data := range map[string]map[string]string{
		"their-ca": {"root.pem": string(consul.CA.PEM)}, "their-gossip": {"key": consul.GossipKey}, "their-token": {"root": consul.Token},
	} {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: data}
		harness.Must(kube.Client.CoreV1().Secrets("consul").Create(ctx, secret, metav1.CreateOptions{}))(t)
	}
	doctorApply(t, kube, `{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": "legacy-reviewer"},
		"roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}, "subjects": [{"kind": "ServiceAccount", "namespace": "consul", "name": "default"}]}`)
	const method = "legacy-k8s-component-auth-method"
	setHost := func(host string) {
		_, _, err := acl.AuthMethodCreate(&api.ACLAuthMethod{Name: method, Type: "kubernetes", Config: map[string]any{
			"Host": host, "CACert": string(kube.CA.PEM), "ServiceAccountJWT": harness.Must(kube.Token(ctx, "consul", "default"))(t),
		}}, nil)
		require.NoError(t, err)
	}
	setHost("https://kubernetes.default.svc")
	_, _, err := acl.BindingRuleCreate(&api.ACLBindingRule{
		AuthMethod: method, Selector: `serviceaccount.name=="legacy-client"`, BindType: api.BindingRuleBindTypeService, BindName: "client",
	}, nil)
	require.NoError(t, err)

	install := func(t *testing.T, port int, versions ...string) {
		t.Helper()
		chart := t.TempDir()
		files := map[string]string{"Chart.yaml": "{apiVersion: v2, name: consul, version: 0.49.0}"}
		fill := strings.NewReplacer("@HOST@", harness.Loopback, "@PORT@", strconv.Itoa(port), "@JOIN@", harness.Addr(server.SerfPort))
		for _, version := range versions {
			files["templates/"+version+".yaml"] = fill.Replace(doctorFile(t, "test", "testdata", "consul-k8s", version+".yaml"))
		}
		require.NoError(t, os.Mkdir(filepath.Join(chart, "templates"), 0o700))
		for name, content := range files {
			require.NoError(t, os.WriteFile(filepath.Join(chart, name), []byte(content), 0o600))
		}
		doctorTool(t, "", "helm", "upgrade", "--install", "legacy", chart, "--namespace", "consul", "--kubeconfig", kube.Kubeconfig, "--disable-openapi-validation",
			"--set", "externalServers.enabled=true,global.acls.bootstrapToken.secretName=their-token,global.acls.bootstrapToken.secretKey=root")
	}
	requireNamed := func(t *testing.T) diagnosis {
		t.Helper()
		d := runDoctor(t, kube.Kubeconfig)
		assert.Equal(t, "auth-method: in-cluster-host", d.firstCause(), d.raw)
		assert.Contains(t, d.raw, method+" has the Host https://kubernetes.default.svc")
		assert.Contains(t, d.raw, "this cluster's API server is at "+kube.URL)
		return d
	}

	t.Run("0.49", func(t *testing.T) {
		install(t, server.Port, "0.49")
		assert.Subset(t, requireNamed(t).hops(doctor.OK), []string{"consul-tls", "consul-token", "gossip-key", "gossip-udp", "rpc"})
	})
	t.Run("CuredByTheFix", func(t *testing.T) {
		setHost(kube.URL)
		defer setHost("https://kubernetes.default.svc")
		d := runDoctor(t, kube.Kubeconfig)
		assert.Equal(t, doctor.OK, d.Status, d.raw)
		assert.Subset(t, d.hops(doctor.OK), []string{"login", "binding-rules", "tokens"})
		assert.Empty(t, harness.Must(consul.Tokens(ctx, method))(t))
	})
	t.Run("WithNoRouteToConsul", func(t *testing.T) {
		install(t, harness.Must(harness.FreePort())(t), "0.49")
		d := runDoctor(t, kube.Kubeconfig)
		assert.Equal(t, []string{"consul-address", "auth-method"}, d.hops(doctor.Failed), d.raw)
		assert.Contains(t, d.raw, "registered https://kubernetes.default.svc")
	})
	t.Run("1.x", func(t *testing.T) {
		install(t, server.Port, "1.x")
		assert.Contains(t, requireNamed(t).hops(doctor.Unused), "gossip-udp")
	})
	t.Run("BesideALookalikeOfLegate", func(t *testing.T) {
		lookalike := &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: "x", Labels: map[string]string{"app.kubernetes.io/name": "legate", "app.kubernetes.io/component": "config"}},
			Data:       map[string]string{"values.yaml": fmt.Sprintf("externalServers: {hosts: [%q]}", server.Addr())},
		}
		configMaps := kube.Client.CoreV1().ConfigMaps("default")
		harness.Must(configMaps.Create(ctx, lookalike, metav1.CreateOptions{}))(t)
		result := harness.Run(t, "legate", "doctor", "--kubeconfig", kube.Kubeconfig)
		assert.Contains(t, result.Output, "namespaces consul, default: choose one with --namespace")
		require.NoError(t, configMaps.Delete(ctx, "x", metav1.DeleteOptions{}))
	})
	require.NoError(t, kube.Client.AppsV1().Deployments("consul").Delete(ctx, "legacy-connect-injector", metav1.DeleteOptions{}))
}
