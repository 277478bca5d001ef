package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/uuid"
	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/test/harness"
)

func (d *declarer) beside(name string) string { return filepath.Join(filepath.Dir(d.file), name) }

// delivered returns the token whose secret is in a file beside the documents, and a client with it.
func (d *declarer) delivered(name string) (*api.ACLToken, *api.Client) {
	client := harness.Must(d.consul.ClientFor(string(harness.Must(os.ReadFile(d.beside(name)))(d))))(d)
	token, _, err := client.ACL().TokenReadSelf(nil)
	require.NoError(d, err)
	return token, client
}

func TestStateMakesOneTokenAndNeverPrintsItsSecret(t *testing.T) {
	t.Parallel()
	token := func(more string) string {
		return stateDocument("ACLToken", "job", "description: NAME, deliverTo: {file: out}, "+more)
	}
	d := newDeclarer(t, sharedConsul(t)).declare(token(""))
	output := d.apply() + d.apply()
	first, _ := d.delivered("out")
	assert.Equal(t, os.FileMode(0o600), harness.Must(os.Stat(d.beside("out")))(t).Mode())

	require.NoError(t, os.Remove(d.beside("out")))
	output += d.exits(2, "plan") + d.apply()
	again, _ := d.delivered("out")
	assert.Equal(t, first, again, "a lost file is written again, and the token is not")

	output += d.declare(token("local: true, serviceIdentities: [{name: web}], nodeIdentities: [{name: vm, datacenter: dc1}]")).apply()
	local, _ := d.delivered("out")
	assert.True(t, local.Local)
	assert.Equal(t, first.SecretID, local.SecretID)

	given := uuid.NewString()
	require.NoError(t, os.WriteFile(d.beside("in"), []byte("\ufeff"+given+"\r\n"), 0o600))
	output += d.declare(token("secretFrom: {file: in}")).apply()
	rotated, _ := d.delivered("out")
	assert.Equal(t, []string{first.AccessorID, given}, []string{rotated.AccessorID, rotated.SecretID})

	output += d.declare(token("secretFrom: {file: in}"), stateDocument("ACLToken", "twin", "secretFrom: {file: in}")).exits(1, "apply")
	assert.NotContains(t, output, first.SecretID)
	assert.NotContains(t, output, given)
	tokens, _, err := d.api.ACL().TokenList(nil)
	require.NoError(t, err)
	made := 0
	for _, token := range tokens {
		if token.Description == d.owner {
			made++
		}
	}
	assert.Equal(t, 1, made)

	d.declare(stateDocument("ACLToken", "job", "deliverTo: {file: state.yaml}"))
	assert.Contains(t, d.exits(1, "apply"), "holds something other than a token")
}

func TestStateLeavesTheSecretOfAnotherTokenAlone(t *testing.T) {
	t.Parallel()
	d := newDeclarer(t, sharedConsul(t))
	other, _, err := d.api.ACL().TokenCreate(&api.ACLToken{}, nil)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(d.beside("theirs"), []byte(other.SecretID), 0o600))
	d.declare(stateDocument("ACLToken", "job", "deliverTo: {file: out}")).apply()
	ours, _ := d.delivered("out")

	for _, spec := range []string{"secretFrom: {file: theirs}", "deliverTo: {file: theirs}"} {
		output := d.declare(stateDocument("ACLToken", "job", spec)).exits(1, "apply")
		assert.Contains(t, output, "the secret of the token "+other.AccessorID)
		assert.NotContains(t, output, other.SecretID)
		for file, accessor := range map[string]string{"out": ours.AccessorID, "theirs": other.AccessorID} {
			alive, _ := d.delivered(file)
			assert.Equal(t, accessor, alive.AccessorID)
		}
	}

	d.declare(stateDocument("ACLToken", "renamed", "deliverTo: {file: out}")).apply("--prune")
	renamed, _ := d.delivered("out")
	assert.NotEqual(t, ours.AccessorID, renamed.AccessorID)
}

