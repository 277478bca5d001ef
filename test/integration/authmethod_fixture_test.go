package integration

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

// registrar runs server-acl-init for one global.name. It sees every labelled
// namespace, so tests that share a cluster run one at a time and unlabel theirs.
type registrar struct {
	t       testing.TB
	kube    *harness.Kube
	consul  *harness.Consul
	cluster contract.Cluster
	// values and kubeconfig are the paths that the next run gets.
	values, kubeconfig string
}

func newRegistrar(t testing.TB, overlays ...string) *registrar {
	t.Helper()
	return newRegistrarOn(t, sharedKube(t), sharedConsul(t), overlays...)
}

func newRegistrarOn(t testing.TB, kube *harness.Kube, consul *harness.Consul, overlays ...string) *registrar {
	t.Helper()
	r := &registrar{t: t, kube: kube, consul: consul, cluster: contract.Cluster(uniqueName("am")), kubeconfig: kube.Kubeconfig}
	return r.with(overlays...)
}

// with returns a registrar of the same name, with other values.
func (r registrar) with(overlays ...string) *registrar {
	r.values = harness.Must(r.consul.Values(string(r.cluster), overlays...))(r.t)
	return &r
}

// in returns a registrar of the same name, in another cluster.
func (r registrar) in(kube *harness.Kube) *registrar {
	r.kube, r.kubeconfig = kube, kube.Kubeconfig
	return &r
}

const asJWT = `authMethod: {type: jwt}`

func (r *registrar) args(flags ...string) []string {
	return append([]string{"-config", r.values, "-kubeconfig", r.kubeconfig, "-k8s-namespace", "default"}, flags...)
}

// run returns the standard output of a run that succeeds.
func (r *registrar) run(flags ...string) string {
	r.t.Helper()
	result := harness.Run(r.t, "server-acl-init", r.args(flags...)...)
	require.NoError(r.t, result.Err())
	return result.Stdout
}

// refused returns the output of a run that fails, having changed nothing in Consul.
func (r *registrar) refused(flags ...string) string {
	r.t.Helper()
	before := r.objects()
	result := harness.Run(r.t, "server-acl-init", r.args(flags...)...)
	require.Equal(r.t, 1, result.ExitCode, result.Output)
	require.Equal(r.t, before, r.objects())
	require.NotContains(r.t, result.Output, r.consul.Token)
	require.NotContains(r.t, result.Output, "eyJhbGci", "a service account token was printed")
	return result.Output
}

// objects returns the ModifyIndex of all that Consul holds under this global.name.
func (r *registrar) objects() map[string]uint64 {
	r.t.Helper()
	acl, found := r.consul.Client.ACL(), map[string]uint64{}
	named := func(name string) bool {
		return strings.HasPrefix(name, string(r.cluster)+"-") || strings.HasPrefix(name, string(r.cluster)+"_")
	}
	for _, method := range answer(acl.AuthMethodList(nil))(r.t) {
		if !named(method.Name) {
			continue
		}
		found["method "+method.Name] = method.ModifyIndex
		for _, rule := range answer(acl.BindingRuleList(method.Name, nil))(r.t) {
			found["rule "+rule.ID] = rule.ModifyIndex
		}
	}
	for _, token := range answer(acl.TokenList(nil))(r.t) {
		if named(token.AuthMethod) {
			found["token "+token.AccessorID] = token.ModifyIndex
		}
	}
	for _, role := range answer(acl.RoleList(nil))(r.t) {
		if named(role.Name) {
			found["role "+role.Name] = role.ModifyIndex
		}
	}
	for _, policy := range answer(acl.PolicyList(nil))(r.t) {
		if named(policy.Name) {
			found["policy "+policy.Name] = policy.ModifyIndex
		}
	}
	if key := answer(r.consul.Client.KV().Get(r.cluster.GossipKeyPath(), nil))(r.t); key != nil {
		found["gossip key"] = key.ModifyIndex
	}
	return found
}

