package integration

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/legate-k8s/legate/test/harness"
)

// documented returns the code block of docs/auth-method.md that starts with a comment, for this global.name.
func (r *registrar) documented(comment string) string {
	r.t.Helper()
	page := harness.Must(os.ReadFile(filepath.Join(harness.Must(harness.Root())(r.t), "docs", "auth-method.md")))(r.t)
	block := regexp.MustCompile("(?s)\n# " + comment + "[^\n]*\n(.*?)```").FindSubmatch(page)
	require.NotNil(r.t, block, comment)
	return strings.ReplaceAll(string(block[1]), "NAME", string(r.cluster))
}

func (r *registrar) tokenWith(rules string) *api.ACLToken {
	r.t.Helper()
	acl := r.consul.Client.ACL()
	policy := answer(acl.PolicyCreate(&api.ACLPolicy{Name: uniqueName("operator"), Rules: rules}, nil))(r.t)
	return answer(acl.TokenCreate(&api.ACLToken{Policies: []*api.ACLTokenPolicyLink{{ID: policy.ID}}}, nil))(r.t)
}

func TestEachDocumentedConsulRightIsNeeded(t *testing.T) {
	r := newRegistrar(t)
	rules := r.documented("The operator's token")
	for rule := range strings.Lines(rules) {
		token := r.tokenWith(strings.Replace(rules, rule, "", 1))
		assert.Regexp(t, "lacks a permission|cannot see the servers", r.refused("-bootstrap-token-file", savedAs(t, token.SecretID)), rule)
	}
	readOnly := r.tokenWith(strings.ReplaceAll(rules, `{ policy = "write" }`, `{ policy = "read" }`))
	assert.Contains(t, r.refused("-bootstrap-token-file", savedAs(t, readOnly.SecretID)), "key:write")
}

func TestDocumentedRightsAreEnoughToWatchReapAndRemove(t *testing.T) {
	r, ctx := newRegistrar(t), t.Context()
	r.run()
	require.NoError(t, harness.Run(t, "server-acl-init", "-config", r.values, "-remove", "-cluster-uid", r.clusterUID()).Err())

	name, rbac := string(r.cluster), r.kube.Client.RbacV1()
	var clusterRules, namespaceRules []rbacv1.PolicyRule
	require.NoError(t, yaml.UnmarshalStrict([]byte(r.documented("Rules of a ClusterRole")), &clusterRules))
	require.NoError(t, yaml.UnmarshalStrict([]byte(r.documented("Rules of a Role")), &namespaceRules))
	meta, subjects := metav1.ObjectMeta{Name: name}, []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: "default", Name: name}}
	require.NoError(t, r.kube.EnsureServiceAccount(ctx, "default", name))
	harness.Must(rbac.ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: meta, Rules: clusterRules}, metav1.CreateOptions{}))(t)
	harness.Must(rbac.Roles("default").Create(ctx, &rbacv1.Role{ObjectMeta: meta, Rules: namespaceRules}, metav1.CreateOptions{}))(t)
	harness.Must(rbac.ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name},
	}, metav1.CreateOptions{}))(t)
	harness.Must(rbac.RoleBindings("default").Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: name},
	}, metav1.CreateOptions{}))(t)
	r.kubeconfig = harness.Must(r.kube.KubeconfigFor(ctx, "default", name))(t)
	token := []string{"-bootstrap-token-file", savedAs(t, r.tokenWith(r.documented("The operator's token")).SecretID)}

	w := r.watch(append(token, reaping...)...)
	shop := r.optIn(uniqueName("shop"), map[string]string{"legate.consul/roles": "!"})
	stray := r.awaitLogin(r.cluster.KubernetesMethod(), shop, "web")
	r.until("the stray to go", func() bool { return !r.exists(stray) })
	r.awaitEvent(shop, "InvalidNamespaceSetting", "legate.consul/roles")
	w.Stop()

	r.with(asJWT).run(token...)
	harness.Must(r.loginTo(r.cluster.JWTMethod(), shop, "web"))(t)
	r.run(append(token, "-remove")...)
	assert.Empty(t, r.objects())
}

func (r *registrar) clusterUID() string {
	r.t.Helper()
	return string(harness.Must(r.kube.Client.CoreV1().Namespaces().Get(r.t.Context(), metav1.NamespaceSystem, metav1.GetOptions{}))(r.t).UID)
}

func TestReviewerMayOnlyCheckTokens(t *testing.T) {
	r := newRegistrar(t)
	r.run()
	rights := func(token string) []authorizationv1.ResourceRule {
		config := rest.AnonymousClientConfig(r.kube.Config)
		config.BearerToken = token
		review := &authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: "default"}}
		reviews := harness.Must(kubernetes.NewForConfig(config))(t).AuthorizationV1().SelfSubjectRulesReviews()
		return harness.Must(reviews.Create(t.Context(), review, metav1.CreateOptions{}))(t).Status.ResourceRules
	}
	anyones := rights(r.bearer("", "default", string(r.cluster)+"-legate-reviewer-probe"))
	assert.ElementsMatch(t, append(anyones,
		authorizationv1.ResourceRule{Verbs: []string{"create"}, APIGroups: []string{"authentication.k8s.io"}, Resources: []string{"tokenreviews"}},
		authorizationv1.ResourceRule{Verbs: []string{"get"}, APIGroups: []string{""}, Resources: []string{"serviceaccounts"}},
	), rights(r.setting("ServiceAccountJWT")))
}
