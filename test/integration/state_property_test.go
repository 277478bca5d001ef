package integration

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/legate-k8s/legate/internal/state"
	"github.com/legate-k8s/legate/test/harness"
)

// stateOfOthers gives Consul an object of every kind that is not the test's owner's, named close to those that are.
func stateOfOthers(d *declarer) (otherOwner string) {
	d.put("app/1x", "foreign")
	harness.Must(d.api.Catalog().Register(&api.CatalogRegistration{
		Node: "theirs", Address: "127.0.0.9", NodeMeta: map[string]string{"rack": "7"}, Service: &api.AgentService{ID: "s0x", Service: "s0"},
		Check: &api.AgentCheck{CheckID: "theirs", Name: "theirs", ServiceID: "s0x", Status: api.HealthWarning},
	}, nil))(d)
	other := newDeclarer(d.T, d.consul)
	other.declare(
		stateDocument("KeyValue", "k0", "key: app/0/below"),
		stateDocument("ExternalService", "s0x", "address: 127.0.0.1"),
		stateDocument("PreparedQuery", "qx", "service: {name: s0}"),
		stateDocument("ACLPolicy", "theirs", `hcl: 'operator = "read"'`),
		stateDocument("ACLRole", "rx", "policies: [theirs]"),
		stateDocument("ACLToken", "t", "roles: [rx]"),
	).apply()
	return other.owner
}

// drawState returns some of a few objects, each in one of a few forms, and what the keys should hold.
func drawState(t *rapid.T) (text string, keys map[string]string) {
	var documents []string
	pick := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "choice") }
	maybe := func(kind, name, spec string) bool {
		declared := rapid.Bool().Draw(t, kind)
		if declared {
			documents = append(documents, stateDocument(kind, name, spec))
		}
		return declared
	}
	keys = map[string]string{}
	for i := range 3 {
		key, value := fmt.Sprint("app/", i, pick("", "/moved")), pick("", "a", "b\nc")
		if maybe("KeyValue", fmt.Sprint("k", i), fmt.Sprintf("key: %s, value: %q, flags: %s", key, value, pick("0", "7"))) {
			keys[key] = value
		}
	}
	for i := range 2 {
		maybe("ExternalService", fmt.Sprint("s", i), fmt.Sprintf("address: %s, node: %q, tags: [%s], checks: [%s]",
			pick("127.0.0.1", "127.0.0.2"), pick("", "Shared", "theirs"), pick("", "a", "b, a"),
			pick("", "{name: a, tcp: '127.0.0.1:1'}", "{name: A, http: 'http://127.0.0.1:1', header: {X: [y]}}, {name: b, tcp: '127.0.0.1:2', interval: 1m}")))
	}
	maybe("PreparedQuery", "q", pick("service: {name: s0}", "name: Q, service: {name: s1, failover: {nearestN: 2}}", "name: '', template: {}, service: {name: '${name.full}'}"))
	policies, roles := []string{"", "theirs"}, []string{"", "rx"}
	if maybe("ACLPolicy", "p", pick(`hcl: 'keyring = "read"'`, "datacenters: [dc1], rules: [{resource: mesh, disposition: read}]")) {
		policies = append(policies, "p", "theirs, P, p")
	}
	if maybe("ACLRole", "r", fmt.Sprintf("policies: [%s], serviceIdentities: [%s]", pick(policies...), pick("", "{name: b}, {name: a, datacenters: [dc2, dc1]}"))) {
		roles = append(roles, "r")
	}
	maybe("ACLToken", "t", fmt.Sprintf("policies: [%s], roles: [%s], local: %s", pick(policies...), pick(roles...), pick("false", "true")))
	return strings.Join(rapid.Permutation(documents).Draw(t, "order"), ""), keys
}

// severed is a connection that is lost for good at some write, before or after Consul gets it.
type severed struct {
	http.RoundTripper
	// left counts both sides of each write. Below zero it never ends.
	left atomic.Int32
}

func (s *severed) RoundTrip(request *http.Request) (*http.Response, error) {
	writes := request.Method != http.MethodGet
	if s.left.Load() == 0 || writes && s.left.Add(-1) == 0 {
		return nil, errors.New("severed")
	}
	response, err := s.RoundTripper.RoundTrip(request)
	if err == nil && writes && s.left.Add(-1) == 0 {
		return nil, errors.Join(errors.New("severed"), response.Body.Close())
	}
	return response, err
}