// answer is harness.Must for the calls of Consul's API, which also return meta.
func answer[T, Meta any](value T, _ Meta, err error) func(testing.TB) T {
	return harness.Must(value, err)
}

func (r *registrar) method(name string) *api.ACLAuthMethod {
	r.t.Helper()
	return answer(r.consul.Client.ACL().AuthMethodRead(name, nil))(r.t)
}

// setting returns a string from the Config of the kubernetes method.
func (r *registrar) setting(key string) string {
	r.t.Helper()
	return fmt.Sprint(r.method(r.cluster.KubernetesMethod()).Config[key])
}

func (r *registrar) optIn(name string, annotations map[string]string) string {
	r.t.Helper()
	require.NoError(r.t, r.kube.CreateNamespace(r.t.Context(), name, map[string]string{contract.InjectLabel: contract.InjectEnabled}, annotations))
	r.t.Cleanup(func() { r.patchNamespace(name, "labels", contract.InjectLabel, "") })
	return name
}

func (r *registrar) unlabelled(name string) string {
	r.t.Helper()
	require.NoError(r.t, r.kube.CreateNamespace(r.t.Context(), name, nil, nil))
	return name
}

// patchNamespace sets one of the labels or annotations. An empty value removes it.
func (r *registrar) patchNamespace(name, section, key, value string) {
	r.t.Helper()
	encoded := "null"
	if value != "" {
		encoded = strconv.Quote(value)
	}
	patch := fmt.Appendf(nil, `{"metadata": {%q: {%q: %s}}}`, section, key, encoded)
	harness.Must(r.kube.Client.CoreV1().Namespaces().Patch(context.WithoutCancel(r.t.Context()), name, types.MergePatchType, patch, metav1.PatchOptions{}))(r.t)
}

// bearer returns the token that a pod would present to a method.
func (r *registrar) bearer(method, namespace, account string) string {
	r.t.Helper()
	require.NoError(r.t, r.kube.EnsureServiceAccount(r.t.Context(), namespace, account))
	var audiences []string
	if method == r.cluster.JWTMethod() {
		audiences = []string{r.cluster.JWTAudience()}
	}
	return harness.Must(r.kube.Token(r.t.Context(), namespace, account, audiences...))(r.t)
}

func (r *registrar) present(method, bearer string, meta map[string]string) (*api.ACLToken, error) {
	token, _, err := r.consul.Client.ACL().Login(&api.ACLLoginParams{AuthMethod: method, BearerToken: bearer, Meta: meta}, nil)
	return token, err
}

func (r *registrar) loginTo(method, namespace, account string) (*api.ACLToken, error) {
	r.t.Helper()
	return r.present(method, r.bearer(method, namespace, account), nil)
}

func (r *registrar) login(namespace, account string) (*api.ACLToken, error) {
	r.t.Helper()
	return r.loginTo(r.cluster.KubernetesMethod(), namespace, account)
}

// awaitLogin logs in until the token has its namespace's role, as client-acl-init does.
func (r *registrar) awaitLogin(method, namespace, account string) (token *api.ACLToken) {
	r.t.Helper()
	bearer := r.bearer(method, namespace, account)
	r.await("a login from "+namespace, func() (err error) {
		if token, err = r.present(method, bearer, nil); err != nil {
			return err
		}
		for _, role := range token.Roles {
			if role.Name == r.cluster.NamespaceRole(namespace) {
				return nil
			}
		}
		return errors.New("the token lacks its namespace's role")
	})
	return token
}

func (r *registrar) await(what string, check func() error) {
	r.t.Helper()
	require.NoError(r.t, harness.Await(r.t.Context(), what, func(context.Context) error { return check() }))
}

func (r *registrar) until(what string, done func() bool) {
	r.t.Helper()
	r.await(what, func() error {
		if done() {
			return nil
		}
		return errors.New("not yet")
	})
}

// allowed tells a refusal by the ACLs from any other failure.
func (r *registrar) allowed(err error) bool {
	r.t.Helper()
	if err != nil {
		require.ErrorContains(r.t, err, "Permission denied")
	}
	return err == nil
}