func TestStateHidesSensitiveValuesAndHeaders(t *testing.T) {
	t.Parallel()
	documents := func(secret string) []string {
		return []string{
			stateDocument("KeyValue", "password", "key: NAME/password, sensitive: true, value: "+secret),
			stateDocument("ExternalService", "NAME", strings.ReplaceAll(
				`address: 127.0.0.1, checks: [{name: up, http: "http://user:X@127.0.0.1:1/", header: {Authorization: [X]}, method: POST, body: X}]`, "X", secret)),
		}
	}
	d := newDeclarer(t, sharedConsul(t))
	output := d.declare(documents("hunter1")...).apply() + d.declare(documents("hunter2")...).apply() + d.declare().apply("--prune", "--allow-empty")
	assert.Contains(t, output, "~ value: (hidden) -> (hidden)")
	assert.NotContains(t, output, "hunter")
}

func TestStateRulesMeanWhatWasWritten(t *testing.T) {
	t.Parallel()
	d := newDeclarer(t, sharedConsul(t))
	elsewhere, _, err := d.api.ACL().PolicyCreate(&api.ACLPolicy{Name: d.named("NAME-elsewhere"), Rules: d.named(`key "NAME/linked" { policy = "write" }`)}, nil)
	require.NoError(t, err)
	// In reverse order of dependency.
	d.declare(
		stateDocument("ACLToken", "job", "roles: [NAME], policies: ["+elsewhere.ID+"], deliverTo: {file: out}"),
		stateDocument("ACLRole", "NAME", "policies: [NAME-legacy, NAME-hcl, NAME-list]"),
		stateDocument("ACLPolicy", "NAME-legacy", `legacyRules: 'key "NAME/old" { policy = "write" } key "NAME/old/no" { policy = "deny" }'`),
		stateDocument("ACLPolicy", "NAME-hcl", `hcl: '{"key": {"NAME/exact": {"policy": "write"}}}'`),
		stateDocument("ACLPolicy", "NAME-list", `rules: [{resource: key, segment: 'NAME/a"b${c}\ü', disposition: write}]`),
	).apply()

	_, client := d.delivered("out")
	for key, allowed := range map[string]bool{
		"old": true, "older/deep": true, "old/not": false, "exact": true, "exact/below": false, "linked": true, `a"b${c}\ü`: true, "a": false,
	} {
		_, err := client.KV().Put(&api.KVPair{Key: d.owner + "/" + key}, nil)
		assert.Equal(t, allowed, err == nil, "%s: %v", key, err)
	}

	assert.Contains(t, d.declare(stateDocument("ACLRole", "NAME", "policies: [NAME-legacy]")).exits(1, "apply", "--prune"), "which is being removed")
	assert.Contains(t, d.declare(stateDocument("ACLRole", "NAME", "policies: [NAME-elsewher]")).exits(1, "plan"), d.named("Did you mean NAME-elsewhere?"))
	d.pruneAll()
	kept, _, err := d.api.ACL().PolicyRead(elsewhere.ID, nil)
	require.NoError(t, err)
	assert.Equal(t, elsewhere, kept)
}

func TestStateCannotDeclareLegatesOwnObjects(t *testing.T) {
	t.Parallel()
	kube, consul := sharedKube(t), sharedConsul(t)
	d := newDeclarer(t, consul)
	require.NoError(t, kube.CreateNamespace(t.Context(), d.owner, map[string]string{"legate.consul/inject": "enabled"}, nil))
	values := harness.Must(consul.Values(d.owner, "authMethod: {nodeAgents: [{namespace: default, name: agent}]}\nclient: {enabled: true}\ndns: {enabled: true}"))(t)
	require.NoError(t, harness.Run(t, "server-acl-init", "-config", values, "-kubeconfig", kube.Kubeconfig, "-k8s-namespace", d.owner).Err())

	self, _, err := d.api.ACL().TokenReadSelf(nil)
	require.NoError(t, err)
	dns, _, err := d.api.ACL().TokenReadSelf(&api.QueryOptions{Token: string(d.key("legate/NAME/dns-token").Value)})
	require.NoError(t, err)
	documents := []string{
		stateDocument("ACLToken", "dns", "accessorID: "+dns.AccessorID),
		stateDocument("KeyValue", "gossip", "key: legate/NAME/gossip-key"),
		stateDocument("ACLToken", "own", "accessorID: "+self.AccessorID),
		stateDocument("ACLToken", "anonymous", "accessorID: 00000000-0000-0000-0000-000000000002"),
	}
	before := consulContents(t, d.api)
	for object := range before {
		path, name, _ := strings.Cut(object, " ")
		if ours := strings.HasPrefix(name, d.owner+"_") || strings.HasPrefix(name, d.owner+"-"); ours && path == "acl/roles" {
			documents = append(documents, stateDocument("ACLRole", name, ""))
		} else if ours && path == "acl/policies" {
			documents = append(documents, stateDocument("ACLPolicy", name, `hcl: 'acl = "write"'`))
		}
	}
	require.GreaterOrEqual(t, len(documents), 4+5, "server-acl-init made three roles and two policies")
	for _, document := range documents {
		assert.Regexp(t, "legate's own|server-acl-init's own|is reserved|legate is using|Consul's own", d.declare(document).exits(1, "plan", "--adopt", "--force"), document)
	}
}