func TestStateConvergesAfterAnyEditsAndInterruptions(t *testing.T) {
	t.Parallel()
	d := newDeclarer(t, harness.NewConsul(t, harness.ConsulOptions{NoTLS: true}))
	otherOwner := stateOfOthers(d)
	transport := &http.Transport{}
	defer transport.CloseIdleConnections()
	link := &severed{RoundTripper: transport}
	client := harness.Must(api.NewClient(&api.Config{Address: d.consul.Servers[0].URL(), Token: d.consul.Token, HttpClient: &http.Client{Transport: link}}))(t)
	// Owners share pages, so the other's marks are compared by what they mean.
	contents := func(t *rapid.T) map[string]string {
		all := consulContents(t, client)
		maps.DeleteFunc(all, func(name, _ string) bool { return strings.HasPrefix(name, "kv/ legate/") })
		return all
	}
	plan := func(t *rapid.T, owner, text string, prune bool) *state.Plan {
		input, err := state.Load([]string{"-"}, strings.NewReader(text))
		require.NoError(t, err)
		options := state.Options{Client: client, Owner: owner, Secrets: state.Files{}, Prune: func(string) bool { return prune }}
		plan, err := state.NewPlan(context.Background(), options, input.Documents)
		require.NoError(t, err)
		require.NoError(t, plan.Err())
		return plan
	}

	rapid.Check(t, func(t *rapid.T) {
		link.left.Store(-1)
		require.NoError(t, plan(t, d.owner, "", true).Apply(t.Context(), nil))
		foreign := contents(t)
		for range rapid.IntRange(1, 3).Draw(t, "steps") {
			text, keys := drawState(t)
			prune := rapid.Bool().Draw(t, "prune")
			next := plan(t, d.owner, text, prune)
			link.left.Store(rapid.OneOf(rapid.Just[int32](-1), rapid.Int32Range(1, 24)).Draw(t, "severed at"))
			err := next.Apply(t.Context(), nil)
			if interrupted := link.left.Swap(-1) == 0; interrupted && rapid.Bool().Draw(t, "edited before the next apply") {
				continue
			} else if interrupted {
				err = plan(t, d.owner, text, prune).Apply(t.Context(), nil)
			}
			require.NoError(t, err)
			require.True(t, plan(t, d.owner, text, prune).Empty())
			for key, value := range keys {
				pair, _, err := client.KV().Get(key, nil)
				require.NoError(t, err)
				require.Equal(t, value, string(pair.Value))
			}
			require.Subset(t, contents(t), foreign)
		}
		require.NoError(t, plan(t, d.owner, "", true).Apply(t.Context(), nil))
		require.Equal(t, foreign, contents(t), "all that was made is gone, and nothing else")
		require.Equal(t, 6, plan(t, otherOwner, "", false).Undeclared)
	})
}

func TestStateApplyThatIsKilledIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	d := newDeclarer(t, harness.NewConsul(t, harness.ConsulOptions{NoTLS: true}))
	before := consulContents(t, d.api)
	documents := []string{string(harness.Must(os.ReadFile(harness.Must(harness.Sample("state.yaml"))(t)))(t))}
	for i := range 150 {
		documents = append(documents, stateDocument("KeyValue", fmt.Sprint("k", i), fmt.Sprint("key: app/", i)))
	}

	// The process dies once Consul has taken its nth write, without seeing the answer.
	killedAt := func(n int32, flags ...string) bool {
		var writes atomic.Int32
		process := make(chan *harness.Process, 1)
		proxy := consulProxy(t, d.consul, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Method == http.MethodGet || writes.Add(1) != n {
				next.ServeHTTP(w, r)
				return
			}
			next.ServeHTTP(httptest.NewRecorder(), r)
			(<-process).Kill()
		})
		started := harness.Must(d.with("CONSUL_HTTP_ADDR="+proxy).command("apply", flags...).Start())(t)
		process <- started
		result := harness.Must(started.Wait(t.Context()))(t)
		require.Contains(t, []int{0, -1}, result.ExitCode, result.Output)
		return result.ExitCode == -1
	}
	kills := 0
	for n := int32(1); ; n++ {
		d.declare(documents...)
		if !killedAt(n) {
			break
		}
		kills++
		d.apply()
		d.declare()
		killedAt(n, "--prune", "--allow-empty")
		d.exits(0, "apply", "--prune", "--allow-empty")
		require.Equal(t, before, consulContents(t, d.api), "killed at write %d: no second token, and no mark, is left", n)
	}
	assert.Greater(t, kills, 12)
}
