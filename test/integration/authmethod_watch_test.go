package integration

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

const (
	grantsPassed  = `legate_sync_last_success_timestamp_seconds{loop="grants"}`
	methodsPassed = `legate_sync_last_success_timestamp_seconds{loop="method"}`
)

func (r *registrar) rules() []*api.ACLBindingRule {
	r.t.Helper()
	return answer(r.consul.Client.ACL().BindingRuleList(r.cluster.KubernetesMethod(), nil))(r.t)
}

func TestLabelGrantsAndRevokesWithoutWaitingForTheInterval(t *testing.T) {
	r := newRegistrar(t)
	method := r.cluster.KubernetesMethod()
	r.watch("-interval", "1h")
	dev := r.optIn(uniqueName("dev"), nil)
	assert.Len(t, r.awaitLogin(method, dev, "web-shop").ServiceIdentities, 1)

	shopDev := r.optIn("shop-"+dev, nil)
	running := r.awaitLogin(method, shopDev, "web")
	assert.Empty(t, harness.Must(r.login(dev, "web-shop"))(t).ServiceIdentities)

	r.patchNamespace(shopDev, "labels", contract.InjectLabel, "")
	r.until("the running pod to lose its rights", func() bool { return !r.readsGossipKey(running) })
	_, err := r.login(shopDev, "web")
	require.ErrorContains(t, err, "Permission denied")
	assert.Empty(t, harness.Must(r.login(dev, "web-shop"))(t).ServiceIdentities, "its names are its own while it has tokens")

	r.patchNamespace(shopDev, "labels", contract.InjectLabel, contract.InjectSidecar)
	r.until("the running pod to have them back", func() bool { return r.readsGossipKey(running) })
}

func TestOneMoreNamespaceAmongHundredsCostsFourWrites(t *testing.T) {
	t.Parallel()
	r := newRegistrarOn(t, harness.NewKube(t), sharedConsul(t), asJWT)
	for i := range 200 {
		require.NoError(t, r.kube.CreateNamespace(t.Context(), fmt.Sprint("team", i), map[string]string{contract.InjectLabel: contract.InjectEnabled}, nil))
	}
	var reads, writes atomic.Int32
	w := r.watch(append(r.tap(func(request *http.Request) {
		if request.Method == http.MethodGet {
			reads.Add(1)
		} else {
			writes.Add(1)
		}
	}), "-interval", "1h")...)
	assert.InDelta(t, 200, w.metric("legate_namespaces_granted"), 0)

	reads.Store(0)
	writes.Store(0)
	r.optIn("latest", nil)
	r.until("one more grant", func() bool { return w.metric("legate_namespaces_granted") == 201 })
	assert.EqualValues(t, 4, writes.Load())
	assert.Less(t, reads.Load(), int32(25))
	harness.Must(r.loginTo(r.cluster.JWTMethod(), "latest", "web"))(t)
	w.Stop()
	r.run("-remove")
}

func TestEditedOrDeletedObjectsAreRestored(t *testing.T) {
	r := newRegistrar(t)
	acl, name := r.consul.Client.ACL(), r.cluster.KubernetesMethod()
	shop, outside := r.optIn(uniqueName("shop"), nil), r.unlabelled(uniqueName("outside"))
	w := r.watch()
	role := func() *api.ACLRole { return answer(acl.RoleReadByName(r.cluster.NamespaceRole(shop), nil))(t) }
	policy := func() *api.ACLPolicy { return answer(acl.PolicyRead(role().Policies[0].ID, nil))(t) }

	for what, damage := range map[string]func(){
		"method edited, mark and all": func() {
			method := r.method(name)
			method.Description, method.Config["Host"] = "", closedPort(t)
			answer(acl.AuthMethodUpdate(method, nil))(t)
		},
		"method deleted": func() { harness.Must(acl.AuthMethodDelete(name, nil))(t) },
		"rules widened, marks and all": func() {
			for _, rule := range r.rules() {
				rule.Description, rule.Selector = "", ""
				answer(acl.BindingRuleUpdate(rule, nil))(t)
			}
		},
		"rules deleted": func() {
			for _, rule := range r.rules() {
				harness.Must(acl.BindingRuleDelete(rule.ID, nil))(t)
			}
		},
		"role widened": func() {
			widened := role()
			widened.Description, widened.Policies = "", []*api.ACLRolePolicyLink{{Name: "global-management"}}
			answer(acl.RoleUpdate(widened, nil))(t)
		},
		"role deleted": func() { harness.Must(acl.RoleDelete(role().ID, nil))(t) },
		"policy widened": func() {
			widened := policy()
			widened.Rules = `node_prefix "" { policy = "write" }`
			answer(acl.PolicyUpdate(widened, nil))(t)
		},
		"policy deleted":     func() { harness.Must(acl.PolicyDelete(policy().ID, nil))(t) },
		"gossip key deleted": func() { harness.Must(r.consul.Client.KV().Delete(r.cluster.GossipKeyPath(), nil))(t) },
	} {
		damage()
		w.awaitTicks(methodsPassed, 2)
		w.awaitTicks(grantsPassed, 2)
		token, err := r.login(shop, "web")
		require.NoError(t, err, what)
		assert.True(t, r.readsGossipKey(token), what)
		assert.True(t, r.writesService(token, "web-"+shop), what)
		assert.False(t, r.writesNode(token, "worker-1"), what)
		_, err = r.login(outside, "web")
		require.ErrorContains(t, err, "Permission denied", what)
	}
}

