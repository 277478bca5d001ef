package integration

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/test/harness"
)

func TestStateRefusesAnExternalServiceOnAnAgentsNode(t *testing.T) {
	t.Parallel()
	consul := sharedConsul(t)
	d := newDeclarer(t, consul).declare(
		stateDocument("KeyValue", "first", "key: NAME/first"),
		stateDocument("ExternalService", "NAME", "address: 127.0.0.1, node: server-0"))
	require.NoError(t, harness.Await(t.Context(), "the server's own check", func(context.Context) error {
		if checks, _, err := d.api.Health().Node("server-0", nil); len(checks) == 0 {
			return errors.Join(errors.New("none yet"), err)
		}
		return nil
	}))
	assert.Contains(t, d.exits(1, "apply"), `the node "server-0" has a Consul agent, which would remove`)
	assert.Empty(t, d.instances("NAME"))
	assert.Nil(t, d.key("NAME/first"), "nothing is written unless everything can be")
}

func TestStateLeavesANodeOfSomeoneElseAsItIs(t *testing.T) {
	t.Parallel()
	d := newDeclarer(t, sharedConsul(t))
	harness.Must(d.api.Catalog().Register(&api.CatalogRegistration{Node: d.owner, Address: "127.0.0.9", NodeMeta: map[string]string{"rack": "7"}}, nil))(t)
	before := d.node("NAME")

	d.declare(stateDocument("ExternalService", "NAME", "address: 127.0.0.1, node: NAME")).apply()
	require.Len(t, d.instances("NAME"), 1)
	assert.Equal(t, before, d.node("NAME"))
	d.pruneAll()
	assert.Empty(t, d.instances("NAME"))
	assert.Equal(t, before, d.node("NAME"))
}

func TestStateDoesNotTakeANodesNameForTheStartOfAnID(t *testing.T) {
	t.Parallel()
	d := newDeclarer(t, sharedConsul(t))
	id := uuid.NewString()
	name := id[:8]
	harness.Must(d.api.Catalog().Register(&api.CatalogRegistration{ID: id, Node: d.owner, Address: "127.0.0.9"}, nil))(t)

	d.declare(stateDocument("ExternalService", "NAME", "address: 127.0.0.1, node: '"+name+"'")).apply()
	require.Len(t, d.instances("NAME"), 1)
	assert.Equal(t, name, d.instances("NAME")[0].Node.Node)
}

func TestStateKeepsItsNodeWhileSomeoneElseUsesIt(t *testing.T) {
	t.Parallel()
	d := newDeclarer(t, sharedConsul(t))
	d.declare(stateDocument("ExternalService", "NAME", "address: 127.0.0.1")).apply()
	d.declare(stateDocument("ExternalService", "NAME", "address: 127.0.0.2")).apply()
	assert.Equal(t, "127.0.0.2", d.node("external-NAME").Address)

	guest := &api.CatalogRegistration{Node: d.named("external-NAME"), SkipNodeUpdate: true, Service: &api.AgentService{Service: d.named("NAME-guest")}}
	harness.Must(d.api.Catalog().Register(guest, nil))(t)
	d.pruneAll()
	assert.Empty(t, d.instances("NAME"))
	assert.Len(t, d.instances("NAME-guest"), 1)
}

func TestStateLeavesACriticalStatusAlone(t *testing.T) {
	t.Parallel()
	service := func(port int) string {
		return stateDocument("ExternalService", "NAME", fmt.Sprintf(`address: 127.0.0.1, port: %d, checks: [{name: up, http: "http://127.0.0.1:1/"}]`, port))
	}
	d := newDeclarer(t, sharedConsul(t)).declare(service(80))
	assert.Contains(t, d.apply(), "Nothing will run the 1 check")
	check := d.instances("NAME")[0].Checks[0]
	check.Status, check.Output = api.HealthCritical, "it is down"
	harness.Must(d.api.Catalog().Register(&api.CatalogRegistration{Node: check.Node, SkipNodeUpdate: true, Checks: api.HealthChecks{check}}, nil))(t)
	critical := d.instances("NAME")[0].Checks

	assert.Contains(t, d.apply(), "No changes")
	assert.Equal(t, critical, d.instances("NAME")[0].Checks)
	d.declare(service(81)).apply()
	assert.Equal(t, critical, d.instances("NAME")[0].Checks, "nor does an edit reset it")
}