func (r *registrar) writesNode(token *api.ACLToken, node string) bool {
	r.t.Helper()
	// Consul lets anyone repeat a registration that changes nothing.
	registration := &api.CatalogRegistration{Node: node, Address: harness.Loopback, NodeMeta: map[string]string{"write": uniqueName("")}}
	_, err := r.consul.Client.Catalog().Register(registration, &api.WriteOptions{Token: token.SecretID})
	return r.allowed(err)
}

func (r *registrar) writesService(token *api.ACLToken, service string) bool {
	r.t.Helper()
	registration := &api.CatalogRegistration{Node: string(r.cluster) + "-host", Address: harness.Loopback}
	harness.Must(r.consul.Client.Catalog().Register(registration, nil))(r.t)
	registration.SkipNodeUpdate, registration.Service = true, &api.AgentService{Service: service}
	_, err := r.consul.Client.Catalog().Register(registration, &api.WriteOptions{Token: token.SecretID})
	return r.allowed(err)
}

func (r *registrar) readsGossipKey(token *api.ACLToken) bool {
	r.t.Helper()
	key, _, err := r.consul.Client.KV().Get(r.cluster.GossipKeyPath(), &api.QueryOptions{Token: token.SecretID})
	return r.allowed(err) && key != nil && string(key.Value) == r.consul.GossipKey
}

func (r *registrar) discovers(token *api.ACLToken) bool {
	r.t.Helper()
	return len(answer(r.consul.Client.Catalog().Service("consul", "", &api.QueryOptions{Token: token.SecretID}))(r.t)) > 0
}

func (r *registrar) exists(token *api.ACLToken) bool {
	r.t.Helper()
	_, _, err := r.consul.Client.ACL().TokenReadSelf(&api.QueryOptions{Token: token.SecretID})
	if err != nil {
		require.ErrorContains(r.t, err, "ACL not found")
	}
	return err == nil
}

// watching is a running server-acl-init -watch.
type watching struct {
	*harness.Process
	*registrar
	url string
}

// startWatch does not reap unless the flags say so.
func (r *registrar) startWatch(flags ...string) watching {
	r.t.Helper()
	address := harness.Addr(harness.Must(harness.FreePort())(r.t))
	flags = append([]string{"-watch", "-listen", address, "-interval", "300ms", "-reap=false"}, flags...)
	return watching{harness.Start(r.t, "server-acl-init", r.args(flags...)...), r, "http://" + address}
}

func (r *registrar) watch(flags ...string) watching {
	r.t.Helper()
	w := r.startWatch(flags...)
	require.NoError(r.t, w.Await(r.t.Context(), "readiness", func(context.Context) error { return w.get("/readyz") }))
	return w
}

func (w watching) get(path string) error {
	_, err := harness.Get(w.t.Context(), http.DefaultClient, w.url+path)
	return err
}

// metric returns the value of the first series that starts so, or -1.
func (w watching) metric(series string) float64 {
	w.t.Helper()
	body, _ := harness.Get(w.t.Context(), http.DefaultClient, w.url+"/metrics")
	for line := range strings.Lines(string(body)) {
		if fields := strings.Fields(line); strings.HasPrefix(line, series) {
			return harness.Must(strconv.ParseFloat(fields[len(fields)-1], 64))(w.t)
		}
	}
	return -1
}

// awaitTicks waits until a timestamp has moved n times.
func (w watching) awaitTicks(series string, n int) {
	w.t.Helper()
	for range n {
		before := w.metric(series)
		w.until(series+" to move", func() bool { return w.metric(series) > before })
	}
}

func (r *registrar) awaitEvent(namespace, reason, text string) {
	r.t.Helper()
	r.until("the event "+reason, func() bool {
		events := harness.Must(r.kube.Client.CoreV1().Events(namespace).List(r.t.Context(), metav1.ListOptions{FieldSelector: "reason=" + reason}))(r.t)
		for _, event := range events.Items {
			if strings.Contains(event.Message, text) {
				return true
			}
		}
		return false
	})
}
