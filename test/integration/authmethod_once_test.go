package integration

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/test/harness"
)

const unchanged = "nothing to change\n"

func savedAs(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// tap returns flags that lead to Consul by a proxy, which calls observe once Consul has answered a request.
func (r *registrar) tap(observe func(*http.Request)) []string {
	proxy := httputil.NewSingleHostReverseProxy(harness.Must(url.Parse(r.consul.Servers[0].URL()))(r.t))
	proxy.Transport = &http.Transport{TLSClientConfig: r.consul.CA.TLSConfig(), DisableKeepAlives: true}
	proxy.ModifyResponse = func(response *http.Response) error {
		observe(response.Request)
		return nil
	}
	server := httptest.NewServer(proxy)
	r.t.Cleanup(server.Close)
	return []string{"-server-address", server.URL}
}

func TestSecondRunChangesNothingAndLeavesNoProof(t *testing.T) {
	for _, overlay := range []string{"", asJWT} {
		r := newRegistrar(t, overlay, `authMethod: {nodeAgents: [{namespace: default, name: agent}]}`)
		r.optIn(uniqueName("shop"), nil)
		r.run()
		before := r.objects()
		assert.Equal(t, unchanged, r.run())
		assert.Equal(t, before, r.objects())
		for object := range before {
			assert.NotContains(t, object, "proof")
			assert.NotContains(t, object, "token")
		}
	}
}

func TestRunThatWasKilledAtAnyWriteIsFinishedByTheNext(t *testing.T) {
	r := newRegistrar(t, `authMethod: {nodeAgents: [{namespace: default, name: agent}]}`)
	shop := r.optIn(uniqueName("shop"), nil)
	kinds := func() (kinds []string) {
		for object := range r.objects() {
			kinds = append(kinds, strings.Fields(object)[0])
		}
		return slices.Sorted(slices.Values(kinds))
	}
	r.run()
	whole := kinds()

	var remaining atomic.Int32
	victim := make(chan *harness.Process, 1)
	tapped := r.tap(func(request *http.Request) {
		if request.Method != http.MethodGet && remaining.Add(-1) == 0 {
			(<-victim).Kill()
		}
	})
	for step := int32(1); ; step++ {
		r.run("-remove")
		remaining.Store(step)
		process := harness.Start(t, "server-acl-init", r.args(tapped...)...)
		victim <- process
		if harness.Must(process.Wait(t.Context()))(t).ExitCode == 0 {
			require.Greater(t, step, int32(12), "too few writes were seen")
			return
		}
		require.LessOrEqual(t, remaining.Load(), int32(0), process.Output())
		r.run()
		require.Equal(t, whole, kinds(), "after a kill at write %d", step)
		require.Equal(t, unchanged, r.run(), "after a kill at write %d", step)
		require.True(t, r.writesService(harness.Must(r.login(shop, "web"))(t), "web-"+shop))
	}
}

func TestDryRunPrintsTheRunsChangesAndWritesNothing(t *testing.T) {
	r := newRegistrar(t)
	r.optIn(uniqueName("shop"), nil)
	tapped := r.tap(func(request *http.Request) { assert.Equal(t, http.MethodGet, request.Method, request.URL) })
	plan := r.run(append(tapped, "-dry-run")...)
	_, err := r.kube.Client.CoreV1().ServiceAccounts("default").Get(t.Context(), string(r.cluster)+"-legate-reviewer", metav1.GetOptions{})
	assert.True(t, apierrors.IsNotFound(err), err)

	plan = strings.NewReplacer("would ", "", "the first candidate, not proved", "proved by a login").Replace(plan)
	assert.ElementsMatch(t, strings.Split(r.run(), "\n"), strings.Split(plan, "\n"))
	assert.Equal(t, unchanged, r.run(append(tapped, "-dry-run")...))
	assert.Contains(t, r.run(append(tapped, "-dry-run", "-remove")...), "would delete auth method")
}

func TestSecondClusterCannotTakeOverTheMethod(t *testing.T) {
	first := newRegistrar(t)
	shop := first.optIn(uniqueName("shop"), nil)
	first.run()

	second := first.in(otherKube(t))
	for _, overlay := range []string{"", adopting, asJWT} {
		assert.Contains(t, second.with(overlay).refused(), "Rename this cluster")
	}
	before := first.objects()
	second.run("-remove")
	assert.Equal(t, before, first.objects())
	harness.Must(first.login(shop, "web"))(t)

	// The way out when the first cluster is gone.
	uid := first.clusterUID()
	assert.Contains(t, second.refused(), "-remove -cluster-uid="+uid)
	require.NoError(t, harness.Run(t, "server-acl-init", "-config", first.values, "-remove", "-cluster-uid", uid).Err())
	assert.Contains(t, second.run(), second.kube.URL)
}

func TestReinstallReplacesTheReviewersToken(t *testing.T) {
	r := newRegistrar(t)
	shop := r.optIn(uniqueName("shop"), nil)
	r.run()
	old := r.setting("ServiceAccountJWT")
	require.NoError(t, r.kube.Client.CoreV1().ServiceAccounts("default").Delete(t.Context(), string(r.cluster)+"-legate-reviewer", metav1.DeleteOptions{}))

	r.run()
	assert.NotEqual(t, old, r.setting("ServiceAccountJWT"))
	harness.Must(r.login(shop, "web"))(t)
}

func TestMethodMadeBeforehandUnderAnotherNameKeepsItsOtherRules(t *testing.T) {
	r := newRegistrar(t)
	name := string(r.cluster) + "-by-hand"
	r.consulK8sMethod(name, r.kube)
	shop, tools := r.optIn(uniqueName("shop"), nil), r.unlabelled(uniqueName("tools"))
	answer(r.consul.Client.ACL().BindingRuleCreate(&api.ACLBindingRule{
		AuthMethod: name, Selector: `serviceaccount.name=="sync"`, BindType: api.BindingRuleBindTypeService, BindName: "sync",
	}, nil))(t)
	theirs := harness.Must(r.loginTo(name, tools, "sync"))(t)

	assert.Contains(t, r.with(`authMethod: {adopt: true, type: jwt, name: `+name+`}`).refused(), "cannot change")
	r = r.with(`authMethod: {adopt: true, name: ` + name + `}`)
	assert.Contains(t, harness.Run(t, "server-acl-init", r.args()...).Output, "which legate did not make")
	ours := harness.Must(r.loginTo(name, shop, "web"))(t)
	assert.Nil(t, r.method(r.cluster.KubernetesMethod()))

	r.with(`authMethod: {name: ` + name + `}`).run("-remove")
	assert.False(t, r.exists(ours))
	assert.True(t, r.exists(theirs))
	assert.Len(t, answer(r.consul.Client.ACL().BindingRuleList(name, nil))(t), 1)
}

func TestRemoveTakesOutThisClustersObjectsAndNothingElse(t *testing.T) {
	r := newRegistrar(t, `authMethod: {nodeAgents: [{namespace: default, name: agent}]}`)
	extra := answer(r.consul.Client.ACL().RoleCreate(&api.ACLRole{Name: string(r.cluster) + "_ns_by-hand"}, nil))(t)
	shop := r.optIn(uniqueName("shop"), nil)
	neighbour := newRegistrar(t)
	neighbour.run()
	r.run()
	r.with(asJWT).run()
	harness.Must(r.login(shop, "web"))(t)
	harness.Must(neighbour.login(shop, "web"))(t)
	neighbours := neighbour.objects()

	r.run("-remove")
	assert.Equal(t, []string{"role " + extra.Name}, slices.Collect(maps.Keys(r.objects())))
	assert.Equal(t, neighbours, neighbour.objects())
	_, err := r.kube.Client.CoreV1().ServiceAccounts("default").Get(t.Context(), string(r.cluster)+"-legate-reviewer", metav1.GetOptions{})
	assert.True(t, apierrors.IsNotFound(err), err)
	assert.Equal(t, unchanged, r.run("-remove"))
}

func TestWrongTokenOrCAChangesNothing(t *testing.T) {
	r := newRegistrar(t)
	r.optIn(uniqueName("shop"), nil)
	assert.Contains(t, r.refused("-bootstrap-token-file", savedAs(t, "0c6e0c0e-0000-4000-8000-000000000000")), "does not know the token")
	assert.Contains(t, r.refused("-bootstrap-token-file", savedAs(t, "two words")), "-bootstrap-token-file")
	assert.Contains(t, r.refused("-consul-ca-cert", savedAs(t, string(r.kube.CA.PEM))), "unknown authority")
	assert.Contains(t, r.refused("-consul-ca-cert", savedAs(t, "not PEM")), "holds no PEM certificate")
	assert.Contains(t, r.with(`global: {acls: {bootstrapToken: null}}`).refused(), "global.acls.bootstrapToken")
	assert.Contains(t, r.with(`global: {gossipEncryption: {file: null, value: short}}`).refused(), "global.gossipEncryption.value")
	assert.Contains(t, r.refused("-k8s-namespace", "absent"), "-k8s-namespace")
	assert.Contains(t, r.refused("-server-address", closedPort(t), "-timeout", "100ms"), "connection refused")
	assert.Empty(t, r.objects())
}

func TestConsulK8sFlagsBeatVariablesWhichBeatValues(t *testing.T) {
	r := newRegistrar(t)
	shop, server := r.optIn(uniqueName("shop"), nil), r.consul.Servers[0]
	dead, wrongCA := closedPort(t), savedAs(t, string(r.kube.CA.PEM))
	run := func(env []string, args ...string) string {
		command := harness.Must(harness.Legate("server-acl-init", append(args, "-timeout=100ms")...))(t)
		command.Env = append([]string{"KUBECONFIG=" + r.kubeconfig}, env...)
		result := harness.Must(command.Run(t.Context()))(t)
		require.NoError(t, result.Err())
		return result.Stdout
	}

	run([]string{"CONSUL_HTTP_ADDR=" + dead, "CONSUL_HTTP_TOKEN=wrong", "CONSUL_CACERT=" + wrongCA, "CONSUL_TLS_SERVER_NAME=wrong"},
		"-resource-prefix", string(r.cluster), "-k8s-namespace=default", "-auth-method-host", r.kube.URL,
		"-bootstrap-token-file", savedAs(t, "\ufeff"+r.consul.Token+"\r\n"), "-server-address", harness.Loopback, fmt.Sprint("-server-port=", server.Port),
		"-use-https", "-consul-ca-cert", r.consul.CAFile, "-consul-tls-server-name", harness.ServerName, "-log-level=debug", "-log-json")
	harness.Must(r.login(shop, "web"))(t)

	wrong := r.with(`externalServers: {hosts: ["`+strings.TrimPrefix(dead, "https://")+`"]}`, `global: {gossipEncryption: null,
		tls: {caCert: {file: null, secretName: absent}}, acls: {bootstrapToken: {file: null, secretName: absent, secretKey: token}}}`)
	assert.Equal(t, unchanged, run(r.consul.Env(), "-config", wrong.values))
}

func TestCredentialsNamedOnlyBySecretAreReadFromTheCluster(t *testing.T) {
	r := newRegistrar(t)
	shop, name := r.optIn(uniqueName("shop"), nil), string(r.cluster)
	fromSecret := fmt.Sprintf(`global: {tls: {caCert: {file: null, secretName: %[1]s}}, gossipEncryption: {file: null, secretName: %[1]s, secretKey: gossip},
		acls: {bootstrapToken: {file: null, secretName: %[1]s, secretKey: token}}}`, name)
	assert.Contains(t, r.with(fromSecret).refused(), "global.tls.caCert: reading the Secret default/"+name)

	harness.Must(r.kube.Client.CoreV1().Secrets("default").Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		StringData: map[string]string{"tls.crt": string(r.consul.CA.PEM), "token": r.consul.Token + "\n", "gossip": r.consul.GossipKey},
	}, metav1.CreateOptions{}))(t)
	assert.Contains(t, r.with(fromSecret, `global: {gossipEncryption: {secretKey: key}}`).refused(), `["gossip" "tls.crt" "token"]`)
	r.with(fromSecret).run()
	assert.True(t, r.readsGossipKey(harness.Must(r.login(shop, "web"))(t)))

	r.with(fromSecret, `global: {gossipEncryption: {delivery: secret}}`).run()
	assert.NotContains(t, r.objects(), "gossip key")
}

func TestWithoutManagedACLsOnlyTheGossipKeyIsPublished(t *testing.T) {
	const unmanaged = `global: {acls: {manageSystemACLs: false}}`
	r := newRegistrar(t, unmanaged)
	r.optIn(uniqueName("shop"), nil)
	r.run()
	assert.Equal(t, []string{"gossip key"}, slices.Collect(maps.Keys(r.objects())))
	assert.Equal(t, unchanged, r.run())

	anotherKey := `global: {gossipEncryption: {file: null, value: "MDEyMzQ1Njc4OWFiY2RlZg=="}}`
	assert.Contains(t, r.in(otherKube(t)).with(unmanaged, anotherKey).refused(), "rename this one")
	r.run("-remove")
	assert.Empty(t, r.objects())
}