func TestStateTakesNothingHiddenForAbsent(t *testing.T) {
	t.Parallel()
	var many strings.Builder
	for i := range 200 {
		many.WriteString(stateDocument("KeyValue", fmt.Sprint("many", i), fmt.Sprint("key: NAME/many/", i)))
	}
	documents := []string{
		many.String(),
		stateDocument("KeyValue", "one", "key: NAME-one"),
		stateDocument("ExternalService", "NAME", "address: 127.0.0.1"),
		stateDocument("PreparedQuery", "NAME", "service: {name: db}"),
		stateDocument("ACLPolicy", "NAME", `hcl: 'operator = "read"'`),
		stateDocument("ACLRole", "NAME", ""),
		stateDocument("ACLToken", "NAME", ""),
	}
	d := newDeclarer(t, sharedConsul(t)).declare(documents...)
	d.apply()

	const marks = `key_prefix "legate/_state/" { policy = "write" } `
	for _, blind := range []*declarer{d.holding(`operator = "read"`), d.holding(marks), d.holding(marks + `node_prefix "" { policy = "read" }`)} {
		for _, document := range documents {
			output := blind.declare(document).exits(1, "plan")
			assert.Regexp(t, "the token lacks a right|Consul hid some", output)
			assert.NotContains(t, output, "create")
		}
		assert.NotContains(t, blind.declare().exits(1, "apply", "--prune", "--allow-empty"), "disown")
	}
	d.declare(documents...).exits(0, "plan", "--prune")
}

func TestStateWorksWithTheLeastRightsThatTheDocsName(t *testing.T) {
	t.Parallel()
	d := newDeclarer(t, sharedConsul(t)).holding(`
		key_prefix "legate/_state/" { policy = "write" }
		key_prefix "NAME/" { policy = "write" }
		node "external-NAME" { policy = "write" }
		service "NAME" { policy = "write" }
		query_prefix "" { policy = "read" }
		query "NAME" { policy = "write" }`)
	d.declare(
		stateDocument("KeyValue", "one", "key: NAME/one"),
		stateDocument("ExternalService", "NAME", "address: 127.0.0.1, checks: [{name: up, tcp: '127.0.0.1:1'}]"),
		stateDocument("PreparedQuery", "NAME", "service: {name: db}"),
	).apply()
	require.Len(t, d.instances("NAME"), 1)
	d.pruneAll()
	assert.Nil(t, d.node("external-NAME"))
}

func TestStateStopsWhenItsTokenHasExpired(t *testing.T) {
	t.Parallel()
	d := newDeclarer(t, sharedConsul(t)).declare(stateDocument("ACLToken", "NAME", ""), stateDocument("ACLPolicy", "NAME", `hcl: 'operator = "read"'`))
	d.apply()

	// No token can expire in under a minute. Consul answers a deleted one with the same words.
	// It goes before each request in turn, since those words also mean that an object is absent.
	for requests, done := 1, false; !done; requests++ {
		token, _, err := d.api.ACL().TokenCreate(&api.ACLToken{Policies: []*api.ACLLink{{Name: "global-management"}}}, nil)
		require.NoError(t, err)
		var seen atomic.Int32
		proxy := consulProxy(t, d.consul, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if int(seen.Add(1)) == requests {
				_, err := d.api.ACL().TokenDelete(token.AccessorID, nil)
				assert.NoError(t, err)
			}
			next.ServeHTTP(w, r)
		})
		result := harness.Must(d.with("CONSUL_HTTP_ADDR="+proxy, "CONSUL_HTTP_TOKEN="+token.SecretID).command("plan").Run(t.Context()))(t)
		if done = int(seen.Load()) < requests; !done {
			require.Equal(t, 1, result.ExitCode, result.Output)
			assert.Contains(t, result.Output, "Consul does not know the token: it has expired")
			assert.Empty(t, result.Stdout)
		}
	}
}