func TestTwoCopiesAtOnceAgreeAndThenRest(t *testing.T) {
	r := newRegistrar(t)
	copies := []watching{r.startWatch(), r.startWatch()}
	var namespaces []string
	for range 6 {
		namespaces = append(namespaces, r.optIn(uniqueName("shop"), nil))
	}
	settle := func() {
		for _, w := range copies {
			w.awaitTicks(methodsPassed, 2)
			w.awaitTicks(grantsPassed, 2)
		}
	}
	for _, namespace := range namespaces {
		assert.True(t, r.writesService(r.awaitLogin(r.cluster.KubernetesMethod(), namespace, "web"), "web-"+namespace))
	}
	settle()
	// Each proves the method again now and then, which is no change.
	lasting := func() map[string]uint64 {
		objects := r.objects()
		for _, rule := range r.rules() {
			objects["our "+rule.ID] = rule.ModifyIndex
		}
		maps.DeleteFunc(objects, func(object string, _ uint64) bool {
			return strings.Contains(object, "_proof_") || strings.HasPrefix(object, "rule") || strings.HasPrefix(object, "token")
		})
		return objects
	}
	before := lasting()
	settle()
	assert.Equal(t, before, lasting())
	assert.Len(t, r.rules(), 2*int(copies[0].metric("legate_namespaces_granted")))

	copies[0].Stop()
	require.NoError(t, harness.Must(copies[0].Wait(t.Context()))(t).Err())
	r.awaitLogin(r.cluster.KubernetesMethod(), r.optIn(uniqueName("shop"), nil), "web")
}

func TestWatchSweepsTheProofOfAKilledRun(t *testing.T) {
	r := newRegistrar(t)
	victim := make(chan *harness.Process, 1)
	killed := harness.Start(t, "server-acl-init", r.args(r.tap(func(request *http.Request) {
		if strings.HasSuffix(request.URL.Path, "/login") {
			(<-victim).Kill()
		}
	})...)...)
	victim <- killed
	harness.Must(killed.Wait(t.Context()))(t)
	leftovers := r.objects()
	require.Len(t, leftovers, 3, "a method, its rule and a token")

	r.watch()
	r.until("them to go", func() bool {
		now := r.objects()
		maps.DeleteFunc(leftovers, func(object string, _ uint64) bool { return now[object] == 0 })
		return len(leftovers) == 0
	})
}

func TestWrongHostShowsInMetricsAndEventsWhileTheWorkingMethodIsKept(t *testing.T) {
	r := newRegistrar(t)
	w := r.watch("-reviewer-token-refresh", "1s")
	assert.InDelta(t, 1, w.metric("legate_auth_method_proved"), 0)
	good, dead := harness.Must(os.ReadFile(r.values))(t), closedPort(t)

	require.NoError(t, os.Rename(r.with(`externalServers: {k8sAuthMethodHost: "`+dead+`"}`).values, r.values))
	r.awaitEvent("default", "AuthMethodNotProved", dead)
	assert.InDelta(t, 0, w.metric("legate_auth_method_proved"), 0)
	require.ErrorContains(t, w.get("/readyz"), "503")
	require.NoError(t, w.get("/healthz"))
	w.awaitTicks("legate_reviewer_token_expiry_timestamp_seconds", 1)
	r.awaitLogin(r.cluster.KubernetesMethod(), r.optIn(uniqueName("shop"), nil), "web")

	require.NoError(t, os.Rename(savedAs(t, string(good)), r.values))
	r.await("readiness", func() error { return w.get("/readyz") })
	assert.InDelta(t, 1, w.metric("legate_auth_method_proved"), 0)
}

func TestWatchInASecondClusterOfTheSameNameChangesNothing(t *testing.T) {
	r := newRegistrar(t)
	r.run()
	before, second := r.objects(), r.in(otherKube(t))
	second.optIn(uniqueName("shop"), nil)
	w := second.startWatch(reaping...)
	second.awaitEvent("default", "NameConflict", string(r.cluster))
	w.awaitTicks(`legate_sync_errors_total{loop="method"}`, 2)
	require.Error(t, w.get("/readyz"))
	assert.Equal(t, before, r.objects())
}

func TestWatchFailsOverAndFollowsTheServersNames(t *testing.T) {
	t.Parallel()
	consul := harness.NewConsul(t, harness.ConsulOptions{Servers: 3, NoAutoEncrypt: true})
	r := newRegistrarOn(t, harness.NewKube(t), consul)
	lost := consul.Servers[0]
	consul.Client = consul.Servers[1].Client
	r.watch("-node-agent", "default/agent")
	protected := func() (bool, error) {
		policy, _, err := consul.Client.ACL().PolicyReadByName(string(r.cluster)+"_node_agents", nil)
		return err == nil && strings.Contains(policy.Rules, lost.Name), err
	}

	lost.Stop()
	r.awaitLogin(r.cluster.KubernetesMethod(), r.optIn("shop", nil), "web")
	r.until("its name to be released", func() bool {
		_ = consul.Client.Agent().ForceLeave(lost.Name) // It is refused until the server has failed.
		is, err := protected()
		return err == nil && !is
	})
	require.NoError(t, lost.Start())
	r.until("its name to be protected", func() bool {
		is, _ := protected()
		return is
	})
	assert.False(t, r.writesNode(harness.Must(r.login("default", "agent"))(t), lost.Name))
}