func TestStateUpdatesAQueryUnderItsID(t *testing.T) {
	t.Parallel()
	query := func(tag string) string {
		return stateDocument("PreparedQuery", "NAME", "service: {name: db, nodeMeta: {a: b}, serviceMeta: {c: d}, tags: ["+tag+"]}")
	}
	d := newDeclarer(t, sharedConsul(t))
	read := func() (found []*api.PreparedQueryDefinition) {
		all, _, err := d.api.PreparedQuery().List(nil)
		require.NoError(t, err)
		for _, query := range all {
			if query.Name == d.owner {
				found = append(found, query)
			}
		}
		return found
	}
	d.declare(query("blue")).apply()
	want := read()
	assert.Equal(t, map[string]string{"c": "d"}, want[0].Service.ServiceMeta)

	assert.Equal(t, d.named("~ PreparedQuery/NAME: update query \"NAME\"\n    ~ service.tags: [blue] -> [!canary]\nPlan: 1 to update.\n"),
		d.declare(query(`"!canary"`)).exits(2, "plan"))
	assert.Contains(t, d.exits(2, "plan", "--color", "always"), "\x1b[33m    ~ service.tags")
	d.apply()
	want[0].Service.Tags = []string{"!canary"}
	assert.Equal(t, want, read())
}

func TestStateStoresAnyValueAndFlags(t *testing.T) {
	t.Parallel()
	values := map[string]string{
		"empty": "", "binary": "\x00\xff\r\n", "dir/": "", "odd ?#%ü": "x",
		"largest": strings.Repeat("x", 512<<10), "large-1": strings.Repeat("y", 170<<10), "large-2": strings.Repeat("z", 170<<10), "large-3": strings.Repeat("z", 170<<10),
	}
	d := newDeclarer(t, sharedConsul(t))
	for _, flags := range []uint64{math.MaxUint64, 0} {
		var documents []string
		for name, value := range values {
			documents = append(documents, stateDocument("KeyValue", fmt.Sprint("k", len(documents)),
				fmt.Sprintf("key: %q, valueBase64: %q, flags: %d, datacenter: dc1", "NAME/"+name, base64.StdEncoding.EncodeToString([]byte(value)), flags)))
		}
		d.declare(documents...).apply()
		for name, value := range values {
			pair := d.key("NAME/" + name)
			assert.Equal(t, flags, pair.Flags, name)
			assert.True(t, value == string(pair.Value), name) //nolint:testifylint // A diff would print half a megabyte.
		}
	}
	d.pruneAll()
	left, _, err := d.api.KV().Keys(d.owner+"/", "", nil)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestStateWritesAndPrunesKeysInAnotherDatacenter(t *testing.T) {
	t.Parallel()
	start := func(name string) (*harness.Consul, string) {
		port := harness.Must(harness.FreePort())(t)
		return harness.NewConsul(t, harness.ConsulOptions{
			NoACLs: true, NoTLS: true, NoGossipEncryption: true, HCL: fmt.Sprintf("datacenter = %q\nports { serf_wan = %d }", name, port),
		}), harness.Addr(port)
	}
	home, _ := start("dc1")
	other, address := start("dc2")
	require.NoError(t, home.Client.Agent().Join(address, true))
	require.NoError(t, harness.Await(t.Context(), "a path to dc2", func(context.Context) error {
		_, _, err := home.Client.KV().Get("any", &api.QueryOptions{Datacenter: "dc2"})
		return err
	}))
	d, there := newDeclarer(t, home), newDeclarer(t, other)
	here, away := stateDocument("KeyValue", "here", "key: k, value: one"), stateDocument("KeyValue", "away", "key: k, value: two, datacenter: dc2")

	d.declare(here, away).apply()
	assert.Equal(t, "one two", string(d.key("k").Value)+" "+string(there.key("k").Value))
	d.declare(here).apply("--prune")
	assert.Nil(t, there.key("k"))
	assert.NotNil(t, d.key("k"))

	assert.Contains(t, d.declare(here, stateDocument("KeyValue", "same", "key: k, datacenter: dc1")).exits(1, "plan"), "already declared by KeyValue/here")
	assert.Contains(t, d.declare(stateDocument("KeyValue", "lost", "key: k, datacenter: dc9")).exits(1, "apply"), "in the datacenter dc9")
	assert.Contains(t, d.declare(stateDocument("ACLRole", "r", "")).exits(1, "apply"), "these servers run without ACLs")

	d.declare(here, away).apply()
	other.Close()
	assert.Contains(t, d.declare(here).exits(1, "apply", "--prune"), "If that datacenter is gone for good")
	d.exits(0, "apply", "--disown")
	d.apply("--prune")
}
