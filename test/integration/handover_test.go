package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

// inheritance is a cluster as consul-k8s leaves it, and a registrar with the values of a handover.
type inheritance struct {
	*registrar
	theirs harness.ConsulK8s
	agent  string
}

// sharedKey is a right that only consul-k8s's policy gives, as when an operator has added to it.
const sharedKey = "handover/shared"

func inherit(t *testing.T, overlays ...string) inheritance {
	t.Helper()
	r := newRegistrar(t)
	rules := fmt.Sprintf("node_prefix \"\" { policy = \"write\" }\nkey %q { policy = \"write\" }", sharedKey)
	policy := answer(r.consul.Client.ACL().PolicyCreate(&api.ACLPolicy{Name: uniqueName("client-policy"), Rules: rules}, nil))(t)
	h := leaveConsulK8s(r, policy.Name)
	handover := fmt.Sprintf(`authMethod: {adopt: true, nodeAgents: [{namespace: default, name: %s}, {namespace: default, name: ours}]}`, h.agent)
	h.registrar = r.with(append([]string{handover}, overlays...)...)
	return h
}

func leaveConsulK8s(r *registrar, policy string) inheritance {
	r.t.Helper()
	h := inheritance{registrar: r, agent: string(r.cluster) + "-client", theirs: harness.ConsulK8s{
		Name: r.cluster, Host: r.kube.URL, CACert: string(r.kube.CA.PEM), Policy: policy,
	}}
	harness.Must(r.kube.Client.RbacV1().ClusterRoleBindings().Create(r.t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: h.reviewer()}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: "default", Name: h.reviewer()}},
	}, metav1.CreateOptions{}))(r.t)
	h.theirs.ReviewerToken = r.bearer("", "default", h.reviewer())
	require.NoError(r.t, h.theirs.Register(r.consul.Client))
	return h
}

func (h inheritance) reviewer() string { return string(h.cluster) + "-auth-method" }

// theirLogin is as in 0.49, and names no pod.
func (h inheritance) theirLogin() *api.ACLToken {
	h.t.Helper()
	method := h.cluster.KubernetesMethod()
	return harness.Must(h.present(method, h.bearer(method, "default", h.agent), map[string]string{contract.MetaComponent: "client"}))(h.t)
}

func (h inheritance) hasSharedRight(token *api.ACLToken) bool {
	h.t.Helper()
	_, err := h.consul.Client.KV().Put(&api.KVPair{Key: sharedKey}, &api.WriteOptions{Token: token.SecretID})
	return h.allowed(err)
}

func (h inheritance) described() string {
	h.t.Helper()
	return harness.Must(h.theirs.Describe(h.consul.Client))(h.t)
}

func (h inheritance) requireOnlyTheirs() {
	h.t.Helper()
	for name := range h.objects() {
		require.NotContains(h.t, name, string(h.cluster)+"_")
		require.NotEqual(h.t, "gossip key", name)
	}
}

func TestHandoverAndHandBackKeepEveryTokenAndSpareTheNeighbour(t *testing.T) {
	h := inherit(t, `{client: {enabled: true}, dns: {enabled: true}}`)
	neighbour := leaveConsulK8s(newRegistrarOn(t, otherKube(t), h.consul), h.theirs.Policy)
	neighbours, earlier := neighbour.theirLogin(), h.theirLogin()
	neighbourBefore, before := neighbour.objects(), h.described()
	policy := answer(h.consul.Client.ACL().PolicyReadByName(h.theirs.Policy, nil))(t)
	shop, method := h.optIn(uniqueName("shop"), nil), h.cluster.KubernetesMethod()

	w := h.watch(reaping...)
	restarted := h.theirLogin()
	app, ours := h.loginAs(method, h.pod(shop, "web"), 1), h.loginAs(method, h.pod("default", "ours"), 1)
	w.awaitGracePeriod()
	for _, token := range []*api.ACLToken{earlier, restarted} {
		assert.True(t, h.writesNode(token, "worker-1"))
		assert.True(t, h.hasSharedRight(token))
	}

	// An upgrade of consul-k8s writes its method and its rule again.
	require.NoError(t, h.theirs.Register(h.consul.Client))
	h.until("legate's reviewer to be back", func() bool { return h.setting("ServiceAccountJWT") != h.theirs.ReviewerToken })
	h.until("consul-k8s's rule to go again", func() bool { return !strings.Contains(h.described(), "Binding Rule for") })
	w.Kill()

	assert.Contains(t, h.refused("-remove"), "-hand-back")
	adopted := h.objects()
	assert.Contains(t, h.run("-hand-back", "-dry-run"), "would give back auth method")
	assert.Equal(t, adopted, h.objects())

	h.run("-hand-back")
	assert.Equal(t, before, h.described())
	h.requireOnlyTheirs()
	for _, token := range []*api.ACLToken{earlier, restarted, h.theirLogin(), neighbours} {
		assert.True(t, h.hasSharedRight(token))
	}
	assert.False(t, h.exists(app))
	assert.False(t, h.exists(ours))
	assert.Equal(t, unchanged, h.run("-hand-back"))

	assert.Equal(t, neighbourBefore, neighbour.objects())
	assert.Equal(t, policy, answer(h.consul.Client.ACL().PolicyRead(policy.ID, nil))(t))
	neighbour.theirLogin()
}

