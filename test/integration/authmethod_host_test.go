package integration

import (
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/legate-k8s/legate/test/harness"
)

func closedPort(t *testing.T) string {
	t.Helper()
	return "https://" + harness.Addr(harness.Must(harness.FreePort())(t))
}

// silentPort takes connections and never answers, as a firewall that drops packets.
func silentPort(t *testing.T) string {
	t.Helper()
	listener := harness.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", harness.Addr(0)))(t)
	t.Cleanup(func() { _ = listener.Close() })
	return "https://" + listener.Addr().String()
}

// consulK8sMethod registers the method as consul-k8s does, with the Host and credentials of any cluster.
func (r *registrar) consulK8sMethod(name string, at *harness.Kube) {
	r.t.Helper()
	donor := newRegistrarOn(r.t, at, r.consul)
	donor.run()
	config := donor.method(donor.cluster.KubernetesMethod()).Config
	acl := r.consul.Client.ACL()
	answer(acl.AuthMethodCreate(&api.ACLAuthMethod{Name: name, Type: "kubernetes", Description: "Kubernetes Auth Method", Config: config}, nil))(r.t)
	policy := answer(acl.PolicyCreate(&api.ACLPolicy{Name: uniqueName("client-policy"), Rules: `node_prefix "" { policy = "write" }`}, nil))(r.t)
	answer(acl.RoleCreate(&api.ACLRole{Name: r.cluster.ClientRole(), Policies: []*api.ACLRolePolicyLink{{ID: policy.ID}}}, nil))(r.t)
	answer(acl.BindingRuleCreate(&api.ACLBindingRule{
		AuthMethod: name, Selector: `serviceaccount.name=="consul-client"`, BindType: api.BindingRuleBindTypeRole, BindName: r.cluster.ClientRole(),
	}, nil))(r.t)
}

const adopting = `authMethod: {adopt: true}`

func TestMethodThatAsksTheServersClusterFailsUntilTheHostIsFound(t *testing.T) {
	r := newRegistrar(t)
	shop := r.optIn(uniqueName("shop"), nil)
	r.consulK8sMethod(r.cluster.KubernetesMethod(), otherKube(t))
	_, err := r.login(shop, "consul-client")
	require.ErrorContains(t, err, "lookup failed", "the other cluster cannot know this one's tokens")

	assert.Contains(t, r.refused(), "authMethod.adopt")
	assert.Contains(t, r.with(adopting).run(), r.kube.URL)
	assert.True(t, r.writesService(harness.Must(r.login(shop, "web"))(t), "web-"+shop))

	// consul-k8s's rule gave the client role to that name in any namespace.
	_, err = r.login(r.unlabelled(uniqueName("outside")), "consul-client")
	require.ErrorContains(t, err, "Permission denied")
	assert.Equal(t, "update role "+r.cluster.ClientRole()+"\n", r.run(), "without adopt, the role loses consul-k8s's policy")
	assert.Equal(t, unchanged, r.run(), "once adopted, the objects are this cluster's")
}

func TestWrongHostIsRefusedAndTheWorkingMethodStays(t *testing.T) {
	r, other := newRegistrar(t), otherKube(t)
	shop := r.optIn(uniqueName("shop"), nil)
	r.run()
	othersCA := `authMethod: {caCert: {value: "` + strings.ReplaceAll(string(other.CA.PEM), "\n", `\n`) + `"}}`

	for _, wrong := range []struct{ host, overlay, cause string }{
		{other.URL, "", "unknown authority"},
		{other.URL, othersCA, "rejected the reviewer's token"},
		{r.kube.URL, othersCA, "authMethod.caCert"},
		{"https://kubernetes.default.svc", "", "the cluster that Consul itself runs in"},
		{closedPort(t), "", "connection refused"},
	} {
		output := r.with(wrong.overlay).refused("-auth-method-host", wrong.host)
		assert.Contains(t, output, wrong.host)
		assert.Contains(t, output, wrong.cause)
	}
	output := r.refused("-auth-method-host", silentPort(t), "-proof-timeout", "1s")
	assert.Contains(t, output, "no answer within 1s")
	assert.Contains(t, output, "authMethod.type: jwt")

	harness.Must(r.login(shop, "web"))(t)
}