func TestHandoverSurvivesTheUninstallAndHandsBackOnlyAfterAReinstall(t *testing.T) {
	h, ctx := inherit(t), t.Context()
	h.run()
	// Not before the adoption: the API server would go on trusting a reviewer that it had just seen.
	earlier := h.theirLogin()

	require.NoError(t, h.kube.Client.CoreV1().ServiceAccounts("default").Delete(ctx, h.reviewer(), metav1.DeleteOptions{}))
	h.until("the API server to forget consul-k8s's reviewer", func() bool {
		review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: h.theirs.ReviewerToken}}
		return !harness.Must(h.kube.Client.AuthenticationV1().TokenReviews().Create(ctx, review, metav1.CreateOptions{}))(t).Status.Authenticated
	})
	assert.True(t, h.writesNode(earlier, "worker-1"))
	harness.Must(h.login("default", "ours"))(t)
	assert.Contains(t, h.refused("-hand-back"), "install it again")

	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: h.reviewer()}, StringData: map[string]string{"token": h.bearer("", "default", h.reviewer())}}
	harness.Must(h.kube.Client.CoreV1().Secrets("default").Create(ctx, secret, metav1.CreateOptions{}))(t)
	h.run("-hand-back")
	assert.Equal(t, secret.StringData["token"], h.setting("ServiceAccountJWT"))
	assert.True(t, h.hasSharedRight(h.theirLogin()))
	assert.True(t, h.hasSharedRight(earlier))
}

func TestHandoverEndsByUnsettingAdopt(t *testing.T) {
	h := inherit(t)
	leftover, pod := h.theirLogin(), h.pod("default", uniqueName("ours"))
	listed := []string{"-node-agent", "default/" + pod.Name}
	h.run(listed...)
	ours := h.loginAs(h.cluster.KubernetesMethod(), pod, 1)

	done := h.with()
	w := done.watch(append(listed, reaping...)...)
	h.until("the token that names no pod to go", func() bool { return !h.exists(leftover) })
	assert.True(t, h.writesNode(ours, "worker-1"))
	assert.False(t, h.hasSharedRight(ours))
	w.Kill()

	done.run("-remove")
	assert.Empty(t, h.objects())
	assert.NotNil(t, answer(h.consul.Client.ACL().PolicyReadByName(h.theirs.Policy, nil))(t))
}

func TestHandBackWithJWTReturnsTheRoleAndReadsOnlyItsOwnRecord(t *testing.T) {
	h := inherit(t, asJWT)
	earlier, before, acl := h.theirLogin(), h.described(), h.consul.Client.ACL()
	h.run()

	record := answer(acl.PolicyReadByName(string(h.cluster)+"_originals", nil))(t)
	for rules, want := range map[string]string{`# {"version": 2, "role": 7}`: "newer release", "# edited": "has been edited"} {
		edited := *record
		edited.Rules = rules + "\n"
		answer(acl.PolicyUpdate(&edited, nil))(t)
		assert.Contains(t, h.refused("-hand-back"), want)
	}
	answer(acl.PolicyUpdate(record, nil))(t)

	h.run("-hand-back")
	assert.Equal(t, before, h.described())
	assert.Nil(t, h.method(h.cluster.JWTMethod()))
	h.requireOnlyTheirs()
	assert.True(t, h.hasSharedRight(earlier))

	fresh := newRegistrar(t)
	fresh.run()
	assert.Contains(t, fresh.refused("-hand-back"), "nothing was adopted")
}

// The old agent ended without leaving, and the servers still take it for healthy.
func TestHandoverGivesANodeAgentItsPredecessorsID(t *testing.T) {
	h := inherit(t)
	h.run()
	const oldID = "0e1c7a52-3b4d-4f6a-8c9d-1a2b3c4d5e6f"
	node := uniqueName("worker")
	registration := api.CatalogRegistration{
		ID: oldID, Node: node, Address: "127.0.0.9", NodeMeta: map[string]string{"host-ip": "127.0.0.2"},
		Check: &api.AgentCheck{CheckID: "serfHealth", Name: "Serf Health Status", Status: api.HealthPassing},
	}
	harness.Must(h.consul.Client.Catalog().Register(&registration, nil))(t)

	register := func(hostIP string) error {
		dir := t.TempDir()
		command := harness.Must(harness.Legate("client-acl-init", "-node-agent", "-cluster", string(h.cluster), "-acl-dir", dir,
			"-acl-auth-method", h.cluster.KubernetesMethod(), "-token-sink-file", filepath.Join(dir, "token"),
			"-bearer-token-file", savedAs(t, h.bearer("", "default", "ours")), "-server-address", h.consul.Servers[0].Addr(),
			"-use-https", "-ca-file", h.consul.CAFile, "-termination-log", filepath.Join(dir, "log")))(t)
		command.Env = []string{contract.EnvNodeName + "=" + node, contract.EnvHostIP + "=" + hostIP}
		require.NoError(t, harness.Must(command.Run(t.Context()))(t).Err())
		var written struct {
			ID string `json:"node_id"`
		}
		require.NoError(t, json.Unmarshal(harness.Must(os.ReadFile(filepath.Join(dir, contract.ConfigFileName)))(t), &written))
		successor := registration
		successor.ID = written.ID
		_, err := h.consul.Client.Catalog().Register(&successor, nil)
		return err
	}
	require.ErrorContains(t, register("127.0.0.3"), "is reserved", "another machine of the same name must not take the ID")
	require.NoError(t, register("127.0.0.2"))
}