func TestEachSourceOfTheHostIsTriedInTurn(t *testing.T) {
	t.Parallel()
	kube := harness.NewKube(t)
	r, ctx := newRegistrarOn(t, kube, sharedConsul(t)), t.Context()
	byName := strings.Replace(kube.URL, harness.Loopback, "localhost", 1)
	found := func(source, host string) {
		t.Helper()
		assert.Contains(t, r.run(), host+" (from "+source+"), proved")
		r.run("-remove")
	}

	require.NoError(t, kube.PublishClusterInfo(ctx, byName))
	found("cluster-info", byName)

	dead := closedPort(t)
	require.NoError(t, kube.PublishClusterInfo(ctx, dead))
	found("the kubeconfig", kube.URL)

	proxyConfig := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "kube-proxy"}, Data: map[string]string{
		"kubeconfig": "clusters: [{name: default, cluster: {server: '" + byName + "'}}]",
	}}
	harness.Must(kube.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Create(ctx, proxyConfig, metav1.CreateOptions{}))(t)
	found("kube-proxy's ConfigMap", byName)

	// From here the kubeconfig names a kubectl proxy, which is of no use to Consul.
	proxyConfig.Data = map[string]string{"kubeconfig.conf": "clusters: [{name: default, cluster: {server: 'https://127.96.0.1:443'}}]"}
	harness.Must(kube.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Update(ctx, proxyConfig, metav1.UpdateOptions{}))(t)
	proxy := httputil.NewSingleHostReverseProxy(harness.Must(url.Parse(kube.URL))(t))
	proxy.Transport = adminTransport(t, kube)
	front := httptest.NewServer(proxy)
	defer front.Close()
	r.kubeconfig = kubeconfigAt(t, kube, front.URL)
	assert.Contains(t, r.refused(), "authMethod.caCert", "nothing says what the cluster's CA is")
	r.publishRootCA(kube.CA.PEM)
	found("GET /api", kube.URL)

	port := int32(netip.MustParseAddrPort(strings.TrimPrefix(kube.URL, "https://")).Port())
	harness.Must(kube.Client.DiscoveryV1().EndpointSlices("default").Create(ctx, &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{Name: "kubernetes"}, AddressType: discoveryv1.AddressTypeFQDN,
		Endpoints: []discoveryv1.Endpoint{{Addresses: []string{"kubernetes.default.svc"}}}, Ports: []discoveryv1.EndpointPort{{Port: &port}},
	}, metav1.CreateOptions{}))(t)
	r.publishRootCA(sharedConsul(t).CA.PEM)
	output := r.refused()
	for _, line := range []string{
		dead + " (from cluster-info): Consul got no answer",
		"https://127.96.0.1 (from kube-proxy's ConfigMap): not tried",
		front.URL + " (from the kubeconfig): not tried",
		kube.URL + " (from GET /api): the certificate there",
		"(from the kubernetes EndpointSlice): not tried",
	} {
		assert.Contains(t, output, line)
	}
}

func (r *registrar) publishRootCA(pem []byte) {
	r.t.Helper()
	configMaps := r.kube.Client.CoreV1().ConfigMaps("default")
	root := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "kube-root-ca.crt"}, Data: map[string]string{"ca.crt": string(pem)}}
	if _, err := configMaps.Update(r.t.Context(), root, metav1.UpdateOptions{}); err != nil {
		harness.Must(configMaps.Create(r.t.Context(), root, metav1.CreateOptions{}))(r.t)
	}
}

func adminTransport(t *testing.T, kube *harness.Kube) http.RoundTripper {
	t.Helper()
	return harness.Must(rest.TransportFor(kube.Config))(t)
}

func kubeconfigAt(t *testing.T, kube *harness.Kube, address string) string {
	t.Helper()
	return harness.Must(kube.WriteKubeconfig(&rest.Config{Host: address}))(t)
}
